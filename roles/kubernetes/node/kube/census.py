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
        }
        for node in listed
        if node["metadata"]["name"] in site["nodes"]
    }
    for pod in filter(_is_a_job, unfinished):
        if node := found.get(pod["spec"].get("nodeName")):
            node["ending" if "deletionTimestamp" in pod["metadata"] else "running"] += 1
    return found


def jobs_on(node: str) -> list[dict[str, Any]]:
    """The node's jobs whose pods Kubernetes still has, also those that have ended."""
    listed, site = api.items(f"/api/v1/pods?fieldSelector=spec.nodeName%3D{node}"), api.site()
    return [as_job(site, pod) for pod in filter(_is_a_job, listed)]


def _is_a_job(pod: Object) -> bool:
    """An admin's own pod counts too if it holds a GPU. Any other is taken for a service."""
    is_ours = pod["metadata"]["namespace"] == "kube-system"
    return pods.is_a_users(pod) or (bool(pods.gpus_of(pod["spec"])) and not is_ours)


def as_job(site: Any, pod: Object) -> dict[str, Any]:
    """A pod in the words of Slurm's accounting. Its end and its limit may be infinite."""
    metadata, status = pod["metadata"], pod["status"]
    conditions = cordons.conditions(pod)
    state = {"Succeeded": "COMPLETED", "Failed": "FAILED"}.get(status["phase"], "RUNNING")
    exits = [one["state"].get("terminated", {}) for one in status.get("containerStatuses", ())]
    ends = [one["finishedAt"] for one in exits if one.get("finishedAt") and state != "RUNNING"]
    disruption = conditions.get("DisruptionTarget", {})
    if disruption.get("reason") == "DeletionByTaintManager" and state != "COMPLETED":
        state, ends = "NODE_FAIL", [disruption["lastTransitionTime"]]
    elif state == "FAILED" and (status.get("reason") or "deletionTimestamp" in metadata):
        # Kubernetes or its owner has ended it, as for a time limit or a preemption.
        state = "CANCELLED"
    # A kubelet may start a pod, and be cut off before it has reported that.
    placed = conditions.get("PodScheduled", {}).get("lastTransitionTime")
    return {
        "id": f"{metadata['namespace']}/{metadata['name']}",
        "user": site["users"].get(metadata["namespace"], ["root"])[0],
        "state": state,
        "start": ledger.seconds(status.get("startTime") or placed or metadata["creationTimestamp"]),
        "end": ledger.seconds(max(ends)) if ends else math.inf,
        "limit": pod["spec"].get("activeDeadlineSeconds", math.inf),
        "is_over": status["phase"] in ("Succeeded", "Failed"),
    }
