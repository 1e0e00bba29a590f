"""The steps from what a node has to a complete and held driver."""

from collections.abc import Iterator, Sequence

from rackwright.model import Node
from rackwright.model.drivers import Driver, nvlink_switch
from rackwright.rolekit.installing import INSTALL_SECONDS, install, installer
from rackwright.rolekit.resources import Action, Command
from rackwright.rolekit.templates import node_program
from rackwright.roles.nvidia import headers
from rackwright.roles.nvidia.kept import KeptDriver
from rackwright.roles.nvidia.state import DRIVER_NAMES, DriverState

VERSIONLOCK = "python3-dnf-plugin-versionlock"


def for_our_driver(node: Node, driver: Driver, state: DriverState) -> Iterator[Action]:
    steps = list(
        _install_headers(node, state, headers.missing(node, state, state.bootable_kernels))
    )
    own = driver.packages(driver.module) + driver.packages("common")
    if packages := _missing(state, own + _subnet_manager(node) + _lock_plugin(node)):
        summary = f"install driver {driver.branch} ({driver.module}): {', '.join(packages)}"
        commands = tuple(_install_driver(node, driver, state, packages))
        # A missing package can pull newer libraries in under the jobs that use the old ones.
        steps.append(Action(summary, commands, needs_drain=True))
    steps += _build(state)

    built = state.modules.get(state.kernel)
    for name in driver.packages("fabric") if nvlink_switch(node) else ():
        if not built or state.driver_packages.get(name) != built.version:
            summary = f"install {name} at exactly the driver's version"
            command = _script("match", name, installer(node.system))
            steps.append(Action(summary, (command,), needs_drain=True))

    yield from steps
    if steps or set(state.packages_of(driver.branch)) - state.held:
        yield Action("hold the driver's packages against upgrades", (hold(node, driver.branch),))


def for_kept_driver(kept: KeptDriver) -> Iterator[Action]:
    """Adds what the driver lacks. Its own packages stay as they are."""
    node, state = kept.node, kept.state
    to_hold = [*state.packages_of(kept.branch), *kept.kernel_packages]
    if plugin := _missing(state, _lock_plugin(node)):
        yield Action(f"install {VERSIONLOCK}", (install(node.system, *plugin),))
    holding = hold(node, kept.branch, kept.kernel_packages)
    # The hold comes first, so that nothing below can move the driver.
    if set(to_hold) - state.held:
        what = "and the kernel " if kept.kernel_packages else ""
        summary = f"keep driver {kept.version}, and hold its packages {what}against upgrades"
        yield Action(summary, (holding,))

    # With dnf, headers that are there already move on with the kernel.
    follows = any(name.startswith("kernel-") and "-devel" in name for name in state.packages)
    if kept.uses_dkms and (state.kernels_without_module or not follows):
        yield from _install_headers(
            node, state, headers.missing(node, state, state.kernels_without_module)
        )
        yield from _build(state)
    if others := missing_for_switches(kept):
        yield Action(f"install {', '.join(others)}", (install(node.system, *others),))
    for companion in kept.missing_companions:
        match = _script("match", companion.package, installer(node.system), kept.version)
        yield Action(
            f"install {companion.package} at exactly the driver's version",
            (match, holding),
            f"if no repository has version {kept.version} any more, install that package by hand, "
            "or set nvidia.branch to replace the driver",
            needs_drain=companion == kept.fabric_manager,
        )


def missing_for_switches(kept: KeptDriver) -> list[str]:
    return _missing(kept.state, _subnet_manager(kept.node)) if kept.fabric_manager else []


def hold(node: Node, branch: int, others: Sequence[str] = ()) -> Command:
    return _script("hold", DRIVER_NAMES, str(branch), installer(node.system), *others)


def without_later_branches(branch: int) -> list[str]:
    """Options that hide later branches from dnf, which would install the newest of any branch.

    dnf takes only globs, so for 570 these match [6-9][0-9][0-9], 5[8-9][0-9] and 57[1-9].
    """
    digits = str(branch)
    numbers = [
        f"{digits[:place]}[{int(digit) + 1}-9]{'[0-9]' * (2 - place)}"
        for place, digit in enumerate(digits)
        if digit != "9"
    ]
    names = DRIVER_NAMES.split("|")
    return [f"--exclude=*{name}*-{number}.*" for name in names for number in numbers]


def _install_driver(
    node: Node, driver: Driver, state: DriverState, packages: list[str]
) -> Iterator[Command]:
    """Installs in steps, since a pin or a module stream takes effect in the next transaction."""
    system = node.system
    if first := _missing(state, driver.packages("first")):
        yield install(system, *first)
    if system.nvidia.has_module_streams:
        kind = "open" if driver.module == "open" else "dkms"
        yield install(system, "--module", f"nvidia-driver:{driver.branch}-{kind}")
    elif not system.uses_apt:
        packages = [*without_later_branches(driver.branch), *packages]
    yield install(system, *packages)


def _install_headers(node: Node, state: DriverState, names: list[str]) -> Iterator[Action]:
    if names:
        hint = (
            f"if there are no headers for {state.kernel} any more, "
            "upgrade the kernel, reboot, and deploy again"
        )
        yield Action(f"install {', '.join(names)}", (install(node.system, *names),), hint)


def _build(state: DriverState) -> Iterator[Action]:
    if unbuilt := state.kernels_without_module:
        summary = f"build the driver for kernel {', '.join(unbuilt)}"
        yield Action(summary, (_script("build", *unbuilt),))


def _subnet_manager(node: Node) -> list[str]:
    return ["nvlsm", "infiniband-diags"] if nvlink_switch(node) >= 5 else []


def _lock_plugin(node: Node) -> list[str]:
    return [] if node.system.uses_apt else [VERSIONLOCK]


def _missing(state: DriverState, names: list[str]) -> list[str]:
    return [name for name in names if name not in state.packages]


def _script(step: str, *arguments: str) -> Command:
    argv = (
        "sh",
        "-c",
        node_program(__file__, "driver-steps.sh"),
        node_program(__file__, "driver-state.sh"),
        step,
        *arguments,
    )
    return Command(argv, timeout=INSTALL_SECONDS)
