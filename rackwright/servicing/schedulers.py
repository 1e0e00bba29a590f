"""Drains, resumes and lists jobs, each node by the scheduler that it belongs to."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from rackwright.engine.channel import Channel
from rackwright.engine.site import Site
from rackwright.model import Cluster
from rackwright.rolekit import drains
from rackwright.rolekit.drains import NodeState, Request, Scheduler


@dataclass(frozen=True)
class Schedulers:
    """Runs the commands of rolekit/drains.py on a controller."""

    cluster: Cluster
    controller: Channel

    def states(self, names: Sequence[str]) -> dict[str, NodeState]:
        """The state of each of these nodes that its scheduler knows, in the order given."""
        found = drains.node_states(
            self._ask(names, lambda scheduler, own: scheduler.list_nodes(own))
        )
        return {name: found[name] for name in names if name in found}

    def drain_reasons(self, names: Sequence[str]) -> dict[str, str]:
        """The reason of each of these nodes that is drained."""
        return {name: node.reason for name, node in self.states(names).items() if node.is_drained}

    def drain(self, names: Sequence[str], reason: str) -> None:
        self._ask(names, lambda scheduler, own: scheduler.drain(own, reason))

    def resume(self, names: Sequence[str]) -> None:
        self._ask(names, lambda scheduler, own: scheduler.resume(own))

    def resume_once_booted(self, names: Sequence[str]) -> None:
        self._ask(names, lambda scheduler, own: scheduler.resume_once_booted(own))

    def jobs_on(self, names: Sequence[str]) -> list[str]:
        listing = self._ask(names, lambda scheduler, own: scheduler.list_jobs(own))
        return [line.split()[0] for line in listing.splitlines() if line.strip()]

    def _ask(
        self, names: Sequence[str], request_for: Callable[[Scheduler, list[str]], Request]
    ) -> str:
        """Sends each scheduler the request for its own nodes, and joins what they print."""
        pod_nodes = {node.name for node in self.cluster.pod_nodes}
        names_by_scheduler = {
            drains.SLURM: [name for name in names if name not in pod_nodes],
            drains.KUBERNETES: [name for name in names if name in pod_nodes],
        }
        outputs = []
        for scheduler, own in names_by_scheduler.items():
            if own:
                request = request_for(scheduler, own)
                outputs.append(self.controller.run(request.purpose, *request.argv))
        return "\n".join(outputs)


@contextlib.contextmanager
def reached(site: Site) -> Iterator[Schedulers]:
    """The schedulers, over a new login to whichever controller answers."""
    with site.controller() as controller:
        yield Schedulers(site.cluster, controller)
