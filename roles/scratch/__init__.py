"""A folder on the local disk for each job, as $SCRATCH, and a /tmp; gone when the job ends."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from rackwright.errors import Problem
from rackwright.model import Cluster, Node, Section, per_cluster
from rackwright.model.containers import allows_task_prolog
from rackwright.model.mounts import HOME
from rackwright.model.units import Duration
from rackwright.model.values import DataPath, Flag
from rackwright.resources import Directory, File, JobPath, Resource, SlurmSetting
from rackwright.templates import HEADER, template


class Scratch(Section):
    path: DataPath = "/scratch"
    """On each compute node's own disk. Jobs get PATH/jobs/ID."""
    private_tmp: Flag = True
    """Each job gets a /tmp and a /dev/shm of its own."""
    purge_after: Duration | None = None
    """Accepted, but not enforced: only job folders are removed."""


SECTIONS = {"scratch": Scratch}


def jobs_folder(cluster: Cluster) -> str:
    return f"{cluster.section(Scratch).path}/jobs"


def contribute(cluster: Cluster) -> Iterator[SlurmSetting | JobPath]:
    if fixed := _fixed_path(cluster):
        yield JobPath(fixed)
    if not cluster.section(Scratch).private_tmp:
        return
    if min(node.slurm_release for node in cluster.group_leaders) >= "25.11":
        yield SlurmSetting("NamespaceType", "namespace/tmpfs")
    else:
        yield SlurmSetting("JobContainerType", "job_container/tmpfs")


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    scratch, fixed = cluster.section(Scratch), _fixed_path(cluster)
    if fixed:
        # Jobs inherit it from the shell that submits them.
        yield File("/etc/profile.d/rackwright-scratch.sh", f"{HEADER}export SCRATCH={fixed}\n")
    if not node.has_role("compute"):
        return
    yield from _resources(cluster)
    if scratch.private_tmp:
        private = [fixed] if fixed not in (None, "/tmp") else []
        yield from (Directory(str(path)) for path in private)
        # Shared: a mount that comes back after a job has started appears inside it too.
        values = {"path": f"{scratch.path}/job-tmp", "can_share": node.slurm_release >= "23.02"}
        config = template(__file__, "job_container.conf.j2", private=private, **values)
        yield File("/etc/slurm/job_container.conf", config, restarts=("slurmd",), needs_drain=True)


def validate(cluster: Cluster) -> Iterator[Problem]:
    scratch = cluster.section(Scratch)
    jobs = PurePosixPath(jobs_folder(cluster))
    for shared in {HOME, *cluster.mounts}:
        if jobs.is_relative_to(shared) or PurePosixPath(shared).is_relative_to(jobs):
            yield Problem(
                ("scratch", "path") if "path" in scratch.model_fields_set else ("mounts", shared),
                f"job scratch at {jobs} overlaps {shared}",
                "set scratch.path to a folder on the nodes' own disks",
            )
    if _fixed_path(cluster) and not scratch.private_tmp:
        cause = "with pyxis, a job's $SCRATCH is one of its private mounts"
        yield Problem(("scratch", "private_tmp"), cause, "delete private_tmp: false")
    if scratch.purge_after:
        yield Problem(
            ("scratch", "purge_after"),
            "nothing is purged by age: only each job's own folder is removed",
            "clean other files in scratch by hand",
            warning=True,
        )


@per_cluster
def _fixed_path(cluster: Cluster) -> str | None:
    """With no task prolog to name a job's folder, every job mounts its own at one path."""
    if allows_task_prolog(cluster):
        return None
    can_add_mounts = min(node.slurm_release for node in cluster.group_leaders) >= "23.02"
    return f"{cluster.section(Scratch).path}/job" if can_add_mounts else "/tmp"


@per_cluster
def _resources(cluster: Cluster) -> list[Resource]:
    jobs = jobs_folder(cluster)
    resources: list[Resource] = [
        Directory(cluster.section(Scratch).path, create_only=True),
        # Only root can make an entry here, so no job's folder can be swapped for a link.
        Directory(jobs),
    ]
    for hook in () if _fixed_path(cluster) else ("prolog", "task-prolog", "epilog"):
        script = template(__file__, f"{hook}.sh.j2", jobs=jobs)
        resources.append(File(f"/etc/slurm/{hook}.d/50-scratch", script, 0o755))
    return resources
