"""What a node's firewall has to let through, whichever firewall that is."""

import ipaddress
from collections.abc import Iterable
from dataclasses import dataclass

from rackwright.model import Cluster, Node, per_cluster
from rackwright.model.access import Access
from rackwright.rolekit.contributions import OpenTo, Port, RoutedNetwork


@dataclass(frozen=True)
class Openings:
    # These networks reach every port, because srun and MPI listen on any that is free.
    networks: tuple[str, ...]
    # TCP ports that everybody reaches.
    ports: tuple[int, ...]
    # The node passes on traffic from and to these networks.
    forwarded: tuple[str, ...]


def openings_for(cluster: Cluster, node: Node, resolved: Iterable[str]) -> Openings:
    """A node's openings. ``resolved`` are the addresses of nodes with none in the inventory."""
    networks = _merged([*_merged_inside(cluster), *resolved])
    forwarded = tuple(routed.network for _, routed in cluster.contributions_on(node, RoutedNetwork))
    return Openings(networks, public_ports(cluster, node), forwarded)


@per_cluster
def inside(cluster: Cluster) -> list[str]:
    """The nodes' addresses, the trusted networks, and those that the nodes route."""
    firewall = cluster.section(Access).firewall
    own = [(node.address, node.storage_address, node.ipoib_address) for node in cluster.nodes]
    networks = [address for row in own for address in row if address]
    networks += firewall.trusted if firewall else []
    return networks + [routed.network for _, routed in cluster.contributions(RoutedNetwork)]


def public_ports(cluster: Cluster, node: Node) -> tuple[int, ...]:
    """The TCP ports that are open to everybody on a node.

    With access.firewall, the admin lists them under open_ports, beside those that a role always
    opens. Without it, every port that serves users is open.
    """
    if firewall := cluster.section(Access).firewall:
        numbers, wanted = {*firewall.open_ports}, {OpenTo.EVERYBODY}
    else:
        numbers, wanted = set(), {OpenTo.EVERYBODY, OpenTo.USERS}
    ports = cluster.contributions_on(node, Port)
    return tuple(sorted(numbers | {port.number for _, port in ports if port.open_to in wanted}))


@per_cluster
def _merged_inside(cluster: Cluster) -> tuple[str, ...]:
    return _merged(inside(cluster))


def _merged(networks: Iterable[str]) -> tuple[str, ...]:
    """The fewest networks that hold exactly these addresses: 200 nodes need only a few rules."""
    parsed = [ipaddress.ip_network(network) for network in networks]
    merged: tuple[ipaddress.IPv4Network | ipaddress.IPv6Network, ...] = (
        *ipaddress.collapse_addresses(n for n in parsed if isinstance(n, ipaddress.IPv4Network)),
        *ipaddress.collapse_addresses(n for n in parsed if isinstance(n, ipaddress.IPv6Network)),
    )
    return tuple(str(n.network_address if n.num_addresses == 1 else n) for n in merged)
