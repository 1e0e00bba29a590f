"""What a job on Kubernetes may ask for: nodes, GPUs and volumes."""

import re
import zlib
from typing import Any

from rackwright.model import Cluster
from rackwright.model.kubernetes import gpu_type, room_for_pods
from rackwright.model.mounts import HOME
from rackwright.model.policy import Policy
from rackwright.rolekit.storage import mount_point_of

_DEFAULT_GRACE_SECONDS = 30


def grace(cluster: Cluster) -> int:
    """The seconds that a pod has to end after it is told to stop."""
    policy = cluster.section(Policy)
    return policy.grace if policy.lends else _DEFAULT_GRACE_SECONDS


def volumes(cluster: Cluster, user: str) -> dict[str, str]:
    """The name of the volume claim for each path that a user's pods may mount.

    A pod has its user's uid and groups, so it can read only what a login could.
    """
    inventory = cluster.inventory
    own = [*inventory.user_folders, HOME] if user in inventory.users else []
    # A home on the node's own disk is the user's home only if that node is the whole cluster.
    is_shared = len(cluster.nodes) == 1 or mount_point_of(cluster, HOME)
    paths = [f"{folder}/{user}" for folder in own if folder != HOME or is_shared]
    paths += [*cluster.mounts, *inventory.shared_folders]
    return {path: _claim_name(path) for path in paths if _is_on_all_pod_nodes(cluster, path)}


def gpu_limits(cluster: Cluster, user: str) -> dict[str, int | None]:
    """A user's guarantee and cap, which are those of the group that the pods are charged to."""
    policy = cluster.section(Policy)
    account = policy.account_of(cluster.people[user].groups)
    return {"quota": policy.guarantee_of(account), "cap": policy.limits_of(account).max_gpus}


def for_kjob(cluster: Cluster) -> dict[str, Any]:
    """The content of offer.json, which `kjob` reads."""
    policy = cluster.section(Policy)
    kinds = {
        node.name: (gpu_type(node), node.gpu_count, *room_for_pods(node))
        for node in cluster.pod_nodes
    }
    return {
        "cluster": cluster.name,
        "nodes": sorted(set(kinds.values())),
        "kind_of_node": kinds,
        "quota": policy.guaranteed_gpus,
        "cap": None,
        "own_limits": {name: gpu_limits(cluster, name) for name in cluster.people if policy.groups},
        "lends": policy.lends,
        "grace": grace(cluster),
        "volumes": {name: volumes(cluster, name) for name in cluster.people},
    }


def _is_on_all_pod_nodes(cluster: Cluster, path: str) -> bool:
    """A pod may start on any of them, so it is offered no mount that one of them lacks."""
    point = mount_point_of(cluster, path)
    if point is None or cluster.mounts[point].nodes is None:
        return True
    return all(cluster.has_path(node, point) for node in cluster.pod_nodes)


def _claim_name(path: str) -> str:
    """The name of a path's volume claim: /data/sets becomes data-sets.

    A long path, or one with other characters, gets a checksum too, so that names do not collide.
    """
    if re.fullmatch(r"(/[a-z][a-z0-9]*)+", path) and len(path) < 50:
        return path[1:].replace("/", "-")
    words = re.findall(r"[a-z0-9]+", path.lower()[:50])
    return "-".join([*words, str(zlib.crc32(path.encode()))])
