"""The driver's option that lets users' profilers read the GPUs' performance counters."""

from collections.abc import Iterator

from rackwright.model import Cluster, Node
from rackwright.model.drivers import Nvidia
from rackwright.rolekit.resources import File, Phase
from rackwright.rolekit.templates import HEADER
from rackwright.roles.nvidia.state import DriverState

OPTION = "NVreg_RestrictProfilingToAdminUsers"
# The last value that modprobe reads wins, and it reads its files in the order of their names.
PATH = "/etc/modprobe.d/rackwright-profiling.conf"
# Debian names the module after its package, and modprobe matches options by that name.
_DEBIAN_MODULES = (
    *("nvidia-current", "nvidia-current-open"),
    *("nvidia-tesla", "nvidia-tesla-470", "nvidia-tesla-535"),
)


def declare(cluster: Cluster, node: Node) -> Iterator[File]:
    is_allowed = cluster.section(Nvidia).profiling
    if is_allowed is None:
        return
    modules = ("nvidia", *_DEBIAN_MODULES) if node.system.uses_apt else ("nvidia",)
    lines = [f"options {module} {OPTION}={0 if is_allowed else 1}\n" for module in modules]
    # It is written before a driver is installed, which then loads with it and needs no reboot.
    yield File(PATH, HEADER + "".join(lines), phase=Phase.SOURCES)


def difference(cluster: Cluster, state: DriverState) -> str | None:
    """How the loaded driver differs from the inventory. It reads the option only as it loads."""
    wanted = cluster.section(Nvidia).profiling
    if wanted is None or state.allows_profiling in (None, wanted):
        return None
    return f"the loaded driver lets {'only root' if wanted else 'every user'} profile"
