"""What each mount is, in the terms of mount(8)."""

from typing import NamedTuple

from rackwright.model import Cluster, Node
from rackwright.model.mounts import Mount
from rackwright.rolekit.resources import mount_unit
from rackwright.rolekit.storage import address_for


class Source(NamedTuple):
    what: str
    type: str
    options: list[str]

    @property
    def as_listed(self) -> str:
        """The source as /proc/mounts spells it."""
        return self.what.replace(" ", r"\040")


def source_of(cluster: Cluster, node: Node, path: str) -> Source:
    mount = cluster.mounts[path]
    if mount.fuse:
        options = [f"ceph.id={mount.client}", f"ceph.conf={fuse_config(path)}"]
        return Source("ceph-fuse", "fuse.ceph", options)
    if mount.type == "cephfs":
        # recover_session: an evicted client would otherwise be denied until it is remounted.
        options = [f"name={mount.client}", f"secretfile={key_file(mount)}", "recover_session=clean"]
        if mount.filesystem:
            options.append(f"fs={mount.filesystem}")
        return Source(f"{','.join(mount.monitors)}:{mount.subpath or '/'}", "ceph", options)
    server, export = cluster.server_of(mount), mount.export or path
    if server is node:
        return Source(export, "none", ["bind"])
    address = address_for(mount, server, node) if server else mount.server
    options = ["hard", "retry=0"]
    if mount.nconnect:
        options.append(f"nconnect={mount.nconnect}")
    if uses_rdma(mount, node):
        options += ["proto=rdma", "port=20049"]
    return Source(f"{address}:{export}", "nfs", options)


def uses_rdma(mount: Mount, node: Node) -> bool:
    """Whether a node mounts over RDMA. One with no InfiniBand, such as a login node, uses TCP."""
    return mount.rdma and node.group.infiniband is not None


def key_file(mount: Mount) -> str:
    return f"/etc/ceph/rackwright.{mount.client}.secret"


def fuse_config(path: str) -> str:
    name = mount_unit(path).removesuffix(".mount").replace("\\", "_")
    return f"/etc/ceph/rackwright.{name}.conf"
