"""What a deploy must not break here: a configuration that works, and the queue of running jobs."""

import functools
import json
from collections.abc import Iterator

from rackwright.model import Cluster
from rackwright.model.slurm import SLURM_CONF
from rackwright.rolekit import drains
from rackwright.rolekit.contributions import Contribution
from rackwright.rolekit.observed import Blocker, Observed
from rackwright.rolekit.resources import Command
from rackwright.rolekit.safeguards import (
    PREVIOUS,
    ControllerConfig,
    DrainProbe,
    HeadState,
    RunningJobs,
    unknown_jobs,
)
from rackwright.rolekit.storage import mount_point_of
from rackwright.rolekit.templates import node_program


def contribute(cluster: Cluster) -> Iterator[Contribution]:
    yield ControllerConfig(
        owner="Slurm",
        main_file=SLURM_CONF,
        tried_files=("/etc/slurm/topology.conf", "/etc/slurm/job_submit.lua"),
        untried_files=("/etc/slurm/gres.conf",),
        trial=functools.partial(_trial, cluster),
        trial_summary="start a throwaway controller on the new configuration",
        controller_service="slurmctld",
        node_service="slurmd",
    )
    yield DrainProbe(drains.PROBE)
    if cluster.has_slurm:
        yield HeadState("queue", _lost_queue)


def _trial(cluster: Cluster, texts: dict[str, str]) -> Command:
    # With no name server in reach, Slurm would try each name for seconds.
    hosts = "".join(f"127.0.0.2 {node.name}\n" for node in cluster.nodes)
    argv = ("python3", "-IS", "-c", node_program(__file__, "try_controller.py"))
    return Command(argv, json.dumps(texts | {"/etc/hosts": hosts}))


def _lost_queue(cluster: Cluster, head: Observed, jobs: RunningJobs) -> Iterator[Blocker]:
    """A controller that starts without its queue ends every job that it does not know."""
    folder, config = cluster.inventory.slurm.state_folder, head.paths.get(SLURM_CONF)
    # Under another slurm.conf, the queue may lie in a folder that is about to be copied.
    may_move = config is not None and (config.text is not None or PREVIOUS in head.paths)
    if may_move or mount_point_of(cluster, folder) or "job_state" in head.listings.get(folder, ()):
        return
    if listed := ", ".join(jobs.slurm_jobs[:10]):
        yield Blocker(
            f"a new, empty controller would end the running jobs: {listed}",
            "bring the old queue back with `rackwright restore`, or end the jobs first",
        )
    yield from unknown_jobs("controller", (node for node in jobs.unasked if node.runs_slurm_jobs))
