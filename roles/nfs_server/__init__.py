"""Exports folders to the cluster's own nodes, with root squashed."""

from collections.abc import Iterator

from rackwright.model import Cluster, Node
from rackwright.resources import Directory, File, Package, Resource, Service
from rackwright.templates import HEADER


def exports_of(cluster: Cluster, node: Node) -> list[str]:
    served = [(path, m) for path, m in cluster.mounts.items() if cluster.server_of(m) is node]
    return sorted({mount.export or path for path, mount in served})


def clients_of(cluster: Cluster, server: Node) -> list[str]:
    return [node.address or node.name for node in cluster.nodes if node is not server]


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    folders = exports_of(cluster, node)
    for folder in folders:
        yield Directory(folder, create_only=True)
    # A line with no client would export to the world.
    if not folders or not (clients := clients_of(cluster, node)):
        return
    lines = [
        f"{folder} {client}(rw,sync,root_squash,no_subtree_check)\n"
        for folder in folders
        for client in clients
    ]
    yield Package("nfs-server")
    yield File(
        "/etc/exports.d/rackwright.exports", HEADER + "".join(lines), reloads=("nfs-server",)
    )
    yield Service("nfs-server")
