"""Keeps the nodes under `out_of_service:` drained, and resumes those that leave it."""

from collections.abc import Iterator

from rackwright.common import hostlist
from rackwright.model import Cluster
from rackwright.rolekit import drains
from rackwright.rolekit.observed import Observed
from rackwright.rolekit.readings import Unanswered, UnreadError
from rackwright.rolekit.resources import Action, Command, Phase, Task


def tasks(cluster: Cluster, observed: Observed) -> Iterator[Task]:
    # The head is read again before both phases, when its controller has been started.
    states = observed.reading(drains.PROBE)
    drained = drains.reasons(states) if isinstance(states, str) else {}
    ours = [name for name, reason in drained.items() if reason.startswith(drains.BY_INVENTORY)]
    offered = {node.name for node in cluster.scheduled_nodes if node.runs_slurm_jobs}
    leaving = []
    for name, why in sorted(cluster.out_of_service.items()):
        if name in offered and name not in ours:
            drain = drains.SLURM.drain([name], drains.BY_INVENTORY + why)
            leaving.append(
                Action(f"take {name} out of service", (Command(drain.argv),), disrupts=True)
            )
    back = [name for name in ours if name in cluster.by_name and name not in cluster.out_of_service]
    returning = []
    if back:
        resume = Command(drains.SLURM.resume(back).argv)
        returning.append(Action(f"return {hostlist.compress(back)} to service", (resume,)))

    def leave(_: object) -> list[Action]:
        if leaving and isinstance(states, Unanswered):
            raise UnreadError("the list of drained nodes", states)
        return leaving

    yield Task("leaving service", Phase.GPUS, (), leave)
    # This phase comes after their slurmd has registered.
    yield Task("returning to service", Phase.NOTICES, (), lambda _: returning)
