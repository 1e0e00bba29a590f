"""Our own firewall, if the inventory asks for it, and openings in the one that a node came with.

A packet has to pass every firewall on a node, so what ours accepts another could still reject.
"""

from collections.abc import Iterator

from rackwright.model import Cluster, Node, per_cluster
from rackwright.model.access import Access
from rackwright.rolekit.contributions import Contribution, ManagedPath
from rackwright.rolekit.observed import Blocker, Observed
from rackwright.rolekit.resources import Probe, Resource
from rackwright.roles.firewall import firewalld, handwritten, table, ufw
from rackwright.roles.firewall.openings import Openings, openings_for
from rackwright.roles.firewall.survey import PROBE, Survey, survey_command
from rackwright.roles.firewall.table import validate

__all__ = ["adapt", "blockers", "declare", "validate"]


def contribute(cluster: Cluster) -> Iterator[Contribution]:
    yield ManagedPath("/etc/firewalld/*/rackwright*.xml", "the node runs firewalld")


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    yield from table.declare(cluster, node)
    yield Probe(PROBE, survey_command(_without_address(cluster)))


def adapt(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Resource]:
    found = _survey(cluster, observed)
    if found.has_firewalld:
        yield from firewalld.resources(_openings(cluster, node, found))
    if found.has_ufw:
        yield ufw.task(_openings(cluster, node, found), found)


def blockers(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Blocker]:
    found = _survey(cluster, observed)
    firewall = cluster.section(Access).firewall
    unknown = [name for name in _without_address(cluster) if name not in found.addresses]
    if (found.has_firewalld or found.has_ufw) and unknown and not (firewall and firewall.trusted):
        yield Blocker(
            f"this node's firewall has to let {unknown[0]} in, and that name does not resolve here",
            "give it an address: in the inventory",
        )
    if found.has_ufw:
        yield from ufw.blockers(_openings(cluster, node, found), found)
    if found.ruleset and len(cluster.nodes) > 1:
        yield from handwritten.blockers(_openings(cluster, node, found), found)


def _survey(cluster: Cluster, observed: Observed) -> Survey:
    # The probe looks up only the nodes with no address, so the fix names one of those.
    lookups = [f"`getent ahostsv4 {name}`" for name in _without_address(cluster)[:1]]
    commands = ", ".join(["`nft list ruleset`", "`ufw status`", *lookups])
    fix = f"mend whichever of these is installed there, and fails or hangs: {commands}"
    return Survey.parse(observed.output(PROBE, "the state of the firewall", fix))


def _openings(cluster: Cluster, node: Node, found: Survey) -> Openings:
    return openings_for(cluster, node, found.addresses.values())


@per_cluster
def _without_address(cluster: Cluster) -> list[str]:
    return [node.name for node in cluster.nodes if node.address is None]
