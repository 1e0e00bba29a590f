"""What each operating system offers of NVIDIA's driver."""

from dataclasses import dataclass, field
from typing import Any

from rackwright.model.data import read_table


@dataclass(frozen=True)
class DriverOffer:
    """The driver packages that one source offers for a system. nvidia.yaml explains the fields."""

    source: str
    branches: list[int]
    common: list[str]
    closed: list[str]
    open: list[str] = field(default_factory=list)
    first: list[str] = field(default_factory=list)
    fabric: list[str] = field(default_factory=list)
    pulled_in: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Companion:
    """A package that can be added to a driver which came from somebody else."""

    package: str
    source: str = "nvidia"
    # It suits only a driver that has this package, or that is of this branch or a later one.
    beside: str = ""
    from_branch: int = 0


@dataclass(frozen=True)
class SigningKey:
    """What DKMS signs its modules with, and the command that makes it."""

    certificate: str
    command: str


@dataclass(frozen=True)
class NvidiaSupport:
    """One system's row of nvidia.yaml, which explains the fields."""

    repository: str
    drivers: list[DriverOffer]
    signing_key: SigningKey
    fabric_manager: list[Companion]
    nvidia_smi: list[Companion]
    repository_key: str = ""
    has_module_streams: bool = False


def _support(
    drivers: list[dict[str, Any]],
    signing_key: dict[str, str],
    fabric_manager: list[dict[str, Any]],
    nvidia_smi: list[dict[str, Any]],
    **facts: Any,
) -> NvidiaSupport:
    return NvidiaSupport(
        drivers=[DriverOffer(**offer) for offer in drivers],
        signing_key=SigningKey(**signing_key),
        fabric_manager=[Companion(**row) for row in fabric_manager],
        nvidia_smi=[Companion(**row) for row in nvidia_smi],
        **facts,
    )


NVIDIA_SUPPORT = {
    name: _support(**row) for name, row in read_table(__file__, "nvidia.yaml").items()
}
