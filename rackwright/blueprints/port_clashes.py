"""Finds two daemons that would listen on the same port of a node."""

from collections import Counter
from collections.abc import Iterator

from rackwright.common.errors import KeyPath, Problem
from rackwright.model import Cluster
from rackwright.rolekit.contributions import Port


def problems(cluster: Cluster) -> Iterator[Problem]:
    uses = Counter(port.number for _, port in cluster.contributions(Port))
    # Few clusters have any number twice, and so few have to look at each node.
    if max(uses.values(), default=0) < 2:
        return
    found: dict[tuple[KeyPath, str], Problem] = {}
    for node in cluster.nodes:
        holders: dict[int, Port] = {}
        # Fixed ports go first, so that the one which the admin can move is blamed.
        ports = [port for _, port in cluster.contributions_on(node, Port)]
        for port in sorted(ports, key=lambda port: bool(port.set_by)):
            holder = holders.setdefault(port.number, port)
            if holder is not port:
                problem = _clash(holder, port, node.name)
                found.setdefault((problem.path, port.listener), problem)
    yield from found.values()


def _clash(holder: Port, latecomer: Port, node: str) -> Problem:
    cause = f"{holder.listener} already listens on port {holder.number} of {node}"
    fix = f"choose another port for {latecomer.listener}"
    if latecomer.set_by:
        return Problem(latecomer.set_by, cause, fix)
    # No two fixed ports of the built-in roles are the same.
    return Problem(("site_roles",), f"{latecomer.origin}: {cause}", fix)
