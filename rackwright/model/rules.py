"""Mistakes in nodes and partitions that no single value shows."""

import ipaddress
import itertools
import re
from collections.abc import Callable, Iterator

from rackwright.common import hostlist
from rackwright.common.errors import KeyPath, Problem, closest, quoted, suggest
from rackwright.model import common_folders, overlaps
from rackwright.model.cluster import Cluster, Node
from rackwright.model.drivers import ARCHITECTURES
from rackwright.model.nodes import NODE_ROLES, NodeGroup, Partition
from rackwright.model.units import slurm_time

_NODE_NAME = re.compile(r"[A-Za-z](?:[A-Za-z0-9_-]{0,61}[A-Za-z0-9])?")
_RESERVED_NAMES = ("default", "all", "localhost")
NODE_NAME_RULE = (
    "use the short host name: letters, digits, - and _, starting with a letter, "
    f"and none of {', '.join(_RESERVED_NAMES)}"
)


def is_node_name(name: str) -> bool:
    return bool(_NODE_NAME.fullmatch(name)) and name.lower() not in _RESERVED_NAMES


def validate(cluster: Cluster) -> Iterator[Problem]:
    yield from _names_and_addresses(cluster)
    yield from _loopback(cluster)
    yield from _one_head(cluster)
    yield from common_folders.validate(cluster)
    yield from overlaps.validate(cluster)
    for node in cluster.group_leaders:
        yield from _hardware(node)
        yield from _architectures(node)
    for name, partition in cluster.inventory.partitions.items():
        yield from _partition(cluster, name, partition)
    defaults = [name for name, partition in cluster.partitions.items() if partition.default]
    for name in defaults[1:]:
        yield Problem(
            ("partitions", name, "default"),
            f"{defaults[0]} is already the default partition",
            "keep `default: true` on one of them",
        )


def brief(names: list[str]) -> str:
    """A hostlist of these names for a message, cut short if it is long."""
    text = hostlist.compress(names)
    return text if len(text) <= 100 else f"{text[:80]}... ({len(names)} in all)"


def chosen_nodes(cluster: Cluster, place: KeyPath, nodes: str | None) -> Iterator[Problem]:
    """Checks a `nodes:` value that is a hostlist or a node role."""
    words = hostlist.expand(nodes) if nodes else []
    if unknown := [
        word for word in words if word not in cluster.by_name and word not in NODE_ROLES
    ]:
        fix = suggest(unknown[0], [*NODE_ROLES, *list(cluster.by_name)[:1000]])
        cause = f"there is no node or node role {brief(unknown)}"
        yield Problem(place, cause, fix, needs_all_nodes=True)
    elif not cluster.chosen(nodes):
        cause = f"no node has the role {nodes}"
        yield Problem(place, cause, "name other nodes, or delete the entry", needs_all_nodes=True)


def second_addresses(
    cluster: Cluster, key: KeyPath, listed_by: Callable[[NodeGroup], str | None]
) -> Iterator[Problem]:
    """Checks the nodes' addresses on another network, such as the one for storage.

    ``key`` is where a node group lists them, and ``listed_by`` reads that list.
    """
    taken = {node.address for node in cluster.nodes}
    for node in cluster.group_leaders:
        if not (listed := listed_by(node.group)):
            continue
        place = ("nodes", node.group_index, *key)
        if hostlist.count(listed) != hostlist.count(node.group.names):
            yield Problem(place, "the addresses do not pair up with the names", "give one for each")
            continue
        for address in hostlist.expand(listed):
            if not _is_usable_address(address) or address in taken:
                yield Problem(place, f"{address} is not a free IPv4 address", "choose another")
                break
            taken.add(address)


def _names_and_addresses(cluster: Cluster) -> Iterator[Problem]:
    """Checks that no name or address is used twice, and that each is well formed."""
    names_seen: set[str] = set()
    owners: dict[str, str] = {}
    for index, grouped in itertools.groupby(cluster.nodes, key=lambda node: node.group_index):
        nodes = list(grouped)
        repeats, clashes = [], []
        for node in nodes:
            if node.host_name.lower() in names_seen:
                repeats.append(node.host_name)
            names_seen.add(node.host_name.lower())
            if node.address in owners:
                clashes.append(f"{node.address} ({owners[node.address]} and {node.name})")
            elif node.address:
                owners[node.address] = node.name
        if repeats:
            yield Problem(
                ("nodes", index, "names"),
                f"host {brief(repeats)} is listed more than once",
                "list each machine once; one machine may hold several roles",
            )
        if clashes:
            more = f" and {len(clashes) - 3} more" if len(clashes) > 3 else ""
            yield Problem(
                ("nodes", index, "address"),
                f"address used more than once: {', '.join(clashes[:3])}{more}",
                "give each node an address of its own",
            )
        yield from _spelling(index, nodes)


def _spelling(index: int, nodes: list[Node]) -> Iterator[Problem]:
    """Checks that one group's names and addresses are well formed, and that they pair up."""
    for node in nodes:
        if not is_node_name(node.name):
            yield Problem(
                ("nodes", index, "names"),
                f"{quoted(node.name)} cannot be a node's name",
                NODE_NAME_RULE,
            )
            break
    addresses = nodes[0].group.address
    if addresses and nodes[0].address is None:
        yield Problem(
            ("nodes", index, "address"),
            f"{len(nodes)} names but {hostlist.count(addresses)} addresses",
            "give one address for each name, such as 10.20.0.[11-17] for gpu[01-07]",
        )
    for node in nodes:
        if node.address and not _is_usable_address(node.address):
            yield Problem(
                ("nodes", index, "address"),
                f"{quoted(node.address)} is not a host's IPv4 address",
                "write four numbers up to 255 with no leading zeros, or leave it to DNS",
            )
            break


