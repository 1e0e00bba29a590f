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
    drained = drains.parse(states) if isinstance(states, str) else {}
    ours = [name for name, reason in drained.items() if reason.startswith(drains.BY_INVENTORY)]
    leaving = []
    if new := cluster.out_of_service.keys() - set(ours):
        offered = {node.name for node in cluster.scheduled_nodes if node.runs_slurm_jobs}
        for name in sorted(new & offered):
            reason = f"Reason={drains.BY_INVENTORY}{cluster.out_of_service[name]}"
            leaving.append(_update(f"take {name} out of service", name, "State=DRAIN", reason))
    back = [name for name in ours if name in cluster.by_name and name not in cluster.out_of_service]
    names = hostlist.compress(back)
    returning = [_update(f"return {names} to service", names, "State=RESUME")] * bool(back)

    def leave(_: object) -> list[Action]:
        if leaving and isinstance(states, Unanswered):
            raise UnreadError("the list of drained nodes", states)
        return leaving

    yield Task("leaving service", Phase.GPUS, (), leave)
    # After their slurmd has registered.
    yield Task("returning to service", Phase.NOTICES, (), lambda _: returning)


def _update(summary: str, names: str, *fields: str) -> Action:
    return Action(summary, (Command(("scontrol", "update", f"NodeName={names}", *fields)),))
