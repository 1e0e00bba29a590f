"""Exports folders to the cluster's own nodes, with root squashed."""

import zlib
from collections.abc import Iterator

from rackwright.model import Cluster, Node
from rackwright.rolekit.contributions import Contribution, Daemon, Port
from rackwright.rolekit.node_choice import ALL_BUT_GATEWAYS, Nodes
from rackwright.rolekit.resources import Directory, File, Package, Resource, Service
from rackwright.rolekit.storage import address_for
from rackwright.rolekit.templates import HEADER

APPLIES_TO = ALL_BUT_GATEWAYS


def exports_of(cluster: Cluster, server: Node) -> dict[str, list[str]]:
    """The folders that a server exports, each with the addresses of its clients."""
    exports: dict[str, dict[str, None]] = {}
    for path, mount in cluster.mounts.items():
        if cluster.server_of(mount) is server:
            others = (n for n in cluster.nodes if n is not server and not n.is_only_gateway)
            chosen = cluster.chosen(mount.nodes)
            clients = (address_for(mount, node, server) for node in others if node in chosen)
            exports.setdefault(mount.export or path, {}).update(dict.fromkeys(clients))
    return {folder: [*clients] for folder, clients in sorted(exports.items())}


def contribute(cluster: Cluster) -> Iterator[Contribution]:
    # A mount from outside the cluster has no server among the nodes.
    mount_servers = [cluster.server_of(mount) for mount in cluster.mounts.values()]
    servers = Nodes(*(node for node in mount_servers if node))
    yield Daemon("nfs-server", on=servers)
    yield Port(2049, "NFS", on=servers)


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    exports = exports_of(cluster, node)
    for folder in exports:
        yield Directory(folder, create_only=True)
    # Each client has a line of its own, because a line with no client would export to the world.
    lines = [
        f"{folder} {client}(rw,sync,root_squash,no_subtree_check)\n"
        for folder, clients in exports.items()
        for client in clients
    ]
    if not lines:
        return
    memberships = repr(sorted((name, sorted(p.groups)) for name, p in cluster.people.items()))
    stamp = "# The server caches users' groups; a change of this number makes it forget them: "
    stamp += f"{zlib.crc32(memberships.encode())}\n"
    yield Package("nfs-server")
    text = HEADER + stamp + "".join(lines)
    yield File("/etc/exports.d/rackwright.exports", text, reloads=("nfs-server",))
    if any(m.rdma and cluster.server_of(m) is node for m in cluster.mounts.values()):
        config = f"{HEADER}[nfsd]\nrdma=y\nrdma-port=20049\n"
        yield File("/etc/nfs.conf.d/rackwright.conf", config, restarts=("nfs-server",))
    yield Service("nfs-server")
