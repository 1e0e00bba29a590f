"""Finds mistakes in the inventory's mounts: and in the storage network."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from rackwright.common.errors import BadValueError, Problem, suggest
from rackwright.model import Cluster, Node, system_paths
from rackwright.model.backup import Backup
from rackwright.model.containers import Registry, serves_users
from rackwright.model.mounts import HOME, Mount
from rackwright.model.people import LOCAL_HOMES
from rackwright.model.rules import brief, chosen_nodes, second_addresses
from rackwright.model.software import Software
from rackwright.model.values import parse_path
from rackwright.rolekit import prerequisites
from rackwright.rolekit.storage import mount_point_of

_NODE_LOCAL_FOLDERS = ("/var/lib/slurm", "/var/log/slurm")


def validate(cluster: Cluster) -> Iterator[Problem]:
    yield from second_addresses(cluster, ("storage_address",), lambda group: group.storage_address)
    for path, mount in cluster.mounts.items():
        if PurePosixPath(path).is_relative_to(LOCAL_HOMES):
            yield Problem(("mounts", path), f"{LOCAL_HOMES} holds admins' homes", "mount elsewhere")
        if path in _NODE_LOCAL_FOLDERS:
            cause = f"each node keeps files of its own in {path}"
            yield Problem(("mounts", path), cause, "mount elsewhere")
        if mistakes := list(chosen_nodes(cluster, ("mounts", path, "nodes"), mount.nodes)):
            yield from mistakes
        elif mount.type == "nfs":
            yield from _check_nfs(cluster, path, mount)
        elif mount.type == "cephfs":
            nodes = [node for node in _clients(cluster, mount) if not node.is_only_gateway]
            client = "ceph-fuse" if mount.fuse else "ceph-client"
            yield from prerequisites.check_repository(cluster, ("mounts", path), nodes, client)
    yield from _check_needs(cluster)


def _clients(cluster: Cluster, mount: Mount) -> list[Node]:
    """One node to stand for each group that has the mount."""
    chosen = cluster.chosen(mount.nodes)
    return list({n.group_index: n for n in reversed(cluster.nodes) if n in chosen}.values())[::-1]


def _check_needs(cluster: Cluster) -> Iterator[Problem]:
    """Finds each mount whose `nodes:` leave out a node that needs a folder on it."""
    if not any(mount.nodes for mount in cluster.mounts.values()):
        return
    registry, backup = cluster.section(Registry), cluster.section(Backup)
    inside = [node for node in cluster.nodes if not node.is_only_gateway]
    needs = {
        "the homes": (HOME, inside),
        "Slurm's queue": (cluster.inventory.slurm.state_folder, cluster.controllers),
        "the backups": (backup.to, [cluster.head]),
        "the registry": (registry.path, [node for node in inside if node.name == registry.node]),
        "the modules": (cluster.section(Software).modules, list(filter(serves_users, inside))),
    }
    reported = set()
    for what, (folder, nodes) in needs.items():
        if not folder or not (point := mount_point_of(cluster, folder)) or point in reported:
            continue
        place = ("mounts", point, "nodes")
        lacking = [node.name for node in nodes if not cluster.has_path(node, folder)]
        if lacking and not any(chosen_nodes(cluster, place, cluster.mounts[point].nodes)):
            reported.add(point)
            cause = f"{point} holds {what}, which {brief(lacking)} would lack"
            yield Problem(place, cause, "add them to nodes:, or delete it", needs_all_nodes=True)


def _check_nfs(cluster: Cluster, path: str, mount: Mount) -> Iterator[Problem]:
    if {"soft", "softerr"} & set(mount.options):
        cause = "a soft mount can lose writes when the server is slow"
        yield Problem(("mounts", path, "options"), cause, "delete it", warning=True)
    server = cluster.server_of(mount)
    if server and server.is_only_gateway:
        cause = f"{server.name} is only a gateway, and gets no storage"
        yield Problem(("mounts", path, "server"), cause, "serve it from another node")
    elif server:
        yield from _check_export(path, mount.export or path)
    elif "." not in mount.server:
        yield Problem(
            ("mounts", path, "server"),
            f"{mount.server} is not a node of this cluster",
            "give an outside server by its address or full name; for a node, "
            + suggest(mount.server, [node.name for node in cluster.nodes[:1000]]),
            needs_all_nodes=True,
        )
    if not mount.rdma:
        return
    ends = [node for node in _clients(cluster, mount) if node.group.infiniband is not None]
    if server:
        ends.append(server)
    lacking = [node for node in ends if not (node.ipoib_address or node.storage_address)]
    if not ends or lacking or (server and server.group.infiniband is None):
        yield Problem(
            ("mounts", path, "rdma"),
            "NFS over RDMA needs an address on the fabric at both ends",
            "give the server and its clients infiniband: {address: ...}, or delete rdma:",
            needs_all_nodes=True,
        )


def _check_export(path: str, folder: str) -> Iterator[Problem]:
    place = ("mounts", path, "export")
    fix = "have a node export a plainly named folder, such as /srv/data"
    try:
        parse_path(folder)
    except BadValueError as error:
        yield Problem(place, error.cause, fix)
    if system_paths.is_the_systems(folder):
        cause = f"{folder} belongs to the operating system"
        yield Problem(place, cause, fix, warning=not system_paths.is_core(folder))
