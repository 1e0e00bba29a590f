"""Makes `restarts:` work for a unit that no role declares, and stops at one that does not exist."""

import re
from collections.abc import Iterator

from rackwright.model import Cluster, Node
from rackwright.rolekit.observed import Blocker, Observed
from rackwright.rolekit.resources import File, Phase, Probe, Resource, Service
from rackwright.roles.machines import files

_PROBE = "units to restart"


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    if declared := services(cluster, node):
        yield from declared
        units = (service.unit for service in declared)
        yield Probe(_PROBE, ("systemctl", "show", "-p", "LoadState", "--", *units))


def services(cluster: Cluster, node: Node) -> list[Service]:
    """Each unit to restart, in a phase by which all its files have been written."""
    phases: dict[str, Phase] = {}
    for file in files.declare(cluster, node):
        for unit in file.restarts:
            phases[unit] = max(file.phase, phases.get(unit, Phase.SERVICES))
    return [Service(unit, phase, site_owned=True, gives_way=True) for unit, phase in phases.items()]


def blockers(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Blocker]:
    if not (declared := services(cluster, node)):
        return
    # systemctl prints one paragraph for each unit, in the order in which they were named.
    states = observed.output(_PROBE, "the units under restarts:").split("\n\n")
    for service, state in zip(declared, states, strict=False):
        if "LoadState=not-found" in state and not _is_on_its_way(cluster, node, service.unit):
            yield Blocker(
                f"a file is to restart {service.unit}, and this node has no such unit",
                "correct restarts: under files:, give the file nodes:, or install the unit first",
            )


def _is_on_its_way(cluster: Cluster, node: Node, unit: str) -> bool:
    """Whether this deploy writes the unit or its template, or another role looks after it."""
    names = {unit, re.sub(r"@.*\.", "@.", unit)}
    for role in cluster.roles:
        for item in role.declare(cluster, node):
            if isinstance(item, File) and item.path.rpartition("/")[2] in names:
                return True
            if isinstance(item, Service) and item.unit == unit and not item.gives_way:
                return True
    return False
