"""The storage of a scaled-down inventory."""

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from rackwright.lab.machines import guests_among
from rackwright.lab.places import CEPH_MONITORS
from rackwright.model import Cluster, Node
from rackwright.model.backup import Backup
from rackwright.model.mounts import HOME
from rackwright.rolekit.storage import mount_point_of


def scale_mounts(cluster: Cluster, inventory: dict[str, Any], has_ceph: bool) -> Iterator[str]:
    """Points the inventory's mounts at the lab's storage, and yields a line for each stand-in."""
    mounts = inventory["mounts"] = {path: {"type": "local"} for path in cluster.inventory.mounts}
    for path, mount in cluster.mounts.items():
        kept = mount.model_dump(exclude_defaults=True, exclude={"rdma"})
        if mount.type == "cephfs" and has_ceph:
            mounts[path] = kept | {"monitors": list(CEPH_MONITORS[: len(mount.monitors)])}
        elif server := cluster.server_of(mount):
            mounts[path] = kept | {"server": server.name, "export": mount.export or path}
        else:
            name = _stand_in_server(cluster, inventory, path)
            mounts[path] = {"type": "nfs", "server": name, "export": f"/srv/stand-in{path}"}
            yield f"NFS from {name} stands in for the outside storage at {path}"
        if mount.nodes:
            guests = [cluster.by_name[group["names"]] for group in inventory["nodes"]]
            mounts[path]["nodes"] = guests_among(cluster, mount.nodes, guests)


def _stand_in_server(cluster: Cluster, inventory: dict[str, Any], path: str) -> str:
    """The node that serves a mount in place of outside storage.

    That is the head, unless the mount holds the queue or the backups, which have to outlive it.
    """
    lasting = filter(None, (cluster.inventory.slurm.state_folder, cluster.section(Backup).to))
    guests = (cluster.by_name[group["names"]] for group in inventory["nodes"])
    others = (node for node in guests if node is not cluster.head and not node.is_only_gateway)
    is_lasting = any(mount_point_of(cluster, folder) == path for folder in lasting)
    return (next(others, cluster.head) if is_lasting else cluster.head).name


def xfs_folders(cluster: Cluster, node: Node) -> list[str]:
    """The folders in which a node stores users' files. The lab puts them on XFS, for quotas."""
    folders = {
        mount.export or path
        for path, mount in cluster.mounts.items()
        if cluster.server_of(mount) is node
    }
    listed = {**cluster.inventory.user_folders, **cluster.inventory.shared_folders}
    for path in listed:
        if mount_point_of(cluster, path) is None:
            folders.add(HOME if path == HOME else str(PurePosixPath(path).parent))
    return sorted(folders - {"/"})
