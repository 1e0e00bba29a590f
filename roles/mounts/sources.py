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
        """As /proc/mounts spells it."""
        return self.what.replace(" ", r"\040")


def source_of(cluster: Cluster, node: Node, path: str) -> Source:
    mount = cluster.mounts[path]
    if mount.fuse:
        options = [f"ceph.id={mount.client}", f"ceph.conf={fuse_config(path)}"]
        return Source("ceph-fuse", "fuse.ceph", options)
    if mount.type == "cephfs":
        # recover_session: an evicted client would otherwise be denied until it is remounted.
        options = [f"name={mount.client}", f"secretfile={key_file(mount)}", "recover_session=clean"]
        options += [f"fs={mount.filesystem}"] if mount.filesystem else []
        return Source(f"{','.join(mount.monitors)}:{mount.subpath or '/'}", "ceph", options)
    server, export = cluster.server_of(mount), mount.export or path
    if server is node:
        return Source(export, "none", ["bind"])
    address = address_for(mount, server, node) if server else mount.server
    options = ["hard", "retry=0"]
    options += [f"nconnect={mount.nconnect}"] if mount.nconnect else []
    options += ["proto=rdma", "port=20049"] if uses_rdma(mount, node) else []
    return Source(f"{address}:{export}", "nfs", options)


def uses_rdma(mount: Mount, node: Node) -> bool:
    """A node with no InfiniBand, such as a login node, falls back to TCP."""
    return mount.rdma and node.group.infiniband is not None


def key_file(mount: Mount) -> str:
    return f"/etc/ceph/rackwright.{mount.client}.secret"


def fuse_config(path: str) -> str:
    name = mount_unit(path).removesuffix(".mount").replace("\\", "_")
    return f"/etc/ceph/rackwright.{name}.conf"
