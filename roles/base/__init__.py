"""What every machine gets: its name, the hosts file, the head's clock, and safe nightly updates."""

from collections.abc import Iterator

from rackwright.model import Cluster, Node
from rackwright.model.accepted_warnings import AcceptedWarnings
from rackwright.model.systems import System
from rackwright.rolekit.contributions import Contribution, Daemon
from rackwright.rolekit.node_choice import Nodes
from rackwright.rolekit.observed import Blocker, Observed
from rackwright.rolekit.resources import Resource
from rackwright.roles.base import clock, names, updates
from rackwright.roles.base.settings import Time

SECTIONS = {"time": Time, "accepted_warnings": AcceptedWarnings}


def contribute(cluster: Cluster) -> Iterator[Contribution]:
    for system in dict.fromkeys(node.system for node in cluster.group_leaders):
        yield Daemon(system.services["chrony"], on=_nodes_with(system))
    yield from names.contribute()
    yield from updates.contribute()


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    yield from names.declare(cluster, node)
    yield from clock.declare(cluster, node)
    yield from updates.declare()


def adapt(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Resource]:
    yield from names.adapt(observed)
    yield from clock.adapt(observed)
    yield from updates.adapt(observed)


def blockers(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Blocker]:
    yield from names.blockers(cluster, node, observed)
    yield from clock.blockers(node, observed)


def _nodes_with(system: System) -> Nodes:
    return Nodes(lambda cluster, node: node.system is system)
