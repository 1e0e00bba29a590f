"""The `nodes:` and `partitions:` sections, as written."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from rackwright.model.gpus import GpuSets
from rackwright.model.slurm import Release
from rackwright.model.systems import SystemName
from rackwright.model.units import UNLIMITED, Duration, Size
from rackwright.model.values import (
    Count,
    Flag,
    Hostlist,
    Label,
    Line,
    Many,
    Section,
    matching,
    one_of,
    whole_number,
)

NODE_ROLES = ("head", "backup-head", "login", "compute", "gateway")
NodeRole = Annotated[str, one_of("node role", NODE_ROLES)]

Disk = Annotated[
    str,
    matching(
        r"/dev(/[\w+-][\w.:+-]*)+",
        "a disk's path",
        "write it like /dev/nvme1n1 or /dev/disk/by-path/...",
    ),
]


# slurm.conf's settings that hold one value for each name on the line.
PAIRED_SETTINGS = ("nodeaddr", "nodehostname", "bcastaddr", "port")


def raw_value(settings: dict[str, str], key: str) -> str | None:
    """Slurm reads keys in any letter case."""
    return next((value for name, value in settings.items() if name.lower() == key.lower()), None)


class Cpus(Section):
    sockets: Count = 1
    cores_per_socket: Count = 1
    threads_per_core: Count = 1

    @property
    def total(self) -> int:
        return self.sockets * self.cores_per_socket * self.threads_per_core

    @property
    def slurm_counts(self) -> tuple[int, int, int]:
        """What Slurm accepts as CPUs= beside this layout."""
        return self.sockets, self.sockets * self.cores_per_socket, self.total


def _as_layout(value: Any) -> Any:
    return {"cores_per_socket": value} if isinstance(value, str | int) else value


CpuLayout = Annotated[Cpus, BeforeValidator(_as_layout, json_schema_input_type=Cpus | int)]


class Infiniband(Section):
    address: Hostlist | None = None
    """For IP over InfiniBand: one IPv4 address for each name."""
    prefix: Annotated[int, whole_number(8, 30)] = 24
    interface: Label = "ib0"
    """If this is left out and a node has no ib0, its first active port is used."""


class NodeGroup(Section):
    """Machines that differ only in name and address."""

    names: Hostlist
    """A Slurm hostlist, such as gpu[01-07]."""
    roles: Annotated[Many[NodeRole], Field(min_length=1)] = ["compute"]
    scheduler: Annotated[str, one_of("scheduler", ("slurm", "kubernetes"))] = "slurm"
    """Which of the two gets these compute nodes, with all their GPUs."""
    address: Hostlist | None = None
    """One IPv4 address for each name, such as 10.20.0.[11-17]. Optional where DNS knows them."""
    storage_address: Hostlist | None = None
    """One for each name, on a separate network that NFS between these nodes then uses."""
    os: SystemName | None = None
    slurm_version: Release | None = None
    cpus: CpuLayout = Cpus()
    """The layout, or a number of cores on one socket."""
    memory: Size = 1024
    """The nominal size. Slurm is told a little less."""
    reserved_memory: Size | None = None
    """Held back for the operating system."""
    gpus: GpuSets = []
    """In the order of their device numbers."""
    scratch_disks: Many[Disk] = []
    """Formatted if they are blank, and mounted at scratch.path. Several make a stripe."""
    features: Many[Label] = []
    """Extra names for --constraint."""
    infiniband: Infiniband | None = None
    """Installs RDMA; {} is enough."""
    switch: Label | None = None
    """The leaf switch that these nodes hang from. Slurm keeps a job on one where it can."""
    settings: dict[Label, Line] = {}
    """Raw settings for these nodes' line in slurm.conf, such as Weight."""
    gres_conf: Many[Line] = []
    """The lines of these nodes' gres.conf, in place of those that rackwright would write."""

    @property
    def runs_pods(self) -> bool:
        return "compute" in self.roles and self.scheduler == "kubernetes"

    @property
    def ipoib_address(self) -> str | None:
        return self.infiniband.address if self.infiniband else None


class Partition(Section):
    nodes: Hostlist | None = None
    """Defaults to every compute node."""
    default: Flag = False
    default_time: Duration | None = None
    max_time: Duration = UNLIMITED
    cpus_per_gpu: Count | None = None
    """For a job that does not say. Defaults to an even share of the smallest node."""
    memory_per_gpu: Size | None = None
    """For a job that does not say. Defaults to an even share of the smallest node."""
    settings: dict[Label, Line] = {}
    """Raw settings for this partition's line in slurm.conf, such as AllowQos."""
