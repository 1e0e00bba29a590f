"""Drains as Slurm means them: no new pod starts, none is evicted, and the reason is kept."""

from __future__ import annotations

import json
import socket
import time
from pathlib import Path

from . import api
from .api import Object

REASON = "rackwright/reason"
# It makes each of our cordons a change, even with the last one's reason.
_SINCE = "rackwright/since"
BY_INVENTORY = "rackwright out of service: "
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_READY = Path("/var/lib/rackwright/kubeadm.ready")


def get(name: str) -> Object:
    return dict(api.ask("GET", f"/api/v1/nodes/{name}"))


def reason_of(node: Object) -> str | None:
    """Why a node is cordoned, or None if it is not."""
    if not node["spec"].get("unschedulable"):
        return None
    reason = node["metadata"].get("annotations", {}).get(REASON)
    # `kubectl uncordon` leaves our reason behind, and that does not hold for a later cordon.
    cordoned_at, reasoned_at = _written(node, "f:unschedulable"), _written(node, f"f:{_SINCE}")
    is_left_behind = bool(reasoned_at) and reasoned_at < cordoned_at
    return "kubectl cordon" if reason is None or is_left_behind else str(reason)


def _written(node: Object, field: str) -> str:
    """When the program that has set this field last changed the node, by the API server's clock."""
    entries = node["metadata"].get("managedFields", ())
    times = (one["time"] for one in entries if f'"{field}"' in json.dumps(one["fieldsV1"]))
    return max(times, default="")


def set_to(name: str, reason: str | None) -> None:
    """Cordons a node for this reason. A reason of None uncordons it."""
    since = None if reason is None else str(time.time())
    patch = {
        "metadata": {"annotations": {REASON: reason, _SINCE: since}},
        "spec": {"unschedulable": reason is not None},
    }
    api.ask("PATCH", f"/api/v1/nodes/{name}", patch, api.MERGE)


def conditions(node: Object) -> dict[str, Object]:
    return {item["type"]: item for item in node.get("status", {}).get("conditions", ())}


def offered_gpus(node: Object) -> int:
    return int(node.get("status", {}).get("allocatable", {}).get("nvidia.com/gpu", 0))


def architecture(name: str) -> str:
    return str(get(name)["status"]["nodeInfo"]["architecture"])


def wait_until_ready(seconds: int = 900) -> None:
    """Waits, after a join or a boot, until this node is ready and offers its GPUs."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            node = get(socket.gethostname())
            ready = conditions(node).get("Ready", {"message": "the kubelet has not reported"})
            if ready.get("status") != "True":
                raise api.ApiError(ready["message"])
            if node["status"]["nodeInfo"]["bootID"] != _BOOT_ID.read_text().strip():
                raise api.ApiError("the kubelet has not reported since the boot")
            if "rackwright/gpu-type" in node["metadata"]["labels"] and not offered_gpus(node):
                raise api.ApiError("no GPU is on offer: see the pods of nvidia-device-plugin")
        except api.ApiError:
            if time.monotonic() > deadline:
                raise
            time.sleep(5)
        else:
            _READY.touch()
            return
