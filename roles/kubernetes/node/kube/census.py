"""On the head: what the repair needs to know of the nodes and of the jobs on them."""

from __future__ import annotations

import math
from typing import Any

from . import api, cordons, ledger, pods
from .api import Object


def nodes() -> dict[str, Any]:
    """Each node that the inventory gives to Kubernetes."""
    # In this order, no pod is missed that has got its node just before the cordon.
    listed = api.items("/api/v1/nodes")
    return summary(api.site(), listed, api.items(f"/api/v1/pods?{pods.UNFINISHED}"))


def summary(site: Any, listed: list[Object], unfinished: list[Object]) -> dict[str, Any]:
    found: dict[str, Any] = {
        node["metadata"]["name"]: {
            "reason": cordons.reason_of(node),
            "is_ready": cordons.conditions(node).get("Ready", {}).get("status") == "True",
            "running": 0,
            "ending": 0,
            "evicted": 0,
        }
        for node in listed
        if node["metadata"]["name"] in site["nodes"]
    }
    for pod in filter(_is_a_job, unfinished):
        if node := found.get(pod["spec"].get("nodeName")):
            node["ending" if "deletionTimestamp" in pod["metadata"] else "running"] += 1
            node["evicted"] += _is_evicted(pod)
    return found


def jobs_on(node: str) -> list[dict[str, Any]]:
    """The node's jobs whose pods Kubernetes still has, also those that have ended."""
    listed, site = api.items(f"/api/v1/pods?fieldSelector=spec.nodeName%3D{node}"), api.site()
    return [as_job(site, pod) for pod in filter(_is_a_job, listed)]


def _is_a_job(pod: Object) -> bool:
    return pods.is_a_job(pod["metadata"]["namespace"], bool(pods.gpus_of(pod["spec"])))


def _is_evicted(pod: Object) -> bool:
    """Kubernetes gives up a pod on a node that is silent for five minutes, unless it is kjob's."""
    disruption = cordons.conditions(pod).get("DisruptionTarget", {})
    return bool(disruption.get("reason") == "DeletionByTaintManager")


def as_job(site: Any, pod: Object) -> dict[str, Any]:
    """A pod in the words of Slurm's accounting. Its end and its limit may be infinite."""
    metadata, status, state = pod["metadata"], pod["status"], _state(pod)
    # A kubelet may start a pod, and be cut off before it has reported that.
    placed = cordons.conditions(pod).get("PodScheduled", {}).get("lastTransitionTime")
    # A pod that was lost with its node has no time for its end.
    changed = max(entry["time"] for entry in metadata["managedFields"])
    return {
        "id": f"{metadata['namespace']}/{metadata['name']}",
        "user": site["users"].get(metadata["namespace"], ["root"])[0],
        "state": state,
        "start": ledger.seconds(status.get("startTime") or placed or metadata["creationTimestamp"]),
        "end": math.inf if state == "RUNNING" else ledger.seconds(changed),
        "limit": pod["spec"].get("activeDeadlineSeconds", math.inf),
        "is_over": status["phase"] in ("Succeeded", "Failed"),
    }


def _state(pod: Object) -> str:
    status = pod["status"]
    if status["phase"] == "Succeeded":
        return "COMPLETED"
    if _is_evicted(pod):
        return "NODE_FAIL"
    if status["phase"] != "Failed":
        return "RUNNING"
    # After a crash, the kubelet finds the pod's GPUs not yet on offer, or its container gone.
    if status.get("reason") == "UnexpectedAdmissionError":
        return "NODE_FAIL"
    # Kubernetes or its owner has ended it, as for a time limit or a preemption.
    if status.get("reason") or "deletionTimestamp" in pod["metadata"]:
        return "CANCELLED"
    exits = (one["state"].get("terminated", {}) for one in status.get("containerStatuses", ()))
    is_lost = any(one.get("reason") in ("Unknown", "ContainerStatusUnknown") for one in exits)
    return "NODE_FAIL" if is_lost else "FAILED"
