"""The steps from what a node has to a built and held driver."""

import re
from collections.abc import Iterator

from rackwright.installing import INSTALL_SECONDS, install
from rackwright.model import Node
from rackwright.model.drivers import Driver, nvlink_switch
from rackwright.resources import Action, Command
from rackwright.roles.nvidia.state import DriverState
from rackwright.templates import shipped

# A package belongs to the driver if its name matches this and its version is of the branch.
_DRIVER_NAMES = "nvidia|libcuda|libnv"


def actions(node: Node, driver: Driver, state: DriverState) -> Iterator[Action]:
    system, switch = node.system, nvlink_switch(node)
    steps = []

    def missing(names: list[str]) -> list[str]:
        return [name for name in names if name not in state.packages]

    if headers := _missing_headers(node, state):
        commands = [
            install(system, *batch) for batch in (system.repository_packages, headers) if batch
        ]
        hint = (
            f"if there are no headers for {state.kernel} any more, "
            "upgrade the kernel, reboot, and deploy again"
        )
        steps.append(Action(f"install {', '.join(headers)}", tuple(commands), hint))

    wanted = driver.packages(driver.module) + driver.packages("common")
    wanted += ["nvlsm", "infiniband-diags"] if switch >= 5 else []
    wanted += [] if system.uses_apt else ["python3-dnf-plugin-versionlock"]
    if packages := missing(wanted):
        # A pin or a module stream takes effect only in a later transaction than its own.
        stream = f"nvidia-driver:{driver.branch}-{'open' if driver.module == 'open' else 'dkms'}"
        first = missing(driver.packages("first")) if system.uses_apt else ["--module", stream]
        commands = [install(system, *batch) for batch in (first, packages) if batch]
        summary = f"install driver {driver.branch} ({driver.module}): {', '.join(packages)}"
        # A missing package can pull newer libraries in under the jobs that use the old ones.
        steps.append(Action(summary, tuple(commands), needs_drain=True))

    if unbuilt := [kernel for kernel in state.kernels_to_serve if kernel not in state.modules]:
        summary = f"build the driver for kernel {', '.join(unbuilt)}"
        steps.append(Action(summary, (_script("build", *unbuilt),)))

    built = state.modules.get(state.kernel)
    for name in driver.packages("fabric") if switch else ():
        if not built or re.split("[-+~]", state.packages.get(name, ""))[0] != built.version:
            installer = install(system).argv[2]
            summary = f"install {name} at exactly the driver's version"
            steps.append(Action(summary, (_script("match", name, installer),), needs_drain=True))

    loose = [
        name
        for name, version in state.packages.items()
        if name not in state.held
        and re.search(_DRIVER_NAMES, name)
        and version.startswith(f"{driver.branch}.")
    ]
    yield from steps
    if steps or loose:
        hold = _script("hold", _DRIVER_NAMES, str(driver.branch))
        yield Action("hold the driver's packages against upgrades", (hold,))


def _missing_headers(node: Node, state: DriverState) -> list[str]:
    """For each kernel by its exact name, and the package that follows future kernels."""
    if not node.system.uses_apt:
        unbuilt = [kernel for kernel in state.kernels_to_serve if kernel not in state.modules]
        return [f"kernel-devel-{kernel}" for kernel in unbuilt] + (
            [] if "kernel-devel-matched" in state.packages else ["kernel-devel-matched"]
        )
    followers = [name for name in state.packages if re.match(r"linux-image-(?!unsigned)\D", name)]
    names = [f"linux-headers-{kernel}" for kernel in state.kernels_to_serve]
    names += [name.replace("-image-", "-headers-") for name in followers]
    return [name for name in names if name not in state.packages]


def _script(step: str, *arguments: str) -> Command:
    argv = ("sh", "-c", shipped("driver-steps.sh"), shipped("driver-state.sh"), step, *arguments)
    return Command(argv, timeout=INSTALL_SECONDS)
