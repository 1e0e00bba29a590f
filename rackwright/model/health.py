"""The `health:` section."""

from typing import Annotated

from rackwright.model.units import MINUTE, Duration
from rackwright.model.values import Line, Many, PortNumber, Section, one_of, whole_number

# The steps that can be skipped, each with its place in the order.
STEPS = {
    "scratch-space": 25,
    "gpus": 30,
    "fabric-manager": 40,
    "infiniband": 50,
    "disks": 55,
    "clock": 60,
}
# The parts of the step `gpus` that can be skipped one by one.
GPU_SIGNS = ("nvlink", "pcie-width", "slowdown", "row-remapping")
# The mildest comes first.
CURES = ("restart", "reset", "reboot", "power-cycle")
# On the head. roles/repair/node/repair/cases.py describes it.
REPAIRS = "/var/lib/rackwright-repair/cases.json"


class Health(Section):
    """The health checks that drain a faulty compute node. By default all of them run."""

    skip: Many[Annotated[str, one_of("health check", (*STEPS, *GPU_SIGNS))]] = []
    """The health checks that are not run, such as [infiniband]."""
    ignore_xids: Many[Annotated[int, whole_number(1, 999)]] = []
    """The numbers of NVIDIA's Xid errors that do not drain a node, such as [119]."""
    ignore_disks: Many[Line] = []
    """The serial numbers of disks that do not drain a node, whatever SMART says of them."""
    repair: Annotated[str, one_of("cure", CURES)] | None = None
    """The strongest cure that the cluster may try by itself: restart, reset, reboot or power-cycle.

    By default it tries none.
    """
    boot_time: Duration = 15 * MINUTE
    """How long the slowest node may take to reboot. A node has to be silent for this long before
    it is power-cycled, by a repair or after a reboot. The default is 15m.
    """
    repair_port: PortNumber = 6825
    """The TCP port on which a compute node takes the head's requests for a cure. The default is
    6825.
    """
