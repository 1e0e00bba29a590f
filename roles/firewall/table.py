"""For access.firewall: an nftables table that lets the outside reach SSH, and nothing else."""

from collections.abc import Iterator

from rackwright.common.errors import Problem
from rackwright.model import Cluster, Node, per_cluster
from rackwright.model.access import Access, first_with_role
from rackwright.rolekit.resources import File, Package, Phase, Resource, Service
from rackwright.rolekit.templates import template
from rackwright.roles.firewall.openings import inside, public_ports

UNIT = "rackwright-firewall"
RULES = "/etc/rackwright/firewall.nft"


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    if cluster.section(Access).firewall is None:
        return
    yield Package("nftables")
    rules = _rules(cluster, public_ports(cluster, node))
    yield File(RULES, rules, reloads=(UNIT,), validate=("nft", "-c", "-f"), phase=Phase.ACCESS)
    yield File(f"/etc/systemd/system/{UNIT}.service", template(__file__, "unit.j2", rules=RULES))
    yield Service(UNIT, Phase.ACCESS)


def validate(cluster: Cluster) -> Iterator[Problem]:
    if (firewall := cluster.section(Access).firewall) is None:
        return
    unknown = next((node for node in cluster.group_leaders if not node.group.address), None)
    if unknown and not firewall.trusted:
        yield Problem(
            ("access", "firewall"),
            f"the firewall would shut out {unknown.name}, whose address it does not know",
            "give the nodes address:, or name the cluster's network under trusted:",
        )
    if firewall.ssh_from and not first_with_role(cluster, "gateway"):
        cause = "there is no gateway, so users too can log in only from these networks"
        yield Problem(("access", "firewall", "ssh_from"), cause, "list theirs too", warning=True)


def _rules(cluster: Cluster, open_ports: tuple[int, ...]) -> str:
    """The text of firewall.nft. It lists every node, so it is made once for each set of ports."""
    firewall, known = cluster.section(Access).firewall, _rules_by_open_ports(cluster)
    assert firewall is not None
    if open_ports not in known:
        known[open_ports] = template(
            __file__,
            "rules.nft.j2",
            inside=_by_family(inside(cluster)),
            ssh_from=_by_family(firewall.ssh_from),
            ssh_port=cluster.inventory.ssh.port or 22,
            open_ports=open_ports,
        )
    return known[open_ports]


@per_cluster
def _rules_by_open_ports(cluster: Cluster) -> dict[tuple[int, ...], str]:
    """The cache that _rules fills. Each cluster has its own."""
    return {}


def _by_family(networks: list[str]) -> dict[str, list[str]]:
    families: dict[str, list[str]] = {}
    for network in networks:
        families.setdefault("ip6" if ":" in network else "ip", []).append(network)
    return families
