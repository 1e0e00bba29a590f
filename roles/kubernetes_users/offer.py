"""What a job may ask for."""

import re
import zlib
from typing import Any

from rackwright.model import Cluster
from rackwright.model.kubernetes import gpu_type, room_for_pods
from rackwright.model.mounts import HOME
from rackwright.model.policy import Policy
from rackwright.rolekit.storage import mount_point_of

_USUAL_GRACE = 30


def grace(cluster: Cluster) -> int:
    policy = cluster.section(Policy)
    return policy.grace if policy.lends else _USUAL_GRACE


def volumes(cluster: Cluster, user: str) -> dict[str, str]:
    """Claims by path. A pod has its user's uid and groups, so it reads what a login could."""
    inventory = cluster.inventory
    own = [*inventory.user_folders, HOME] if user in inventory.users else []
    # A home on the node's own disk is the user's home only if that node is the whole cluster.
    is_shared = len(cluster.nodes) == 1 or mount_point_of(cluster, HOME)
    paths = [f"{folder}/{user}" for folder in own if folder != HOME or is_shared]
    paths += [*cluster.mounts, *inventory.shared_folders]
    return {path: _claim(path) for path in paths}


def for_kjob(cluster: Cluster) -> dict[str, Any]:
    policy = cluster.section(Policy)
    kinds = {(gpu_type(n), n.gpu_count, *room_for_pods(n)) for n in cluster.pod_nodes}
    return {
        "cluster": cluster.name,
        "nodes": sorted(kinds),
        "quota": policy.guaranteed_gpus,
        "lends": policy.lends,
        "grace": grace(cluster),
        "volumes": {name: volumes(cluster, name) for name in cluster.people},
    }


def _claim(path: str) -> str:
    """/data/sets is data-sets. A path with other signs gets a number, which keeps it apart."""
    if re.fullmatch(r"(/[a-z][a-z0-9]*)+", path) and len(path) < 50:
        return path[1:].replace("/", "-")
    words = re.findall(r"[a-z0-9]+", path.lower()[:50])
    return "-".join([*words, str(zlib.crc32(path.encode()))])
