"""Fits the owners and the reservations to the lab's few nodes."""

from collections.abc import Iterator
from typing import Any

from rackwright.common import hostlist
from rackwright.model import Cluster
from rackwright.model.policy import Policy
from rackwright.model.reservations import Reservation, Reservations


def scale(cluster: Cluster, inventory: dict[str, Any], guests: set[str]) -> Iterator[str]:
    """Edits the inventory, and says what is left out."""

    def booted(nodes: str) -> str:
        return hostlist.compress(name for name in hostlist.expand(nodes) if name in guests)

    for group, owned in cluster.section(Policy).owners.items():
        inventory["policy"]["owners"][group] = booted(owned)
    kept: list[Reservation] = []
    for name, one in cluster.section(Reservations).root.items():
        # With so few nodes, two at one time would not fit.
        if (one.nodes and not booted(one.nodes)) or any(map(one.first_overlap, kept)):
            del inventory["reservations"][name]
            yield f"the reservation {name} is left out"
            continue
        kept.append(one)
        if one.nodes:
            inventory["reservations"][name]["nodes"] = booted(one.nodes)
        if one.gpus:
            inventory["reservations"][name]["gpus"] = 1