def _loopback(cluster: Cluster) -> Iterator[Problem]:
    """Refuses a loopback address, unless every node has one and so all are one machine."""
    local = [node for node in cluster.group_leaders if (node.address or "").startswith("127.")]
    if local and len(local) < len(cluster.group_leaders):
        cause = f"the other nodes cannot reach {local[0].name} at {local[0].address}"
        place = ("nodes", local[0].group_index, "address")
        yield Problem(place, cause, "give its address on the cluster's network")


def _is_usable_address(text: str) -> bool:
    try:
        address = ipaddress.IPv4Address(text)
    except ValueError:
        return False
    return not (address.is_unspecified or address.is_multicast or address.packed[0] == 255)


def _one_head(cluster: Cluster) -> Iterator[Problem]:
    heads = [node for node in cluster.nodes if node.has_role("head")]
    if not heads:
        yield Problem(
            ("nodes",),
            "no node has the role head",
            "add head to the roles of the machine that is to run the Slurm controller",
            needs_all_nodes=True,
        )
    elif len(heads) > 1:
        yield Problem(
            ("nodes", heads[1].group_index, "roles"),
            f"there is more than one head: {brief([node.name for node in heads])}",
            "keep the role head on one machine",
        )


def _hardware(node: Node) -> Iterator[Problem]:
    place: KeyPath = ("nodes", node.group_index)
    if not node.has_role("compute"):
        if node.group.scheduler != "slurm":
            cause = f"{node.name} is not a compute node, so it runs no pods"
            fix = "delete scheduler:; the head runs the control plane in any case"
            yield Problem((*place, "scheduler"), cause, fix)
        if node.group.gpus:
            yield Problem(
                (*place, "gpus"),
                f"{node.name} is not a compute node, so Slurm will not offer its GPUs",
                "add compute to its roles, or delete gpus:",
                warning=True,
            )
        return
    scheduler = node.group.scheduler.title()
    for key, assumed in (("cpus", "1 CPU"), ("memory", "1 GiB")):
        if key not in node.group.model_fields_set:
            yield Problem(
                place,
                f"{key} is not given, so {scheduler} will use only {assumed} of {node.name}",
                f"add {key}: as `lscpu` and `lsmem` show it",
                warning=True,
            )
    # If `memory` was refused, it has fallen back to the default. needs_all_nodes keeps that from
    # being reported as a second mistake.
    if node.job_memory < (1 if node.as_written else 128):
        yield Problem(
            (*place, "reserved_memory" if node.group.reserved_memory else "memory"),
            f"no memory is left for jobs on {node.name} after the operating system's share",
            "give at least 1 GiB of memory, and keep reserved_memory well below it",
            needs_all_nodes=True,
        )


def _architectures(node: Node) -> Iterator[Problem]:
    """Checks for a misspelt GPU architecture. A name unlike any known one passes as new."""
    for gpus in node.group.gpus:
        written = gpus.architecture
        if written not in ARCHITECTURES and (meant := closest(written, ARCHITECTURES)):
            yield Problem(
                ("nodes", node.group_index, "gpus"),
                f"{quoted(written)} is not a known architecture, so no driver is checked for it",
                f"did you mean '{meant}'?",
                warning=written.lower() == meant,
            )


def _partition(cluster: Cluster, name: str, partition: Partition) -> Iterator[Problem]:
    place: KeyPath = ("partitions", name)
    if name.lower() == "default":
        yield Problem(place, "Slurm reserves the partition name DEFAULT", "call it main")
    if partition.default_time and partition.default_time > partition.max_time:
        yield Problem(
            (*place, "default_time"),
            f"default_time {slurm_time(partition.default_time)} is above "
            f"max_time {slurm_time(partition.max_time)}",
            "lower default_time or raise max_time",
        )
    named = hostlist.expand(partition.nodes) if partition.nodes else []
    if unknown := [host for host in named if host not in cluster.by_name]:
        computes = [node.name for node in cluster.compute_nodes[:1000]]
        yield Problem(
            (*place, "nodes"),
            f"partition {name} names unknown nodes: {brief(unknown)}",
            f"add them under nodes:, or correct the name ({suggest(unknown[0], computes)})",
            needs_all_nodes=True,
        )
    members = cluster.members(partition)
    if not_compute := [node.name for node in members if not node.has_role("compute")]:
        yield Problem(
            (*place, "nodes"),
            f"{brief(not_compute)} in partition {name} is not a compute node",
            "add compute to its roles, or take it out of the partition",
            needs_all_nodes=True,
        )
    elif taken := [node.name for node in members if node.runs_pods]:
        yield Problem(
            (*place, "nodes"),
            f"{brief(taken)} in partition {name} belongs to Kubernetes",
            "take it out of the partition: no GPU can have two schedulers",
            needs_all_nodes=True,
        )
    if not members and not named:
        fix = "add a compute node" if cluster.has_slurm else "delete it: partitions are Slurm's"
        yield Problem(place, f"partition {name} has no nodes", fix, needs_all_nodes=True)
    for node in {node.group_index: node for node in members if node.gpus}.values():
        for key, share, available in (
            ("cpus_per_gpu", partition.cpus_per_gpu, node.cpu_count),
            ("memory_per_gpu", partition.memory_per_gpu, node.job_memory),
        ):
            if share and share * node.offered_gpus > available:
                yield Problem(
                    (*place, key),
                    f"with this {key}, default jobs cannot fill the GPUs of {node.name}",
                    "lower it, or delete it to get an even share",
                    warning=True,
                )
