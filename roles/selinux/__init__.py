"""Where SELinux is enabled: the policy module, labels, booleans and ports that the cluster needs.

The mode is never changed. A permissive node gets the same, so that it can be made enforcing.
"""

from collections.abc import Iterator

from rackwright.model import Cluster, Node
from rackwright.rolekit.observed import Blocker, Observed
from rackwright.rolekit.resources import Listing, Resource
from rackwright.roles.selinux import booleans, labels, module, ports
from rackwright.roles.selinux.state import KERNEL, RECORDS, is_enabled


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    yield Listing(KERNEL)
    yield Listing(RECORDS)
    # Each probe names one of SELinux's own programs, so a node without them starts nothing.
    yield module.PROBE
    yield booleans.PROBE
    yield labels.probe(cluster, node)
    yield from ports.probes(cluster, node)


def adapt(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Resource]:
    if not is_enabled(observed):
        return
    yield module.task(cluster, node, observed)
    yield labels.task(cluster, node, observed)
    yield from booleans.tasks(cluster, node, observed)
    yield from ports.tasks(cluster, node, observed)


def blockers(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Blocker]:
    if not is_enabled(observed):
        return
    yield from ports.blockers(cluster, node, observed)
