"""What roles/nvidia/node/driver-state.sh found."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from rackwright.rolekit.observed import Observed
from rackwright.rolekit.resources import Probe
from rackwright.rolekit.templates import node_program

PROBE = Probe("driver", ("sh", "-c", node_program(__file__, "driver-state.sh"), "-", "packages"))
# A package belongs to the driver if its name matches this and it has a driver's version.
DRIVER_NAMES = "nvidia|libcuda|libnv"
_VERSION = re.compile(r"\b\d{3}\.\d+(?:\.\d+)?")
_UNFINISHED = ("unpacked", "half-", "triggers-")


class Module(NamedTuple):
    version: str
    kind: str  # open or closed


@dataclass
class DriverState:
    kernel: str = ""
    installed_kernels: list[str] = field(default_factory=list)
    modules: dict[str, Module] = field(default_factory=dict)  # by kernel
    loaded: str | None = None
    loaded_kind: str | None = None
    library: str | None = None
    # Whether the loaded driver lets users read performance counters. None if none is loaded.
    allows_profiling: bool | None = None
    packages: dict[str, str] = field(default_factory=dict)  # versions, without any epoch
    unfinished_packages: set[str] = field(default_factory=set)
    held: set[str] = field(default_factory=set)
    units: set[str] = field(default_factory=set)
    has_nouveau: bool = False
    has_runfile: bool = False
    has_nvidia_smi: bool = False
    is_known_to_dkms: bool = False
    # A deploy has set out to install a driver here. It need not have succeeded.
    was_begun_by_us: bool = False
    has_secure_boot: bool = False
    # Certificates for signing modules, by their paths.
    keys: set[str] = field(default_factory=set)
    enrolled_keys: set[str] = field(default_factory=set)
    configured_key: str | None = None

    @classmethod
    def of(cls, observed: Observed) -> "DriverState":
        fix = "see whether modinfo hangs"
        return cls.parse(observed.output(PROBE.name, "the state of the driver", fix))

    @classmethod
    def parse(cls, output: str) -> "DriverState":
        state = cls()
        for line in output.splitlines():
            version = _VERSION.search(line)
            match line.split():
                case ["kernel", name]:
                    state.kernel = name
                case ["installed-kernel", name]:
                    state.installed_kernels.append(name)
                case ["module", kernel, built, *_] if _VERSION.fullmatch(built):
                    state.modules[kernel] = Module(built, "open" if "MIT" in line else "closed")
                case ["loaded", *words] if version:
                    state.loaded = version[0]
                    state.loaded_kind = "open" if "Open" in words else "closed"
                case ["library", _] if version:
                    state.library = version[0]
                case ["RmProfilingAdminOnly:", value]:
                    state.allows_profiling = value == "0"
                case ["installed", name, packaged, selection]:
                    state.packages[name] = packaged.rpartition(":")[2]
                    if selection == "hold":
                        state.held.add(name)
                case [status, name, _, _] if status.startswith(_UNFINISHED):
                    state.unfinished_packages.add(name)
                case ["locked", name]:
                    state.held.add(name)
                case ["unit", name]:
                    state.units.add(name)
                case ["key", path]:
                    state.keys.add(path)
                case ["key-enrolled", path]:
                    state.enrolled_keys.add(path)
                case ["dkms-certificate", path]:
                    state.configured_key = path
        flags = output.splitlines()
        state.has_nouveau, state.has_runfile = "nouveau" in flags, "runfile" in flags
        state.has_nvidia_smi, state.is_known_to_dkms = "nvidia-smi" in flags, "dkms" in flags
        state.was_begun_by_us = "begun-by-rackwright" in flags
        state.has_secure_boot = "secure-boot" in flags
        return state

    @property
    def bootable_kernels(self) -> list[str]:
        """The running kernel, and the later ones that the next boot may pick."""
        later = [name for name in self.installed_kernels if _order(name) > _order(self.kernel)]
        return [self.kernel, *later]

    @property
    def kernels_without_module(self) -> list[str]:
        return [kernel for kernel in self.bootable_kernels if kernel not in self.modules]

    @property
    def newest_kernel(self) -> str:
        return max(self.bootable_kernels, key=_order)

    @property
    def driver_packages(self) -> dict[str, str]:
        """The driver's version in each of its packages, without the packager's revision."""
        return {
            name: version[0]
            for name, packaged in self.packages.items()
            if re.search(DRIVER_NAMES, name) and (version := _VERSION.match(packaged))
        }

    @property
    def dkms_packages(self) -> list[str]:
        return [name for name in self.driver_packages if "dkms" in name]

    @property
    def prebuilt_packages(self) -> list[str]:
        """Canonical's signed modules. Their versions are the kernel's, not the driver's."""
        return [name for name in self.packages if re.match(r"linux-modules-nvidia-\d", name)]

    @property
    def kernel_flavours(self) -> list[str]:
        """With apt: each NAME whose package linux-image-NAME brings every new kernel."""
        matches = (
            re.fullmatch(r"linux-image-(?!unsigned|extra)(\D.*)", name) for name in self.packages
        )
        return [match[1] for match in matches if match]

    def packages_of(self, branch: int) -> list[str]:
        return [name for name, found in self.driver_packages.items() if branch_of(found) == branch]


def branch_of(version: str) -> int:
    return int(version.partition(".")[0])


def _order(kernel: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", kernel)]
