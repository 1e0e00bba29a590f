"""What stands in the way of a node's driver. Each fix has to work for this very node."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from rackwright.model import Cluster, Node
from rackwright.model.drivers import Driver, driver_for, nvlink_switch, objection_to, would_accept
from rackwright.rolekit.observed import Blocker, Outdated
from rackwright.roles.nvidia.daemons import FABRIC_MANAGER, fabric_manager_package
from rackwright.roles.nvidia.kept import KeptDriver
from rackwright.roles.nvidia.state import DriverState, Module, branch_of

_UNINSTALL = "run nvidia-uninstall there while no job runs, and reboot"
_ONE_VERSION = "bring all its NVIDIA packages to one version"


@dataclass(frozen=True)
class Obstacles:
    cluster: Cluster
    node: Node
    state: DriverState
    # `rackwright upgrade` drains a node first, so it needs one that a deploy has set up.
    is_deployed: bool

    def to_external_driver(self) -> Iterator[Blocker]:
        state = self.state
        if cause := self._mismatch(state.kernel):
            yield Blocker(cause, _ONE_VERSION)
        if not (state.library and nvlink_switch(self.node)):
            return
        fix = f"install Fabric Manager {state.library}, or unmask its unit"
        package = fabric_manager_package(state)
        if FABRIC_MANAGER not in state.units:
            yield Blocker("the NVSwitches need Fabric Manager, and its unit is missing", fix)
        elif package and (version := state.driver_packages[package]) != state.library:
            cause = f"Fabric Manager is {version}, but the driver is {state.library}"
            yield Blocker(cause, f"install {package} at version {state.library}")

    def to_our_driver(self, driver: Driver) -> Iterator[Blocker]:
        state = self.state
        built, found = state.modules.get(state.kernel), state.library or state.loaded
        if cause := self._mismatch(state.kernel):
            yield Outdated(cause, self._upgrade_or(_ONE_VERSION))
        if state.has_runfile:
            yield Blocker("a runfile has left parts of a driver here", _UNINSTALL)
        elif found and branch_of(found) != driver.branch:
            yield Outdated(
                f"driver {found} is installed, and the inventory means branch {driver.branch}",
                self._keep_or_replace(self._edit_to_keep(built) if built else ""),
            )
        elif built and built.kind != driver.module:
            yield Outdated(
                f"the {built.kind} kernel module is installed, not the {driver.module} one",
                self._keep_or_replace(self._edit_to_keep(built)),
            )
        # A loaded module proves that the kernel takes ours, unless it was a prebuilt one.
        if not state.loaded or state.prebuilt_packages:
            yield from self._secure_boot()

    def to_kept_driver(self, kept: KeptDriver) -> Iterator[Blocker]:
        state = self.state
        if state.has_runfile and (state.dkms_packages or state.prebuilt_packages):
            fix = f"{_UNINSTALL}; then reinstall the driver's packages"
            yield Blocker("a runfile and packages have both installed a driver here", fix)
        elif objection := objection_to(self.cluster, self.node, kept.branch, kept.module):
            # `upgrade` cannot take a runfile's driver away.
            kind = Blocker if state.has_runfile else Outdated
            cause = f"driver {kept.version} ({kept.module}) is installed, but {objection.cause}"
            yield kind(cause, self._keep_or_replace(objection.edit))
            # Its replacement would come from DKMS.
            yield from self._secure_boot()
        else:
            yield from self._gaps_in(kept)

    def _gaps_in(self, kept: KeptDriver) -> Iterator[Blocker]:
        state = self.state
        # A reboot mends a running kernel that has fallen behind its prebuilt modules.
        kernel = state.kernel if kept.uses_dkms else state.newest_kernel
        cause, fix = self._mismatch(kernel), _ONE_VERSION
        if not kept.uses_dkms and kernel not in state.modules:
            cause = f"kernel {kernel}, which the next boot starts, has no NVIDIA module"
            package = kept.prebuilt_package_for(kernel)
            fix = f"install {package or 'the module for that kernel'}"
        if cause and state.has_runfile:
            yield Blocker(cause, f"boot that kernel and run the runfile again; or {_UNINSTALL}")
        elif cause:
            yield Outdated(cause, self._upgrade_or(fix))
        if not (state.library and (state.has_nvidia_smi or kept.nvidia_smi)):
            lacking = "nvidia-smi" if state.library else "its libraries"
            fix = f"install {lacking} at version {kept.version}, from where the driver came"
            yield Blocker(f"driver {kept.version} is installed without {lacking}", fix)
        if kept.uses_dkms and not state.loaded:
            yield from self._secure_boot()

    def _mismatch(self, kernel: str) -> str | None:
        built, library = self.state.modules.get(kernel), self.state.library
        if built and library and built.version != library:
            return f"the kernel module on disk is {built.version}, but the libraries are {library}"
        return None

    def _secure_boot(self) -> Iterator[Blocker]:
        state, key = self.state, self.node.system.nvidia.signing_key
        certificate = state.configured_key or key.certificate
        if not state.has_secure_boot or certificate in state.enrolled_keys:
            return
        # A new key would not match the modules that DKMS has signed with the old one.
        is_made = certificate in state.keys or state.configured_key
        make = "" if is_made else f"`{key.command}` and "
        yield Blocker(
            "Secure Boot is on, and the kernel would refuse a module that DKMS has built",
            "turn it off in the firmware; or install mokutil and openssl, "
            f"run {make}`mokutil --import {certificate}`, reboot, and confirm at the console",
        )

    def _edit_to_keep(self, built: Module) -> str:
        """The edit that keeps a driver of ours, if one does. It has to suit every node."""
        both = {"branch": branch_of(built.version), "module": built.kind}
        for names in (["branch"], ["module"], [*both]):
            keys = {name: both[name] for name in names}
            driver = would_accept(self.cluster, **keys) and driver_for(
                self.cluster, self.node, **keys
            )
            if driver and both == {"branch": driver.branch, "module": driver.module}:
                return "set " + " and ".join(f"nvidia.{name}: {keys[name]}" for name in names)
        is_usable = would_accept(self.cluster, driver="external", **both)
        return "set nvidia.driver: external" if is_usable else ""

    def _keep_or_replace(self, edit: str) -> str:
        state = self.state
        if state.has_runfile:
            replace = _UNINSTALL
        elif state.driver_packages:
            verb = "apt-get purge" if self.node.system.uses_apt else "dnf remove"
            replace = self._upgrade_or(
                f"run `{verb} {' '.join(state.driver_packages)}` there, and reboot"
            )
        else:
            replace = "remove its files, and reboot" if state.library else "reboot the node"
        return f"to keep it, {edit}; to replace it, {replace}" if edit else replace

    def _upgrade_or(self, by_hand: str) -> str:
        if not self.is_deployed:
            return by_hand
        inventory = shlex.quote(str(self.cluster.file))
        return f"run `rackwright upgrade {inventory} --driver --limit {self.node.name}`"
