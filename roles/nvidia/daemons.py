"""Persistence mode and Fabric Manager, whoever installed the driver."""

import re
from collections.abc import Iterator

from rackwright.model import Node
from rackwright.model.drivers import nvlink_switch
from rackwright.rolekit.observed import Observed
from rackwright.rolekit.readings import Failure
from rackwright.rolekit.resources import (
    Action,
    Command,
    File,
    Phase,
    Probe,
    Resource,
    Service,
    Task,
)
from rackwright.rolekit.templates import HEADER, template
from rackwright.roles.nvidia.state import DriverState

PERSISTENCE_DAEMON = "nvidia-persistenced"
FABRIC_MANAGER = "nvidia-fabricmanager"
PERSISTENCE = Probe(
    "nvidia: persistence",
    ("nvidia-smi", "--query-gpu=pci.bus_id,persistence_mode", "--format=csv,noheader"),
)
_UNIT = Service("rackwright-persistence", Phase.GPUS)


def packaged(node: Node, state: DriverState | None = None) -> Iterator[Resource]:
    """NVIDIA's own daemons. Given a state, only those whose units the node has."""
    if state is None or PERSISTENCE_DAEMON in state.units:
        yield Service(PERSISTENCE_DAEMON, Phase.GPUS, needs_drain=True)
    if nvlink_switch(node) and (state is None or FABRIC_MANAGER in state.units):
        yield from fabric_manager(node)


def fabric_manager(node: Node) -> Iterator[Resource]:
    if nvlink_switch(node) >= 5:
        # The subnet manager for the switches talks to them through an InfiniBand adapter.
        yield File(
            f"/etc/systemd/system/{FABRIC_MANAGER}.service.d/rackwright.conf",
            f"{HEADER}[Service]\nExecStartPre=modprobe -a mlx5_core mlx5_ib ib_umad\n",
        )
    yield Service(FABRIC_MANAGER, Phase.GPUS, needs_drain=True)


def fabric_manager_package(state: DriverState) -> str | None:
    """The installed package of Fabric Manager, whose name differs between branches."""
    pattern = re.compile(r"nvidia-fabric-?manager(-\d+)?")
    return max(filter(pattern.fullmatch, state.driver_packages), default=None)


def persistence() -> Iterator[Resource]:
    """A unit that turns persistence mode on. Changing the daemon's options would restart it."""
    yield PERSISTENCE
    yield File(f"/etc/systemd/system/{_UNIT.unit}", template(__file__, "persistence.service.j2"))
    yield _UNIT


def restore_persistence(node: Node, observed: Observed) -> Iterator[Resource]:
    """Turns persistence mode on again, if somebody has turned it off since our unit ran."""
    answer, unit = observed.reading(PERSISTENCE.name), observed.units.get(_UNIT.unit)
    # If nvidia-smi fails, there is no mode to restore, and `verify` reports the failure.
    if isinstance(answer, Failure) or not (unit and unit.active):
        return
    if off := [bus for bus, mode in persistence_modes(node, answer).items() if mode == "Disabled"]:
        commands = tuple(Command(("nvidia-smi", "-i", bus, "-pm", "1")) for bus in off)
        action = Action("turn persistence mode on", commands)
        yield Task("nvidia: persistence", Phase.GPUS, (), lambda _: [action])


def persistence_modes(node: Node, answer: str) -> dict[str, str]:
    """The mode of each card that is in service, by its PCI address."""
    rows = re.findall(r"(?m)^(\S+), (.*)$", answer)
    return {bus: mode for bus, mode in rows if bus[-12:].lower() not in node.retired_gpus}
