"""The `mounts:` section."""

from typing import Annotated, Self

from pydantic import model_validator

from rackwright.common.errors import BadValueError
from rackwright.model.values import (
    AbsolutePath,
    Flag,
    HostAddress,
    Hostlist,
    Label,
    Many,
    RemotePath,
    Section,
    matching,
    one_of,
    whole_number,
)

HOME = "/home"

MountOption = Annotated[
    str, matching(r"[a-z0-9_-]+(=[\w.:/-]+)?", "a mount option", "list them like [ro, nconnect=8]")
]
Monitor = Annotated[
    str, matching(r"[A-Za-z0-9.-]+(:[0-9]+)?", "a monitor's address", "write it like 10.20.1.1")
]

# The keys that each type of mount needs, and the others that it may have.
_REQUIRED = {"nfs": {"server"}, "cephfs": {"monitors", "client"}, "external": set(), "local": set()}
_OPTIONAL = {
    "nfs": {"export", "nconnect", "rdma", "options", "nodes"},
    "cephfs": {"filesystem", "subpath", "fuse", "options", "nodes"},
    "external": {"nodes"},
    "local": set(),
}


class Mount(Section):
    """One shared file system."""

    type: Annotated[str, one_of("mount type", _REQUIRED)]
    """The kind of file system: `nfs`, `cephfs`, or `external` for one that the site mounts and
    rackwright watches, such as Lustre. `local` leaves the path alone.
    """
    nodes: Hostlist | None = None
    """The nodes that have this mount: a hostlist, or a node role such as compute. The default is
    every node.
    """
    server: HostAddress = ""
    """The NFS server: a node of this cluster, which then exports the folder, or the address or full
    name of an outside server.
    """
    export: RemotePath = ""
    """The folder on the NFS server. The default is the same path as the mount point."""
    nconnect: Annotated[int, whole_number(1, 16)] | None = None
    """How many connections each node opens to the NFS server, from 1 to 16."""
    rdma: Flag = False
    """Whether the nodes that have `infiniband:` mount this NFS share over RDMA. The others use TCP.
    The default is false.
    """
    monitors: Many[Monitor] = []
    """The addresses of the Ceph monitors, such as [10.20.1.1, 10.20.1.2]. Each may end in :PORT."""
    client: Label = ""
    """The name of the CephFS client, without `client.` in front. Its key is the secret
    ceph_key_CLIENT.
    """
    filesystem: Label = ""
    """The name of the CephFS file system, needed where Ceph has several."""
    subpath: AbsolutePath = ""
    """The folder of the CephFS file system to mount, such as /volumes/lab. The default is its root.
    """
    fuse: Flag = False
    """Whether CephFS is mounted with ceph-fuse in place of the kernel's client. The default is
    false.
    """
    options: Many[MountOption] = []
    """More options for mount(8), such as [ro, noatime]."""

    @model_validator(mode="after")
    def _keys_fit_the_type(self) -> Self:
        if missing := sorted(key for key in _REQUIRED[self.type] if not getattr(self, key)):
            raise BadValueError(
                f"a mount of type {self.type} needs {' and '.join(missing)}", f"add {missing[0]}:"
            )
        allowed = {"type"} | _REQUIRED[self.type] | _OPTIONAL[self.type]
        if extra := sorted(self.model_fields_set - allowed):
            raise BadValueError(
                f"a mount of type {self.type} takes no {' or '.join(extra)}", f"delete {extra[0]}:"
            )
        return self
