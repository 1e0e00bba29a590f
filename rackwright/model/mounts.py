"""The `mounts:` section."""

from typing import Annotated, Self

from pydantic import model_validator

from rackwright.common.errors import BadValueError
from rackwright.model.values import (
    AbsolutePath,
    Flag,
    HostAddress,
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

_REQUIRED = {"nfs": {"server"}, "cephfs": {"monitors", "client"}, "local": set()}
_OPTIONAL = {
    "nfs": {"export", "nconnect", "rdma", "options"},
    "cephfs": {"filesystem", "subpath", "fuse", "options"},
    "local": set(),
}


class Mount(Section):
    type: Annotated[str, one_of("mount type", _REQUIRED)]
    """`local` leaves the path alone, for a /home that is shared by other means."""
    server: HostAddress = ""
    """NFS: a node of this cluster, which then exports it, or an outside server."""
    export: RemotePath = ""
    """NFS: the folder on the server. Defaults to the mount point."""
    nconnect: Annotated[int, whole_number(1, 16)] | None = None
    """NFS: connections to the server."""
    rdma: Flag = False
    """NFS: over RDMA, for the nodes that have `infiniband:`."""
    monitors: Many[Monitor] = []
    client: Label = ""
    """CephFS: the client's name, without `client.`. Its key is the secret ceph_key_CLIENT."""
    filesystem: Label = ""
    """CephFS: which one, where the cluster has several."""
    subpath: AbsolutePath = ""
    """CephFS: the folder to mount. Defaults to the root."""
    fuse: Flag = False
    """CephFS: use ceph-fuse, not the kernel's client."""
    options: Many[MountOption] = []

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
