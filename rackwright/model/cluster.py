"""The inventory with hostlists expanded and defaults resolved: what roles read."""

from __future__ import annotations

import functools
import inspect
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from pydantic import BaseModel

from rackwright.common import hostlist, paths
from rackwright.common.errors import RackwrightError
from rackwright.model import shares
from rackwright.model.gpus import UNKNOWN, GpuSet
from rackwright.model.inventory import Inventory
from rackwright.model.mounts import HOME, Mount
from rackwright.model.nodes import NodeGroup, Partition, host_name_for, raw_value
from rackwright.model.people import Person, default_gid
from rackwright.model.policy import Policy
from rackwright.model.systems import SYSTEMS, System
from rackwright.model.uids import UidRecord
from rackwright.model.units import GIB

if TYPE_CHECKING:
    from rackwright.blueprints.role import Role
    from rackwright.rolekit.contributions import NodeContribution

# The encrypted secrets lie beside the inventory, under this name.
SECRETS_FILE = "secrets.json"

T = TypeVar("T")
N = TypeVar("N", bound="NodeContribution")
S = TypeVar("S", bound=BaseModel)


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    """One machine. ``group`` is its entry under `nodes:`, at the position ``group_index``."""

    name: str
    address: str | None
    system: System
    slurm_release: str
    group: NodeGroup
    group_index: int
    storage_address: str | None = None
    ipoib_address: str | None = None
    # The inventory's slurm.as_written: Slurm is told the node's figures with no margins.
    as_written: bool = False
    # Whether the node has Slurm's commands and the munge key.
    has_slurm: bool = True
    bmc_address: str | None = None

    @property
    def host_name(self) -> str:
        """What the machine calls itself. It differs from ``name`` only if that has a _."""
        return host_name_for(self.name)

    def has_role(self, role: str) -> bool:
        return role in self.group.roles

    @property
    def runs_pods(self) -> bool:
        """Whether this is a compute node that belongs to Kubernetes."""
        return self.group.runs_pods

    @property
    def runs_slurm_jobs(self) -> bool:
        return self.has_role("compute") and not self.runs_pods

    @property
    def is_only_gateway(self) -> bool:
        """Whether the node is a gateway and nothing else.

        Such a node faces the outside, so it gets neither the munge key nor any storage.
        """
        return set(self.group.roles) == {"gateway"}

    @property
    def gpus(self) -> list[GpuSet]:
        """The GPUs that jobs can get here: none of the retired, and none unless it is compute."""
        if not self.has_role("compute"):
            return []
        if not self.retired_gpus:
            return self.group.gpus
        working = []
        for gpus in self.group.gpus:
            count = gpus.count - len(gpus.retired.get(self.name, ()))
            if count > 0:
                working.append(gpus.model_copy(update={"count": count}))
        return working

    @property
    def retired_gpus(self) -> list[str]:
        """The PCI addresses of this node's retired GPUs."""
        return [bus for gpus in self.group.gpus for bus in gpus.retired.get(self.name, ())]

    @property
    def gpu_count(self) -> int:
        """How many cards jobs can get here, however they are divided."""
        return sum(gpus.count for gpus in self.gpus)

    @property
    def gpu_counts(self) -> dict[str, int]:
        """How many GPUs Slurm offers here, by GRES type. A MIG slice counts as one."""
        offered = [] if self.runs_pods else self.gpus
        return Counter(kind for gpus in offered for kind in gpus.gres_types * gpus.count)

    @property
    def offered_gpus(self) -> int:
        """How many GPUs Slurm offers here in all. A MIG slice counts as one."""
        return sum(self.gpu_counts.values())

    @property
    def shard_count(self) -> int:
        return sum((gpus.shards or 0) * gpus.count for gpus in self.gpus)

    @property
    def features(self) -> list[str]:
        """The names for --constraint: each card's type, model and architecture, then features:."""
        cards = [name for gpus in self.gpus for name in (gpus.type, gpus.model, gpus.architecture)]
        derived = [name for name in cards if name not in ("", UNKNOWN) and not self.as_written]
        return list(dict.fromkeys(derived + self.group.features))

    @property
    def cpu_count(self) -> int:
        """Slurm's CPUTot: the threads, unless a raw CPUs counts cores or sockets."""
        counts = {str(count): count for count in self.group.cpus.slurm_counts}
        return counts.get(raw_value(self.group.settings, "CPUs") or "", self.group.cpus.total)

    @property
    def real_memory(self) -> int:
        """Slurm's RealMemory, in MiB."""
        return self.group.memory if self.as_written else safe_share(self.group.memory)

    @property
    def has_known_memory(self) -> bool:
        """False for an imported node without RealMemory, which Slurm takes to have 1 MiB."""
        return self.real_memory > 1

    @property
    def reserved_memory(self) -> int:
        """The MiB that are held back for the operating system: Slurm's MemSpecLimit."""
        if self.as_written:
            return self.group.reserved_memory or 0
        return self.group.reserved_memory or min(max(self.group.memory // 32, 256), 16 * GIB)

    @property
    def job_memory(self) -> int:
        """The MiB that are left for jobs."""
        return self.real_memory - self.reserved_memory


class Cluster:
    """A checked inventory, with its nodes spelled out and its roles loaded."""

    def __init__(self, inventory: Inventory, file: Path, roles: tuple[Role, ...]) -> None:
        self.inventory = _with_closed_partitions(inventory)
        self.file = file
        self.roles = roles
        self.name = inventory.name
        self._has_slurm = _has_slurm(inventory)
        self.nodes = tuple(_expand_nodes(inventory, self._has_slurm))
        self.by_name = {node.name: node for node in self.nodes}
        # The compute nodes of Slurm, and those of Kubernetes.
        self.compute_nodes = tuple(node for node in self.nodes if node.runs_slurm_jobs)
        self.pod_nodes = tuple(node for node in self.nodes if node.runs_pods)
        # What uids.json holds, and what a deploy makes of it. Both are empty if it is not in use.
        self.stored_uids = self.uids = UidRecord()
        # The people whose uid is neither in the inventory nor in that file yet.
        self.newcomers: list[str] = []
        # The results that `per_cluster` caches.
        self.memo: dict[object, Any] = {}

    @functools.cached_property
    def head(self) -> Node:
        # Without a head the inventory is refused; the fallback lets the other rules run first.
        return next((node for node in self.nodes if node.has_role("head")), self.nodes[0])

    @property
    def has_slurm(self) -> bool:
        """Whether the cluster runs Slurm. It does unless all compute nodes are Kubernetes's."""
        return self._has_slurm

    @property
    def schedulers(self) -> list[str]:
        names = []
        if self.has_slurm:
            names.append("slurm")
        if self.pod_nodes:
            names.append("kubernetes")
        return names

    def require_slurm(self, command: str) -> None:
        """Refuses a command that is only for Slurm on a cluster without it."""
        if not self.has_slurm:
            cause = f"`rackwright {command}` is for Slurm, and {self.name} has only Kubernetes"
            raise RackwrightError(cause, "see docs/kubernetes.md for what holds there")

    @functools.cached_property
    def controllers(self) -> list[Node]:
        """The head, then the node that takes over from it."""
        backups = (node for node in self.nodes if node.has_role("backup-head"))
        return [self.head, *(node for node in backups if node is not self.head)]

    @functools.cached_property
    def nodes_with_a_bmc(self) -> list[Node]:
        return [node for node in self.nodes if node.group.bmc]

    @functools.cached_property
    def out_of_service(self) -> dict[str, str]:
        """The reason why each node under `out_of_service:` is so, by the node's name."""
        listed = self.inventory.out_of_service.items()
        return {name: reason for names, reason in listed for name in hostlist.expand(names)}

    @functools.cached_property
    def group_leaders(self) -> list[Node]:
        """One node to stand for each group: its first without retired GPUs, or else its first."""
        leaders: dict[int, Node] = {}
        for node in self.nodes:
            leader = leaders.setdefault(node.group_index, node)
            if leader.retired_gpus and not node.retired_gpus:
                leaders[node.group_index] = node
        return list(leaders.values())

    @functools.cached_property
    def partitions(self) -> dict[str, Partition]:
        """All partitions by name: the open ones, then those that rackwright adds."""
        policy = self.section(Policy)
        owned = {}
        for name, group in policy.owned_partitions.items():
            if parent := self.partition_around(policy.owners[group]):
                changes = {"nodes": policy.owners[group], "default": False}
                owned[name] = self.open_partitions[parent].model_copy(update=changes)
        for_cpu_jobs = {name: added.partition for name, added in self.cpu_partitions.items()}
        return self.open_partitions | owned | for_cpu_jobs

    @functools.cached_property
    def cpu_partitions(self) -> dict[str, shares.CpuPartition]:
        """The partitions that slurm.protect_gpus adds for jobs without a GPU."""
        return dict(shares.cpu_partitions(self))

    @functools.cached_property
    def open_partitions(self) -> dict[str, Partition]:
        """The partitions that no group owns: those of the inventory, or else `main`."""
        if self.inventory.partitions:
            return self.inventory.partitions
        return {"main": Partition(default=True)} if self.compute_nodes else {}

    @property
    def default_partition(self) -> str | None:
        listed = self.open_partitions
        first = None if self.inventory.slurm.as_written else next(iter(listed), None)
        return next((name for name in listed if listed[name].default), first)

    def partitions_for(self, account: str) -> list[str]:
        """The open partitions that a group may use. Jobs that name none go to the first."""
        listed = self.open_partitions
        usual = sorted(listed, key=lambda name: name != self.default_partition)
        return [
            name
            for name in self.section(Policy).limits_of(account).partitions or usual
            if name in listed and account in (listed[name].groups or [account])
        ]

    @functools.cached_property
    def preemptable_nodes(self) -> dict[str, str]:
        """The nodes from which owners may preempt others, each with the group that owns it."""
        policy = self.section(Policy)
        owners = policy.owners.items() if policy.owners_preempt else ()
        return {name: group for group, nodes in owners for name in hostlist.expand(nodes)}

    def partitions_around(self, nodes: str) -> list[str]:
        """The open partitions that hold all of these nodes. The default one comes first."""
        wanted, listed = set(hostlist.expand(nodes)), self.open_partitions
        return [
            name
            for name in sorted(listed, key=lambda name: name != self.default_partition)
            if wanted <= {node.name for node in self.members(listed[name])}
        ]

    def partition_around(self, nodes: str) -> str | None:
        return next(iter(self.partitions_around(nodes)), None)

    @functools.cached_property
    def scheduled_nodes(self) -> set[Node]:
        """The nodes that can get work: those in a partition, and those that run pods."""
        members = (node for listed in self.partitions.values() for node in self.members(listed))
        return {*members, *self.pod_nodes}

    def members(self, partition: Partition) -> list[Node]:
        """The nodes of a partition."""
        if partition.nodes is None:
            return list(self.compute_nodes)
        names = dict.fromkeys(hostlist.expand(partition.nodes))
        return [self.by_name[name] for name in names if name in self.by_name]

    @functools.cached_property
    def mounts(self) -> dict[str, Mount]:
        """Shared file systems by mount point."""
        mounts = dict(self.inventory.mounts)
        if HOME not in mounts and len(self.nodes) > 1:
            mounts[HOME] = Mount.model_construct(type="nfs", server=self.head.name)
        return {path: mount for path, mount in sorted(mounts.items()) if mount.type != "local"}

    def server_of(self, mount: Mount) -> Node | None:
        """The node that exports a mount, unless it comes from outside."""
        return self.by_name.get(mount.server) or self._by_address.get(mount.server)

    @functools.cached_property
    def file_servers(self) -> set[Node]:
        return {node for node in map(self.server_of, self.mounts.values()) if node}

    def only_runs_jobs(self, node: Node) -> bool:
        """Whether the node serves nothing, so that nobody notices its reboot once it is drained."""
        return set(node.group.roles) == {"compute"} and node not in self.file_servers

    def mounts_on(self, node: Node) -> dict[str, Mount]:
        """What a node has to mount: all but the folders that it exports under the same path."""
        return {
            path: mount
            for path, mount in self.mounts.items()
            if self.server_of(mount) is not node or (mount.export or path) != path
            if not node.is_only_gateway and node in self.chosen(mount.nodes)
        }

    def own_mounts_on(self, node: Node) -> list[str]:
        """The node's mount points, but for those that the site mounts by itself."""
        return [path for path, mount in self.mounts_on(node).items() if mount.type != "external"]

    def mount_point_of(self, path: str) -> str | None:
        holders = [point for point in self.mounts if f"{path}/".startswith(f"{point}/")]
        return max(holders, key=len, default=None)

    def has_path(self, node: Node, path: str) -> bool:
        """False if the path lies on a mount whose `nodes:` leave this node out."""
        if (point := self.mount_point_of(path)) is None:
            return True
        mount = self.mounts[point]
        is_its_own = self.server_of(mount) is node and (mount.export or point) == point
        return is_its_own or node in self.chosen(mount.nodes)

    def chosen(self, nodes: str | None) -> frozenset[Node]:
        """The nodes that a `nodes:` value names, by their names or roles. None stands for all."""
        key = ("chosen nodes", nodes)
        if key not in self.memo:
            words = set(hostlist.expand(nodes)) if nodes else set()
            self.memo[key] = frozenset(
                node
                for node in self.nodes
                if nodes is None or not words.isdisjoint((node.name, *node.group.roles))
            )
        return cast(frozenset[Node], self.memo[key])

    @functools.cached_property
    def people(self) -> dict[str, Person]:
        """The admins and the users, by login name."""
        return {**self.inventory.admins, **self.inventory.users}

    @functools.cached_property
    def gids(self) -> dict[str, int]:
        """The gid of each shared group, whether under `groups:` or only named by a member."""
        named = {group for person in self.people.values() for group in person.groups}
        gids = {group: default_gid(group) for group in sorted(named)}
        listed = self.inventory.groups.items()
        return gids | {name: group.gid or default_gid(name) for name, group in listed}

    def section(self, kind: type[S]) -> S:
        """The inventory's section of this class, or one with the defaults if it has none."""
        key = ("section", kind)
        if key not in self.memo:
            self.memo[key] = self._find_section(kind)
        return cast(S, self.memo[key])

    def _find_section(self, kind: type[S]) -> S:
        for _, value in self.inventory:
            if isinstance(value, kind):
                return value
        # `verify` imports a site's role a second time, along with its checks.
        for _, value in self.inventory:
            if _is_the_same_class(type(value), kind):
                return cast(S, value)
        # The role is gone, or a site's role has taken the section's name.
        return kind()

    def contributions(self, kind: type[T]) -> list[tuple[str, T]]:
        """Every contribution of one type, each with the name of the role that made it."""
        return [(role.name, item) for role, item in self._contributions if isinstance(item, kind)]

    def contributions_on(self, node: Node, kind: type[N]) -> list[tuple[str, N]]:
        """The contributions of one type that hold on this node, each with its role's name."""
        return [
            (role.name, item)
            for role, item in self._contributions
            if isinstance(item, kind) and role.brings(item, self, node)
        ]

    def nodes_with(self, contribution: NodeContribution) -> list[Node]:
        """The nodes on which a contribution holds."""
        role = next(role for role, item in self._contributions if item is contribution)
        return [node for node in self.nodes if role.brings(contribution, self, node)]

    def local_path(self, path: str) -> Path:
        """A path from the inventory: relative ones start at the inventory's folder."""
        return paths.beside(self.file, path)

    def select(self, limit: str | None) -> tuple[Node, ...]:
        """The nodes in a hostlist such as --limit takes, or with None, all of them."""
        if limit is None:
            return self.nodes
        names = set(hostlist.expand(limit))
        if unknown := sorted(names - self.by_name.keys()):
            raise RackwrightError(
                f"{self.file} has no node {hostlist.compress(unknown)}",
                f"choose from {hostlist.compress(self.by_name)}",
            )
        return tuple(node for node in self.nodes if node.name in names)

    @functools.cached_property
    def _by_address(self) -> dict[str, Node]:
        return {node.address: node for node in self.nodes if node.address}

    @functools.cached_property
    def _contributions(self) -> list[tuple[Role, object]]:
        return [(role, item) for role in self.roles for item in role.contribute(self)]


def _is_the_same_class(one: type, other: type) -> bool:
    """Whether they come from one definition, though its file was imported twice."""
    if one.__qualname__ != other.__qualname__:
        return False
    return Path(inspect.getfile(one)).samefile(inspect.getfile(other))


def safe_share(nominal: int) -> int:
    """The MiB that a node is sure to have left once the firmware and kernel have taken theirs."""
    return nominal * 96 // 100 - 256


def per_cluster(compute: Callable[[Cluster], T]) -> Callable[[Cluster], T]:
    """Caches a function of the cluster, so that it runs once and not once for each node."""

    @functools.wraps(compute)
    def cached(cluster: Cluster) -> T:
        if compute not in cluster.memo:
            cluster.memo[compute] = compute(cluster)
        result: T = cluster.memo[compute]
        return result

    return cached


def _with_closed_partitions(inventory: Inventory) -> Inventory:
    """Slurm closes a partition by account, so the groups that one names become the policy's."""
    groups = [group for partition in inventory.partitions.values() for group in partition.groups]
    if not groups or not isinstance(policy := getattr(inventory, "policy", None), Policy):
        return inventory
    return inventory.model_copy(update={"policy": policy.with_accounts(groups)})


def _has_slurm(inventory: Inventory) -> bool:
    compute = [group for group in inventory.nodes if "compute" in group.roles]
    return not compute or any(not group.runs_pods for group in compute)


def _expand_nodes(inventory: Inventory, cluster_has_slurm: bool) -> Iterator[Node]:
    systems = dict(SYSTEMS)
    for name, stock in SYSTEMS.items():
        if own := inventory.slurm.packages_for(name):
            systems[name] = own.applied_to(stock)
    for index, group in enumerate(inventory.nodes):
        only_runs_pods = group.runs_pods and set(group.roles) == {"compute"}
        is_only_gateway = set(group.roles) == {"gateway"}
        has_slurm = cluster_has_slurm and not only_runs_pods and not is_only_gateway
        system = systems[group.os or inventory.os]
        release = group.slurm_version or inventory.slurm.version or system.slurm
        names = hostlist.expand(group.names)
        networks = (
            group.address,
            group.storage_address,
            group.ipoib_address,
            group.bmc.address if group.bmc else None,
        )
        columns = [_paired(addresses, len(names)) for addresses in networks]
        for name, address, storage, ipoib, bmc in zip(names, *columns, strict=True):
            yield Node(
                name=name,
                address=address,
                system=system,
                slurm_release=release,
                group=group,
                group_index=index,
                storage_address=storage,
                ipoib_address=ipoib,
                as_written=inventory.slurm.as_written,
                has_slurm=has_slurm,
                bmc_address=bmc,
            )


def _paired(addresses: str | None, count: int) -> Sequence[str | None]:
    """One address for each of ``count`` nodes, or all None if the numbers do not match."""
    if addresses and hostlist.count(addresses) == count:
        return hostlist.expand(addresses)
    return [None] * count
