"""The operating systems that a node may run."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from rackwright.model.data import read_table
from rackwright.model.values import one_of


@dataclass(frozen=True)
class DriverOffer:
    source: str
    branches: list[int]
    common: list[str]
    closed: list[str]
    open: list[str] = field(default_factory=list)
    first: list[str] = field(default_factory=list)
    fabric: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class System:
    name: str
    id: str
    version: str
    codename: str
    vagrant_box: str
    slurm: str
    cuda: str
    package_manager: str
    repository_packages: list[str]
    non_free_components: list[str]
    nvidia_repository: str
    time_pool: str
    chrony_config: str
    mariadb_config_folder: str
    certificates: dict[str, str]
    update_initramfs: list[str]
    mpi_folder: str
    restricts_user_namespaces: bool
    services: dict[str, str]
    packages: dict[str, list[str]]
    drivers: list[DriverOffer]

    @property
    def uses_apt(self) -> bool:
        return self.package_manager == "apt"

    def package_names(self, name: str) -> list[str]:
        """What this system calls a package. A name outside the table stands for itself."""
        return self.packages.get(name, [name])


def _system(name: str, drivers: list[dict[str, Any]], **facts: Any) -> System:
    return System(name, drivers=[DriverOffer(**offer) for offer in drivers], **facts)


SYSTEMS = {name: _system(name, **row) for name, row in read_table(__file__, "systems.yaml").items()}
SystemName = Annotated[str, one_of("operating system", SYSTEMS)]
