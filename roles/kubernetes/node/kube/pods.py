"""What a user's pod holds, by the API and on its own node."""

from __future__ import annotations

import json
import pwd
import re
from collections.abc import Iterator
from pathlib import Path

from . import api
from .api import Object

GPU = "nvidia.com/gpu"
_BUNDLES = Path("/run/containerd/io.containerd.runtime.v2.task/k8s.io")
_UNFINISHED = "fieldSelector=status.phase!%3DSucceeded,status.phase!%3DFailed"


def is_a_users(item: Object) -> bool:
    """Whether a pod or a job lies in a user's namespace."""
    return bool(item["metadata"]["namespace"].startswith("user-"))


def unfinished() -> list[Object]:
    return list(filter(is_a_users, api.items(f"/api/v1/pods?{_UNFINISHED}")))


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


def holders() -> Iterator[str]:
    """On a node: the metric that says which job has each GPU, from what containerd has started."""
    cards = json.loads(Path("/run/rackwright/offered.json").read_text())
    for file in _BUNDLES.glob("*/config.json"):
        try:
            container = json.loads(file.read_text())
            notes = container["annotations"]
            user = pwd.getpwuid(container["process"]["user"]["uid"]).pw_name
        except (OSError, ValueError, KeyError):
            continue  # the container is starting or ending
        if not notes["io.kubernetes.cri.sandbox-namespace"].startswith("user-"):
            continue
        paths = " ".join(device["path"] for device in container["linux"].get("devices", ()))
        for number in re.findall(r"/dev/nvidia(\d+)", paths):
            uuid, job = cards[int(number)]["uuid"], notes["io.kubernetes.cri.sandbox-name"]
            yield f'gpu_job{{uuid="{uuid}",job_id="{job}",user="{user}"}} 1'
