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
    return bool(item["metadata"]["namespace"].startswith("user-"))


def unfinished() -> list[Object]:
    return list(filter(is_a_users, api.items(f"/api/v1/pods?{_UNFINISHED}")))


def gpus_of(spec: Object) -> int:
    """As the scheduler counts: init containers run first, unless they are sidecars."""

    def limit(container: Object) -> int:
        return int(container.get("resources", {}).get("limits", {}).get(GPU, 0))

    first = spec.get("initContainers", [])
    lasting = [*spec["containers"], *(c for c in first if c.get("restartPolicy") == "Always")]
    return max([sum(map(limit, lasting)), *map(limit, first)])


def holders() -> Iterator[str]:
    """On a node: the metric that says which job has each GPU, from what containerd has started."""
    cards = json.loads(Path("/run/rackwright/offered.json").read_text())
    for file in _BUNDLES.glob("*/config.json"):
        try:
            container = json.loads(file.read_text())
            notes = container["annotations"]
            user = pwd.getpwuid(container["process"]["user"]["uid"]).pw_name
        except (OSError, ValueError, KeyError):
            continue  # it is starting or ending
        if not notes["io.kubernetes.cri.sandbox-namespace"].startswith("user-"):
            continue
        paths = " ".join(device["path"] for device in container["linux"].get("devices", ()))
        for number in re.findall(r"/dev/nvidia(\d+)", paths):
            uuid, job = cards[int(number)]["uuid"], notes["io.kubernetes.cri.sandbox-name"]
            yield f'gpu_job{{uuid="{uuid}",job_id="{job}",user="{user}"}} 1'
