"""The operating systems that a node may run."""

from dataclasses import dataclass
from typing import Annotated

from rackwright.model.data import read_table
from rackwright.model.values import one_of


@dataclass(frozen=True, eq=False)
class System:
    name: str
    id: str
    version: str
    codename: str
    slurm: str
    package_manager: str
    repository_packages: list[str]
    time_pool: str
    chrony_config: str
    mariadb_config_folder: str
    services: dict[str, str]
    packages: dict[str, list[str]]

    def package_names(self, name: str) -> list[str]:
        """What this system calls a package. A name outside the table stands for itself."""
        return self.packages.get(name, [name])


SYSTEMS = {
    name: System(name, **facts) for name, facts in read_table(__file__, "systems.yaml").items()
}
SystemName = Annotated[str, one_of("operating system", SYSTEMS)]
