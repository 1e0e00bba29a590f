"""Derives the inventory that the lab rehearses: the same site, small, with nothing real in it."""

from dataclasses import dataclass, field, replace
from typing import Any

from rackwright.common import hostlist
from rackwright.common.errors import RackwrightError
from rackwright.inventory.document import plain
from rackwright.inventory.load import Loaded
from rackwright.lab import kubernetes, machines, offline, raw_settings, sharing, storage
from rackwright.lab.downloads import Download
from rackwright.lab.places import HOST_ADDRESS, STORAGE_SUBNET, SUBNET, bmc_address
from rackwright.model import Cluster, Node
from rackwright.model.containers import Registry
from rackwright.model.gpus import GpuSet
from rackwright.model.kubernetes import is_member
from rackwright.model.systems import SYSTEMS
from rackwright.model.uids import UidRecord

MAX_GUESTS = 16
CPUS = 2
MAX_GPUS = 2
BOOTABLE = ("debian-12", "debian-13")


@dataclass(frozen=True)
class Guest:
    """One virtual machine, which stands for the node of the same name."""

    name: str
    address: str
    system: str
    cpus: int
    memory: int  # MiB
    gpus: list[str]  # models, by device number
    storage_address: str | None = None
    scratch_disks: int = 0
    xfs_folders: list[str] = field(default_factory=list)
    has_kubelet: bool = False
    is_head: bool = False
    # Such a guest has two sockets, each a NUMA node with two cores of two threads.
    has_two_sockets: bool = False
    # The protocol of its simulated BMC, if it has one.
    bmc: str | None = None


@dataclass(frozen=True)
class Rehearsal:
    """A scaled-down inventory, and the guests that it needs."""

    inventory: dict[str, Any]
    guests: list[Guest]
    # Where the lab differs from the site in more than size.
    stand_ins: list[str]
    # The site's uids, with which the lab's own uids.json starts.
    uids: UidRecord
    downloads: list[Download]


def scale_down(loaded: Loaded, per_group: int | None = None, any_system: bool = False) -> Rehearsal:
    """Shrinks an inventory to what a lab can run, with ``per_group`` guests for each group.

    With ``any_system``, each guest keeps its node's operating system. That is for Vagrant, which
    has a box for each.
    """
    cluster, inventory = loaded.cluster, plain(loaded.document)
    nodes = _chosen_nodes(cluster, per_group)
    # One system for all: the releases that Debian 12 and 13 ship cannot talk to each other.
    system = cluster.head.system.name if cluster.head.system.name in BOOTABLE else BOOTABLE[-1]
    guests = [
        _guest(cluster, node, f"{SUBNET}.{number}", node.system.name if any_system else system)
        for number, node in enumerate(nodes, start=1)
    ]
    if not any_system:
        guests = [_with_storage(cluster, *pair) for pair in zip(nodes, guests, strict=True)]
        guests = [_with_sockets(*pair) for pair in zip(nodes, guests, strict=True)]
        guests = [_with_bmc(*pair) for pair in zip(nodes, guests, strict=True)]
    replaced = sorted({node.system.name for node in nodes} - {guest.system for guest in guests})
    stand_ins = [f"{system} stands in for {name}" for name in replaced]

    inventory["nodes"] = [_group(node, guest) for node, guest in zip(nodes, guests, strict=True)]
    for name, partition in cluster.inventory.partitions.items():
        written = inventory["partitions"][name]
        members = [node.name for node in cluster.members(partition) if node in nodes]
        written["nodes"] = hostlist.compress(members)
        written.pop("cpus_per_gpu", None)
        written.pop("memory_per_gpu", None)
    stand_ins += sharing.scale(cluster, inventory, {node.name for node in nodes})
    stand_ins += raw_settings.scale(cluster, inventory)
    absent = {}
    for listed, reason in cluster.inventory.out_of_service.items():
        names = [name for name in hostlist.expand(listed) if cluster.by_name.get(name) in nodes]
        if names:
            absent[hostlist.compress(names)] = reason
    if inventory.pop("out_of_service", None) and absent:
        inventory["out_of_service"] = absent
    stand_ins += machines.scale(cluster, inventory, nodes)
    stand_ins += storage.scale_mounts(cluster, inventory, has_ceph=not any_system)
    if any_system:
        for group, node in zip(inventory["nodes"], nodes, strict=True):
            group["slurm_version"] = node.slurm_release
    else:
        inventory.get("slurm", {}).pop("version", None)
        if inventory.get("slurm", {}).pop("packages", None):
            stand_ins.append("Debian's Slurm stands in for the site's own packages")
        stand_ins += offline.cut_off(cluster, inventory, SYSTEMS[system])
        stand_ins += kubernetes.scale(cluster, inventory)
    stand_ins += offline.keep_to_itself(cluster, inventory)
    offline.anchor_paths(cluster, inventory)
    if any(gpus.mig for node in nodes for gpus in node.gpus):
        stand_ins.append("whole GPUs stand in for MIG slices")
    if any(node.group.infiniband is not None for node in nodes):
        stand_ins.append("InfiniBand is left out")
    if any(node.group.bmc for node in nodes):
        stand_ins.append("the BMCs are left out" if any_system else "the BMCs are simulated")
    inventory["site_roles"] = [str(role.folder) for role in cluster.roles if role.from_site]
    inventory["time"] = {"servers": [] if any_system else [HOST_ADDRESS]}
    inventory["nvidia"] = {"driver": "external"}
    inventory["secrets"] = {"key_file": "secrets.key"}
    inventory["ssh"] = {"config": "ssh_config"}
    # Vagrant's guests reach the internet by themselves.
    downloads = [] if any_system else offline.downloads(cluster, SYSTEMS[system])
    return Rehearsal(inventory, guests, stand_ins, cluster.uids, downloads)


