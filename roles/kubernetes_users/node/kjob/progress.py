"""Says how far a job has come and why it waits, from its Job, its pod and their events."""

from __future__ import annotations

from typing import Any, NamedTuple

from .manifest import BORROWED, DISK, GPU

_CANNOT_START = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "CreateContainer")
# The annotations that the head's kube/evictions.py puts on a job.
EVICTED, GAVE_UP = "evicted.rackwright/", "rackwright/gave-up"
_OVER_ITS_LIMIT = ("ephemeral local storage usage exceeds", "exceeded its local ephemeral storage")


class Progress(NamedTuple):
    name: str
    state: str  # waiting, stuck, running, done or failed
    detail: str
    gpus: int
    borrows: bool
    ports: list[int]
    pod: str = ""
    node: str = ""
    has_log: bool = False

    @property
    def is_over(self) -> bool:
        return self.state in ("done", "failed")


def of_all(items: list[Any]) -> list[Progress]:
    """The progress of each job, the oldest first. ``items`` are jobs, pods and events."""
    items = sorted(items, key=lambda item: item["metadata"]["creationTimestamp"])
    pods, warnings, evictions = {}, {}, {}
    for item in items:
        if item["kind"] == "Pod":
            pods.update({ref["uid"]: item for ref in item["metadata"].get("ownerReferences", ())})
        elif item["kind"] == "Event" and item.get("type") == "Warning":
            warnings[item["involvedObject"].get("uid")] = item.get("message", "")
            if item.get("reason") == "Evicted":
                evictions[item["involvedObject"].get("uid")] = item.get("message", "")
    jobs = (item for item in items if item["kind"] == "Job")
    return [_of_job(job, pods.get(job["metadata"]["uid"]), warnings, evictions) for job in jobs]


def _of_job(job: Any, pod: Any, warnings: dict[str, str], evictions: dict[str, str]) -> Progress:
    spec = job["spec"]["template"]["spec"]
    first = spec["containers"][0]
    facts = {
        "gpus": int(first.get("resources", {}).get("limits", {}).get(GPU, 0)),
        "borrows": spec.get("priorityClassName") == BORROWED,
        "ports": [port["containerPort"] for port in first.get("ports", ())],
    }
    ends = {c["type"] for c in job["status"].get("conditions", ()) if c["status"] == "True"}
    notes = job["metadata"].get("annotations", {})
    if GAVE_UP in notes:
        return Progress(job["metadata"]["name"], "failed", notes[GAVE_UP].strip(), **facts)
    if pod is None:
        if "Complete" in ends:
            outcome, said = "done", ""
        elif "Failed" in ends:
            outcome, said = "failed", ""
        else:
            outcome, said = "waiting", warnings.get(job["metadata"]["uid"], "")
        return Progress(job["metadata"]["name"], outcome, _in_plain_words(said), **facts)
    states = [item["state"] for item in pod["status"].get("containerStatuses", ())] or [{}]
    uid, status = pod["metadata"]["uid"], pod["status"]
    # The pod's own status may forget an eviction if its program then exits with 0.
    eviction = status.get("message") if status.get("reason") == "Evicted" else None
    if eviction := eviction or notes.get(EVICTED + uid) or evictions.get(uid):
        state, detail = _of_evicted_pod(pod, eviction.strip())
    else:
        state, detail = _of_pod(pod, states[0], warnings.get(uid, ""))
    where = {"pod": pod["metadata"]["name"], "node": pod["spec"].get("nodeName", "")}
    has_log = "running" in states[0] or "containerID" in states[0].get("terminated", {})
    return Progress(job["metadata"]["name"], state, detail, **facts, **where, has_log=has_log)


def _of_evicted_pod(pod: Any, why: str) -> tuple[str, str]:
    status = pod["status"]
    if status["phase"] not in ("Succeeded", "Failed"):
        return "running", f"it is being evicted: {why}"
    conditions = {item["type"]: item["status"] for item in status.get("conditions", ())}
    if status["phase"] == "Failed" and conditions.get("DisruptionTarget") == "True":
        return "waiting", f"it was evicted, and will start again: {why}"
    limit = pod["spec"]["containers"][0].get("resources", {}).get("limits", {}).get(DISK)
    if limit and any(words in why for words in _OVER_ITS_LIMIT):
        return "failed", f"it wrote more than its {limit} of scratch space; raise scratch:"
    return "failed", f"it was evicted: {why}"


def _of_pod(pod: Any, container: Any, warning: str) -> tuple[str, str]:
    """The state and the detail of a job that has a pod. ``container`` is its container's state."""
    status = pod["status"]
    conditions = {item["type"]: item for item in status.get("conditions", ())}
    if status["phase"] == "Succeeded":
        return "done", ""
    if (lost := conditions.get("DisruptionTarget", {})).get("status") == "True":
        return "waiting", f"it will start again: {lost.get('message', '')}"
    if status.get("reason") == "DeadlineExceeded":
        return "failed", "its time ran out"
    if ended := container.get("terminated"):
        if ended.get("reason") == "OOMKilled":
            return "failed", "it used more memory than it asked for"
        if ended["exitCode"]:
            return "failed", ended.get("message") or f"exit status {ended['exitCode']}"
    if status["phase"] == "Failed":
        return "failed", status.get("message", "")
    if status["phase"] == "Running":
        return "running", ""
    waiting = container.get("waiting", {})
    if waiting.get("reason", "").startswith(_CANNOT_START):
        return "stuck", waiting.get("message", waiting["reason"])
    if "nodeName" in pod["spec"]:
        return "waiting", warning if "MountVolume" in warning else "it is starting"
    return "waiting", conditions.get("PodScheduled", {}).get("message", "").partition(". ")[0]


def _in_plain_words(refusal: str) -> str:
    """Rewords Kubernetes's message about the GPU quota. Any other message stays as it is."""
    _, is_quota, figures = refusal.replace("gpu-cap,", "gpus,").partition("exceeded quota: gpus, ")
    return (
        f"over your GPU quota ({figures.replace(f'requests.{GPU}=', '')})" if is_quota else refusal
    )
