"""What files/driver-state.sh found."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

_VERSION = re.compile(r"\b\d{3}\.\d+(?:\.\d+)?")


class Module(NamedTuple):
    version: str
    kind: str  # open or closed


@dataclass
class DriverState:
    kernel: str = ""
    installed_kernels: list[str] = field(default_factory=list)
    modules: dict[str, Module] = field(default_factory=dict)  # by kernel
    loaded: str | None = None
    library: str | None = None
    packages: dict[str, str] = field(default_factory=dict)  # versions, without any epoch
    held: set[str] = field(default_factory=set)
    has_nouveau: bool = False
    has_runfile: bool = False
    has_secure_boot: bool = False
    has_enrolled_key: bool = False

    @classmethod
    def parse(cls, output: str | None) -> "DriverState":
        state = cls()
        for line in (output or "").splitlines():
            version = _VERSION.search(line)
            match line.split():
                case ["kernel", name]:
                    state.kernel = name
                case ["installed-kernel", name]:
                    state.installed_kernels.append(name)
                case ["module", kernel, built, *_] if _VERSION.fullmatch(built):
                    state.modules[kernel] = Module(built, "open" if "MIT" in line else "closed")
                case ["loaded", *_] if version:
                    state.loaded = version[0]
                case ["library", _] if version:
                    state.library = version[0]
                case ["installed", name, packaged, selection]:
                    state.packages[name] = packaged.rpartition(":")[2]
                    state.held |= {name} if selection == "hold" else set()
                case ["locked", name]:
                    state.held.add(name)
        flags = (output or "").splitlines()
        state.has_nouveau, state.has_runfile = "nouveau" in flags, "runfile" in flags
        state.has_secure_boot = "secure-boot" in flags
        state.has_enrolled_key = "key-enrolled" in flags
        return state

    @property
    def kernels_to_serve(self) -> list[str]:
        """The running kernel, and the later ones that the next boot may pick."""
        later = [name for name in self.installed_kernels if _order(name) > _order(self.kernel)]
        return [self.kernel, *later]


def _order(kernel: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", kernel)]