def left_out(loaded: Loaded, per_group: int | None) -> list[str]:
    """Lines that say what a rehearsal has not tested, even if it passed."""
    cluster, rehearsal = loaded.cluster, scale_down(loaded, per_group)
    booted = {guest.name for guest in rehearsal.guests}
    absent = [node.name for node in cluster.nodes if node.name not in booted]
    lines = [f"{hostlist.compress(absent)} did not boot"] if absent else []
    lines.append("small guests stand in for the machines, their disks and their network")
    if any(node.gpus for node in cluster.nodes):
        lines.append("the GPUs are simulated, with no driver and no CUDA")
    return lines + rehearsal.stand_ins


def _chosen_nodes(cluster: Cluster, per_group: int | None) -> list[Node]:
    """The nodes that get a guest: the first of each group, and any that something needs."""
    compute_groups = {node.group_index for node in cluster.nodes if node.has_role("compute")}
    chosen: set[Node] = set()
    for leader in cluster.group_leaders:
        # A cluster with only one group of compute nodes gets two of them.
        count = per_group or (2 if compute_groups == {leader.group_index} else 1)
        chosen.update(cluster.by_name[name] for name in hostlist.expand(leader.group.names)[:count])
    chosen.update(filter(None, map(cluster.server_of, cluster.mounts.values())))
    chosen.update(filter(None, [cluster.by_name.get(cluster.section(Registry).node or "")]))
    for partition in cluster.partitions.values():
        if chosen.isdisjoint(members := cluster.members(partition)):
            chosen.add(members[0])
    for mount in cluster.mounts.values():
        if chosen.isdisjoint(clients := cluster.chosen(mount.nodes)):
            chosen.add(next(node for node in cluster.nodes if node in clients))
    if len(chosen) > MAX_GUESTS:
        raise RackwrightError(
            f"this inventory needs {len(chosen)} guests, and a lab has at most {MAX_GUESTS}",
            "lower --per-group, or name identical machines with one hostlist",
        )
    return [node for node in cluster.nodes if node in chosen]


def _cards(node: Node) -> list[GpuSet]:
    """The GpuSet behind each simulated GPU of a node's guest."""
    each = MAX_GPUS if len(node.gpus) == 1 else 1
    return [gpus for gpus in node.gpus[:8] for _ in range(min(gpus.count, each))]


