"""A driver that somebody else installed: how it is recognised, and what it may lack."""

import re
from dataclasses import dataclass

from rackwright.model import Node
from rackwright.model.drivers import nvlink_switch
from rackwright.model.systems.nvidia import Companion
from rackwright.roles.nvidia.daemons import FABRIC_MANAGER, fabric_manager_package
from rackwright.roles.nvidia.state import DriverState, branch_of

_ONE_KERNEL = re.compile(r"-\d+\.\d+\.\d+-\d+")
_RPM_KERNEL = re.compile(r"kernel(-64k|-rt)?(-core|-modules.*|-devel-matched)?")


@dataclass(frozen=True)
class KeptDriver:
    node: Node
    state: DriverState
    version: str
    module: str  # open or closed

    @property
    def branch(self) -> int:
        return branch_of(self.version)

    @property
    def uses_dkms(self) -> bool:
        """Whether DKMS builds the module. Nothing else on the node can give a new kernel one."""
        state = self.state
        return not state.prebuilt_packages and bool(state.is_known_to_dkms or state.dkms_packages)

    @property
    def kernel_packages(self) -> list[str]:
        """The packages that would bring a new kernel, and are held until it has a module."""
        if self.uses_dkms:
            return []
        state = self.state
        if not self.node.system.uses_apt:
            return [name for name in state.packages if _RPM_KERNEL.fullmatch(name)]
        prefixes = ("linux", "linux-image", "linux-headers")
        names = [f"{prefix}-{flavour}" for flavour in state.kernel_flavours for prefix in prefixes]
        return [name for name in names if name in state.packages] + self.module_followers

    @property
    def module_followers(self) -> list[str]:
        """Canonical's packages that bring the prebuilt module for each new kernel."""
        return [name for name in self.state.prebuilt_packages if not _ONE_KERNEL.search(name)]

    def prebuilt_package_for(self, kernel_or_flavour: str) -> str | None:
        for name in self.state.prebuilt_packages:
            if stem := re.match(rf"linux-modules-nvidia-{self.branch}(-server)?(-open)?", name):
                return f"{stem[0]}-{kernel_or_flavour}"
        return None

    @property
    def nvidia_smi(self) -> Companion | None:
        return self._first_that_suits(self.node.system.nvidia.nvidia_smi)

    @property
    def fabric_manager(self) -> Companion | None:
        """Fabric Manager's package, unless the node needs none or got it without a package."""
        installed = fabric_manager_package(self.state)
        if not nvlink_switch(self.node) or (FABRIC_MANAGER in self.state.units and not installed):
            return None
        usual = self._first_that_suits(self.node.system.nvidia.fabric_manager)
        return Companion(installed, usual.source) if installed and usual else usual

    @property
    def missing_companions(self) -> list[Companion]:
        """The packages that have to be installed at exactly the driver's version."""
        missing = []
        if not self.state.has_nvidia_smi and self.nvidia_smi:
            missing.append(self.nvidia_smi)
        manager = self.fabric_manager
        if manager and self.state.driver_packages.get(manager.package) != self.version:
            missing.append(manager)
        return missing

    def _first_that_suits(self, companions: list[Companion]) -> Companion | None:
        for companion in companions:
            beside = companion.beside.format(branch=self.branch)
            if self.branch >= companion.from_branch and beside in ("", *self.state.packages):
                return Companion(companion.package.format(branch=self.branch), companion.source)
        return None


def recognise(node: Node, state: DriverState) -> KeptDriver | None:
    """The driver that somebody else has installed, if there is one.

    One that a deploy has installed, wholly or in part, does not count.
    Libraries alone are no driver: CUDA and other packages pull them in.
    """
    is_running = bool(state.loaded and state.library)
    has_module = bool(state.modules or state.dkms_packages or state.prebuilt_packages)
    if not (is_running or has_module) or (_is_ours(node, state) and not state.has_runfile):
        return None
    built = state.modules.get(state.newest_kernel) or next(iter(state.modules.values()), None)
    packaged = next((state.driver_packages[name] for name in state.dkms_packages), None)
    version = state.library or (built.version if built else state.loaded or packaged)
    if version is None:
        return None
    by_name = "open" if any("open" in name for name in state.driver_packages) else "closed"
    return KeptDriver(node, state, version, built.kind if built else state.loaded_kind or by_name)


def _is_ours(node: Node, state: DriverState) -> bool:
    """Whether a deploy installed the driver.

    Our mark is not enough: the deploy may have failed because another driver was there.
    """
    ours = {
        name.format(branch=branch)
        for offer in node.system.drivers
        for name in (*offer.open, *offer.closed, *offer.pulled_in)
        for branch in offer.branches
    }
    return state.was_begun_by_us and bool(ours & {*state.packages, *state.unfinished_packages})
