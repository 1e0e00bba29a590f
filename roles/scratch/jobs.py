"""Each job's own $SCRATCH and /tmp, which are deleted however the job ends."""

from collections.abc import Iterator

from rackwright.model import Cluster, Node, per_cluster
from rackwright.model.containers import allows_task_prolog
from rackwright.model.scratch import Scratch
from rackwright.rolekit.contributions import JobPath, SlurmSetting
from rackwright.rolekit.resources import Directory, File, Resource, Service
from rackwright.rolekit.templates import HEADER, template

SWEEP = "rackwright-scratch-sweep"


def contribute(cluster: Cluster) -> Iterator[SlurmSetting | JobPath]:
    if fixed := fixed_path(cluster):
        yield JobPath(fixed)
    if not cluster.section(Scratch).private_tmp:
        return
    if min(node.slurm_release for node in cluster.group_leaders) >= "25.11":
        yield SlurmSetting("NamespaceType", "namespace/tmpfs")
    else:
        yield SlurmSetting("JobContainerType", "job_container/tmpfs")


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    scratch, fixed = cluster.section(Scratch), fixed_path(cluster)
    if fixed:
        # Jobs inherit the variable from the shell that submits them.
        yield File("/etc/profile.d/rackwright-scratch.sh", f"{HEADER}export SCRATCH={fixed}\n")
    if not node.runs_slurm_jobs:
        return
    yield from _job_folders_and_hooks(cluster)
    if scratch.private_tmp:
        private = [fixed] if fixed not in (None, "/tmp") else []
        yield from (Directory(str(path)) for path in private)
        yield Directory(f"{scratch.path}/job-tmp", create_only=True)
        # With can_share, a mount that comes back after a job has started appears in the job too.
        values = {"path": f"{scratch.path}/job-tmp", "can_share": node.slurm_release >= "23.02"}
        config = template(__file__, "job_container.conf.j2", private=private, **values)
        yield File("/etc/slurm/job_container.conf", config, restarts=("slurmd",), needs_drain=True)


@per_cluster
def fixed_path(cluster: Cluster) -> str | None:
    """The path that is $SCRATCH in every job, or None if a task prolog sets $SCRATCH.

    Where Slurm can have no task prolog, every job mounts its own folder at this one path.
    """
    if allows_task_prolog(cluster):
        return None
    can_add_mounts = min(node.slurm_release for node in cluster.group_leaders) >= "23.02"
    return f"{cluster.section(Scratch).path}/job" if can_add_mounts else "/tmp"


@per_cluster
def _job_folders_and_hooks(cluster: Cluster) -> list[Resource]:
    scratch = cluster.section(Scratch)
    sweep = template(__file__, "sweep.service.j2", path=scratch.path)
    resources: list[Resource] = [
        Directory(scratch.path, create_only=True),
        # Only root can make an entry here, so no job's folder can be swapped for a link.
        Directory(scratch.jobs),
        File(f"/etc/systemd/system/{SWEEP}.service", sweep),
        Service(SWEEP),
    ]
    # The folders also tell the purge who has a job, so they are made even where no job uses them.
    hooks = ["prolog", "epilog"]
    if not fixed_path(cluster):
        hooks.append("task-prolog")
    for hook in hooks:
        script = template(__file__, f"{hook}.sh.j2", jobs=scratch.jobs)
        resources.append(File(f"/etc/slurm/{hook}.d/50-scratch", script, 0o755))
    return resources