def _guest(cluster: Cluster, node: Node, address: str, system: str) -> Guest:
    gpus = [card.model for card in _cards(node)]
    is_small = set(node.group.roles) <= {"login", "gateway"}
    cpus = CPUS if node.has_role("compute") else 1
    has_kubelet = is_member(cluster, node)
    is_head = node is cluster.head
    if has_kubelet and is_head:
        memory = 3072
    elif is_small:
        memory = 1024
    else:
        memory = 2048
    return Guest(
        node.name, address, system, cpus, memory, gpus, has_kubelet=has_kubelet, is_head=is_head
    )


def _with_storage(cluster: Cluster, node: Node, guest: Guest) -> Guest:
    return replace(
        guest,
        storage_address=node.storage_address and guest.address.replace(SUBNET, STORAGE_SUBNET),
        scratch_disks=min(2, len(node.group.scratch_disks)),
        xfs_folders=storage.xfs_folders(cluster, node),
    )


def _with_bmc(node: Node, guest: Guest) -> Guest:
    return replace(guest, bmc=node.group.bmc.protocol) if node.group.bmc else guest


def bmc_of(guest: Guest) -> dict[str, Any] | None:
    """The `bmc:` of a guest's entry. The site's own BMCs never enter a rehearsal."""
    if not guest.bmc:
        return None
    address = bmc_address(guest.address)
    return {"address": address, "protocol": guest.bmc, "user": "admin", "cipher_suite": 3}


def _with_sockets(node: Node, guest: Guest) -> Guest:
    """A node whose GPUs hang from several sockets gets a guest whose GPUs do too."""
    is_spread = node.offered_gpus and len(set(node.group.gpu_layout.sockets)) > 1
    return replace(guest, cpus=8, has_two_sockets=True) if is_spread else guest


def _processors(guest: Guest) -> dict[str, Any]:
    if not guest.has_two_sockets:
        return {"cpus": guest.cpus}
    return {
        "cpus": {"sockets": 2, "cores_per_socket": 2, "threads_per_core": 2},
        "gpu_layout": {"sockets": [number % 2 for number in range(len(guest.gpus))]},
    }


def _group(node: Node, guest: Guest) -> dict[str, Any]:
    """A guest's entry under `nodes:`."""
    # Cards of unknown model differ in their type alone.
    kinds = [(card.model, card.type) for card in _cards(node)]
    cards = dict(zip(kinds, _cards(node), strict=True))
    return {
        "names": node.name,
        "roles": list(node.group.roles),
        **({"scheduler": "kubernetes"} if node.runs_pods else {}),
        "address": guest.address,
        "storage_address": guest.storage_address,
        "scratch_disks": [
            f"/dev/disk/by-id/virtio-scratch{n + 1}" for n in range(guest.scratch_disks)
        ],
        "os": guest.system,
        **({"bmc": bmc_of(guest)} if guest.bmc else {}),
        "switch": node.group.switch,
        **_processors(guest),
        "memory": f"{guest.memory}M",
        "features": list(node.group.features),
        "settings": raw_settings.of_node(node, guest.cpus) if node.runs_slurm_jobs else {},
        "gpus": [_card(card, kinds.count(kind)) for kind, card in cards.items()],
    }


def _card(card: GpuSet, count: int) -> dict[str, Any]:
    """An entry under a guest's `gpus:`."""
    facts = card.model_dump(include={"model", "type", "shards"})
    # An unknown model may have neither an architecture nor a memory size. An entry with both
    # would describe a card of its own, and not the catalogue's.
    if card.architecture != (card.card.architecture if card.card else ""):
        facts["architecture"] = card.architecture
    if card.memory:
        facts["memory"] = f"{card.memory}M"
    return facts | {
        "count": count,
        "nvswitch": False,
        "power_limit": card.power_limit and f"{card.power_limit} W",
        "max_clock": card.max_clock and f"{card.max_clock} MHz",
    }
