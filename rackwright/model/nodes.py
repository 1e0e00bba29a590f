"""The `nodes:` and `partitions:` sections, as written."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from rackwright.model.bmc import Bmc
from rackwright.model.gpus import GpuSets
from rackwright.model.machines import SysctlName, SysctlValue
from rackwright.model.people import AccountName
from rackwright.model.slurm import Release
from rackwright.model.sources import PackageName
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


def host_name_for(node_name: str) -> str:
    """Slurm takes _ in a node's name, but systemd drops it from a host name at every boot."""
    return node_name.replace("_", "-")


def raw_value(settings: dict[str, str], key: str) -> str | None:
    """The value of a raw Slurm setting, in whichever letter case its key is written."""
    return next((value for name, value in settings.items() if name.lower() == key.lower()), None)


class Cpus(Section):
    """The layout of one node's CPUs, as `lscpu` shows it."""

    sockets: Count = 1
    """How many CPU sockets each node has. The default is 1."""
    cores_per_socket: Count = 1
    """How many cores each socket has. The default is 1."""
    threads_per_core: Count = 1
    """How many threads each core has: 2 with hyper-threading. The default is 1."""

    @property
    def total(self) -> int:
        return self.sockets * self.cores_per_socket * self.threads_per_core

    @property
    def slurm_counts(self) -> tuple[int, int, int]:
        """What Slurm accepts as CPUs= beside this layout."""
        return self.sockets, self.sockets * self.cores_per_socket, self.total


def _as_layout(value: Any) -> Any:
    """Lets a number stand for that many cores on one socket."""
    return {"cores_per_socket": value} if isinstance(value, str | int) else value


CpuLayout = Annotated[Cpus, BeforeValidator(_as_layout, json_schema_input_type=Cpus | int)]


_Index = Annotated[int, whole_number(0, 63)]


class GpuLayout(Section):
    """How a node's GPUs are wired. They are counted from 0, in nvidia-smi's order."""

    sockets: list[_Index] = []
    """The CPU socket of each GPU, such as [0, 0, 1, 1]. A job then gets CPUs of its GPU's socket.
    """
    links: list[Annotated[list[_Index], Field(min_length=2)]] = []
    """The sets of GPUs that share an NVLink or a PCIe switch, such as [[0, 1], [2, 3]]. Up to
    Slurm 23.11, a job gets the GPUs that are together in most sets.
    """


class Infiniband(Section):
    """A node group's InfiniBand network."""

    address: Hostlist | None = None
    """The nodes' IPv4 addresses for IP over InfiniBand, one for each name, such as 10.30.0.[11-17].
    """
    prefix: Annotated[int, whole_number(8, 30)] = 24
    """The prefix length of the network for IP over InfiniBand. The default is 24."""
    interface: Label = "ib0"
    """The interface that gets the address for IP over InfiniBand. The default is ib0, or on a node
    that has no ib0, its first active port.
    """


