"""Which nodes each reservation gets.

For a number of GPUs, Slurm would take more nodes than it needs, and owners' nodes too. Choosing
here also lets `check` prove that all reservations fit.
"""

from dataclasses import dataclass

from rackwright.common import hostlist
from rackwright.model import Cluster, Node, per_cluster, shares
from rackwright.model.policy import OTHERS, Policy
from rackwright.model.reservations import Reservation, Reservations


@dataclass(frozen=True)
class Part:
    """One reservation in Slurm: whole nodes, or some of one node's GPUs."""

    nodes: str
    gpus: int | None = None
    # Slurm takes the CPUs that go with these GPUs from this partition's default.
    partition: str | None = None


@per_cluster
def placed(cluster: Cluster) -> dict[str, list[Part]]:
    """The parts of each reservation. One that does not fit has none."""
    listed = cluster.section(Reservations).root
    parts = {name: [Part(one.nodes)] for name, one in listed.items() if one.nodes and not one.gpus}
    for name in sorted(listed.keys() - parts.keys(), key=lambda name: (listed[name].start, name)):
        taken = {
            node
            for other, held in parts.items()
            if listed[name].first_overlap(listed[other])
            for part in held
            for node in hostlist.expand(part.nodes)
        }
        free = [node for node in candidates(cluster, listed[name]) if node.name not in taken]
        parts[name] = _choose(cluster, listed[name].gpus or 0, free)
    return parts


def accounts_of(cluster: Cluster, reservation: Reservation) -> list[str]:
    """The accounts that its people's jobs are charged to."""
    policy, people = cluster.section(Policy), cluster.people
    groups = [[group] for group in reservation.groups]
    groups += [people[user].groups for user in reservation.users if user in people]
    return list(dict.fromkeys(map(policy.account_of, groups))) or [OTHERS]


def candidates(cluster: Cluster, reservation: Reservation) -> list[Node]:
    """The nodes whose GPUs a reservation may get."""
    if reservation.nodes:
        names = hostlist.expand(reservation.nodes)
    else:
        accounts, owners = accounts_of(cluster, reservation), cluster.section(Policy).owners
        owned = (nodes for group, nodes in owners.items() if group not in accounts)
        others = {name for nodes in owned for name in hostlist.expand(nodes)}
        home = cluster.partitions_for(accounts[0])[:1]
        members = (node for name in home for node in cluster.members(cluster.partitions[name]))
        names = [node.name for node in members if node.name not in others]
    serving = (name for name in names if name not in cluster.out_of_service)
    return [node for name in serving if (node := cluster.by_name.get(name)) and node.offered_gpus]


def _choose(cluster: Cluster, gpus: int, free: list[Node]) -> list[Part]:
    """Whole nodes as far as they go, and the rest on the smallest node that is left."""
    whole, left = [], []
    # Slurm fills nodes from the first, so the last are the likeliest to be empty.
    for node in sorted(free, key=lambda node: (node.offered_gpus, node.name), reverse=True):
        if node.offered_gpus <= gpus:
            whole.append(node.name)
            gpus -= node.offered_gpus
        else:
            left.append(node)
    rest = []
    if gpus:
        if not left:
            return []
        node = min(left, key=lambda node: node.offered_gpus)
        partition = cluster.partition_around(node.name)
        # Slurm reserves a core for each of a GPU's CPUs, so with threads it needs twice the room.
        fits = gpus * shares.cpus_per_core(node) < node.offered_gpus
        if fits and partition and cluster.head.slurm_release >= "23.11":
            rest.append(Part(node.name, gpus, partition))
        else:
            whole.append(node.name)
    return [Part(hostlist.compress(sorted(whole))), *rest] if whole else rest
