"""Where homes lie, as SELinux sees it: on a disk that takes labels, or on which kind of mount."""

from rackwright.model import Cluster, Node
from rackwright.model.mounts import HOME
from rackwright.model.people import LOCAL_HOMES
from rackwright.rolekit.storage import mount_point_of, place_of, server_holding


def other_home_folders(cluster: Cluster, node: Node) -> list[str]:
    """Local folders of homes that the policy, which knows only /home, would label as plain data."""
    folders = {LOCAL_HOMES}
    if server_holding(cluster, HOME) is node:
        folders.add(place_of(cluster, HOME).path)
    return sorted(folders - {HOME})


def mounted_home_type(cluster: Cluster, node: Node) -> str | None:
    """nfs, ceph or fuse, if the inventory has this node mount the homes from elsewhere."""
    point = mount_point_of(cluster, HOME)
    if point is None or node.is_only_gateway or server_holding(cluster, HOME) is node:
        return None
    mount = cluster.mounts[point]
    if mount.type == "cephfs":
        return "fuse" if mount.fuse else "ceph"
    return None if mount.type == "external" else mount.type