class NodeGroup(Section):
    """Machines that differ only in name and address."""

    names: Hostlist
    """The nodes' host names as a Slurm hostlist, such as gpu[01-07]. Inside { } or [ ], put it in
    quotes.
    """
    roles: Annotated[Many[NodeRole], Field(min_length=1)] = ["compute"]
    """What these nodes do: any of head, login, compute, gateway, and backup-head for a second
    controller. The default is [compute].
    """
    scheduler: Annotated[str, one_of("scheduler", ("slurm", "kubernetes"))] = "slurm"
    """The scheduler that gets these compute nodes, with all their GPUs: `slurm` or `kubernetes`.
    The default is `slurm`.
    """
    address: Hostlist | None = None
    """The nodes' IPv4 addresses, one for each name, such as 10.20.0.[11-17]. Leave it out where DNS
    knows the names.
    """
    storage_address: Hostlist | None = None
    """The nodes' IPv4 addresses on a separate storage network, one for each name. NFS between the
    cluster's nodes then uses that network.
    """
    os: SystemName | None = None
    """The operating system on these nodes. The default is the cluster's `os`."""
    slurm_version: Release | None = None
    """The Slurm release on these nodes, such as 24.11. The default is `slurm.version`, or else the
    release that their operating system ships.
    """
    cpus: CpuLayout = Cpus()
    """Each node's CPUs: {sockets, cores_per_socket, threads_per_core}, or just the number of cores
    on one socket. The default is 1, with a warning on compute nodes.
    """
    memory: Size = 1024
    """Each node's installed memory, such as 512 GiB. Slurm is told a little less. The default is 1
    GiB, with a warning on compute nodes.
    """
    reserved_memory: Size | None = None
    """How much of each node's memory jobs cannot have, because it is held back for the operating
    system. The default is 1/32 of it, from 256 MiB to 16 GiB.
    """
    gpus: GpuSets = []
    """Each node's GPUs, such as {model: a100-sxm4-80gb, count: 8}. For several models, write a list
    in the order of their device numbers.
    """
    gpu_layout: GpuLayout = GpuLayout()
    """Which socket and links each GPU has, as `rackwright discover` prints it. Without it, Slurm
    takes any CPUs and any GPUs.
    """
    scratch_disks: Many[Disk] = []
    """The disks that hold each node's scratch, such as [/dev/nvme1n1]. They are formatted if they
    are blank, and mounted at `scratch.path`. Several are striped.
    """
    features: Many[Label] = []
    """More Slurm features for these nodes, which jobs ask for with --constraint."""
    infiniband: Infiniband | None = None
    """These nodes' InfiniBand. Write {} to install RDMA, and add `address` for IP over InfiniBand.
    """
    bmc: Bmc | None = None
    """These nodes' BMCs, for `power`, `console` and the cluster's own repairs."""
    switch: Label | None = None
    """A name for the leaf switch that these nodes are connected to. Slurm keeps a job on one switch
    where it can.
    """
    settings: dict[Label, Line] = {}
    """Raw settings for these nodes' NodeName line in slurm.conf, such as {Weight: 50}."""
    gres_conf: Many[Line] = []
    """The lines of these nodes' gres.conf. By default rackwright writes them from `gpus`."""
    packages: Many[PackageName] = []
    """The packages that these nodes get besides `packages.install`, such as [nvtop]."""
    sysctl: dict[SysctlName, SysctlValue] = {}
    """The kernel's settings that these nodes get besides the top-level `sysctl`, over which they
    win.
    """

    @property
    def runs_pods(self) -> bool:
        return "compute" in self.roles and self.scheduler == "kubernetes"

    @property
    def ipoib_address(self) -> str | None:
        return self.infiniband.address if self.infiniband else None


class Partition(Section):
    """One of Slurm's partitions."""

    nodes: Hostlist | None = None
    """The partition's nodes as a hostlist, such as gpu[01-07]. The default is all of Slurm's
    compute nodes.
    """
    default: Flag = False
    """Whether jobs that name no partition go to this one. If no partition says so, they go to the
    first.
    """
    groups: Many[AccountName] = []
    """The only groups that may submit here, such as [cs5xx]. By default everybody may."""
    default_time: Duration | None = None
    """The time limit of a job that does not ask for one, such as 4h. The default is `max_time`."""
    max_time: Duration = UNLIMITED
    """The longest time limit that a job may ask for, such as 72h or 3-00:00:00. The default is
    unlimited.
    """
    cpus_per_gpu: Count | None = None
    """How many CPUs a job gets for each GPU if it does not ask for a number. The default is an even
    share of the smallest node that could run it.
    """
    memory_per_gpu: Size | None = None
    """How much memory a job gets for each GPU if it does not ask for an amount, such as 64 GiB. The
    default is an even share of the smallest node that could run it.
    """
    settings: dict[Label, Line] = {}
    """Raw settings for this partition's PartitionName line in slurm.conf, such as {AllowQos:
    normal}.
    """
