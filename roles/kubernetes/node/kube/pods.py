"""Which pods are users', and what they hold."""

from __future__ import annotations

from . import api
from .api import Object

GPU = "nvidia.com/gpu"
UNFINISHED = "fieldSelector=status.phase!%3DSucceeded,status.phase!%3DFailed"


def is_a_users_namespace(namespace: str) -> bool:
    return namespace.startswith("user-")


def is_a_users(item: Object) -> bool:
    """Whether a pod or a job lies in a user's namespace."""
    return is_a_users_namespace(item["metadata"]["namespace"])


def is_a_job(namespace: str, has_gpus: bool) -> bool:
    """What a repair waits for. An admin's own pod is taken for a service unless it has a GPU."""
    return is_a_users_namespace(namespace) or (has_gpus and namespace != "kube-system")


def unfinished() -> list[Object]:
    return list(filter(is_a_users, api.items(f"/api/v1/pods?{UNFINISHED}")))


def gpus_of(spec: Object) -> int:
    """The number of GPUs that a pod holds, as the scheduler counts them.

    An init container ends before the others start, so its GPUs are not added, unless it is a
    sidecar.
    """

    def limit(container: Object) -> int:
        return int(container.get("resources", {}).get("limits", {}).get(GPU, 0))

    init_containers = spec.get("initContainers", [])
    sidecars = [item for item in init_containers if item.get("restartPolicy") == "Always"]
    lasting = [*spec["containers"], *sidecars]
    return max([sum(map(limit, lasting)), *map(limit, init_containers)])
