"""Makes `restarts:` work for a unit that no role declares, and stops at one that does not exist."""

import re
from collections.abc import Iterator

from rackwright.model import Cluster, Node
from rackwright.rolekit.observed import Blocker, Observed
from rackwright.rolekit.resources import Phase, Probe, Resource, Service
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
    written = {file.path.rpartition("/")[2] for file in files.declare(cluster, node)}
    ours = files.daemons_on(cluster, node)
    for service, state in zip(declared, states, strict=False):
        is_on_its_way = {service.unit, re.sub(r"@.*\.", "@.", service.unit)} & (written | ours)
        if "LoadState=not-found" in state and not is_on_its_way:
            yield Blocker(
                f"a file is to restart {service.unit}, and this node has no such unit",
                "correct restarts: under files:, give the file nodes:, or install the unit first",
            )
