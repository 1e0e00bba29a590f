"""The part of `rackwright upgrade` that concerns a driver which somebody else installed."""

from collections.abc import Callable, Sequence

from rackwright.common.errors import RackwrightError
from rackwright.model import Cluster, Node
from rackwright.model.drivers import driver_for, objection_to
from rackwright.rolekit.installing import dnf, install, installer
from rackwright.rolekit.templates import node_program
from rackwright.roles.nvidia import installation
from rackwright.roles.nvidia.kept import KeptDriver, recognise
from rackwright.roles.nvidia.state import DRIVER_NAMES, PROBE, DriverState

# Takes a purpose and a command's words, runs it on the node, and gives its output or raises.
Run = Callable[..., str]


def upgrade_kept_driver(cluster: Cluster, node: Node, kinds: Sequence[str], run: Run) -> list[str]:
    """Does what these kinds of upgrade mean for a kept driver, and returns those left to do."""
    if not {"driver", "kernel"} & set(kinds) or not driver_for(cluster, node):
        return list(kinds)
    kept = _read(node, run)
    # Prebuilt modules tie the kernel to the driver, so an upgrade of either moves both.
    if kept is None or not ("driver" in kinds or kept.kernel_packages):
        return list(kinds)
    if kept.state.has_runfile:
        raise RackwrightError(
            f"the driver of {node.name} came from a runfile, which rackwright cannot run again",
            "upgrade the driver and the kernel by hand; "
            "or run nvidia-uninstall there, reboot, and deploy to get a packaged driver",
        )
    if not node.system.uses_apt:
        run("install dnf's plugin for locks", *install(node.system, installation.VERSIONLOCK).argv)
    if "driver" in kinds and objection_to(cluster, node, kept.branch, kept.module):
        # The usual step removes it, and the deploy after the reboot installs the inventory's.
        _release(node, kept.kernel_packages, run)
        return list(kinds)
    try:
        _move_within_branch(kept, run)
    finally:
        hold = installation.hold(node, kept.branch, (_read(node, run) or kept).kernel_packages)
        run("hold the driver's packages", *hold.argv)
    _refuse_kernel_without_module(node, run)
    done = ("driver", "kernel") if kept.kernel_packages else ("driver",)
    return [kind for kind in kinds if kind not in done]


def _read(node: Node, run: Run) -> KeptDriver | None:
    return recognise(node, DriverState.parse(run("read the driver's state", *PROBE.argv)))


def _release(node: Node, names: list[str], run: Run) -> None:
    if names:
        unlock = dnf(node.system, "versionlock", "delete").argv
        run("lift the holds", *(("apt-mark", "unhold") if node.system.uses_apt else unlock), *names)


def _move_within_branch(kept: KeptDriver, run: Run) -> None:
    system, state = kept.node.system, kept.state
    own, others = state.packages_of(kept.branch), kept.kernel_packages
    if not system.uses_apt:
        _release(kept.node, own + others, run)
        options = installation.without_later_branches(kept.branch)
        run(
            "upgrade the driver", *dnf(system, "--refresh", *options, "upgrade", *own, *others).argv
        )
        return
    if not kept.module_followers:
        others += filter(None, map(kept.prebuilt_package_for, state.kernel_flavours))
    script = node_program(__file__, "upgrade-kept-driver.sh")
    words = (str(kept.branch), DRIVER_NAMES, " ".join(own), " ".join(others))
    run("upgrade the driver", "sh", "-c", script, installer(system), *words)


def _refuse_kernel_without_module(node: Node, run: Run) -> None:
    kept = _read(node, run)
    if kept and not kept.uses_dkms and kept.state.newest_kernel not in kept.state.modules:
        raise RackwrightError(
            f"kernel {kept.state.newest_kernel} on {node.name} has no NVIDIA module",
            "run the same command again once one is published, or remove that kernel",
        )
