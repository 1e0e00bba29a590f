"""On the head: a repair's readings, cordons and test job in Kubernetes."""

from __future__ import annotations

import json
from typing import Any

from . import trial
from .commands import run
from .facts import Drain, Seen
from .schedulers import Job, Prefixes, by_reason

TOOL = "/usr/local/sbin/rackwright-kube"
# By the node's architecture: its folder of libraries, and the loader of programs in that folder.
_LOADERS = {
    "amd64": ("x86_64-linux-gnu", "ld-linux-x86-64.so.2"),
    "arm64": ("aarch64-linux-gnu", "ld-linux-aarch64.so.1"),
}


def nodes(prefixes: Prefixes) -> dict[str, Seen]:
    return {
        name: Seen(
            Drain.NOBODY if node["reason"] is None else by_reason(node["reason"], prefixes),
            responds=node["is_ready"],
            # Without its kubelet no pod is ever seen to end. Then `jobs_on` or the node has to say.
            has_jobs=node["is_ready"] and bool(node["running"] or node["ending"]),
            has_evicted_jobs=bool(node["evicted"]),
            is_only_completing=bool(node["ending"] and not node["running"]),
            daemon="kubelet",
        )
        for name, node in json.loads(run(TOOL, "census")).items()
    }


def drain(node: str, reason: str) -> None:
    run(TOOL, "drain", "--", reason, node)


def run_job(node: str, facts: dict[str, Any], prefixes: Prefixes) -> str:
    """A pod that names its node needs no scheduler, so the cordon stays until it has passed."""
    pod = trial_pod(node, facts, run(TOOL, "architecture", node).strip())
    printed = run(TOOL, "run-pod", stdin=json.dumps(pod), seconds=600)
    remark = trial.judge(printed, facts["gpus"], open_at_once=min(1, facts["gpus"]))
    run(TOOL, "resume", "--only", prefixes[Drain.REPAIR.name], node)
    return remark


def trial_pod(node: str, facts: dict[str, Any], architecture: str) -> dict[str, Any]:
    """It has a container for each GPU. It runs the node's own Python, so that nothing is pulled."""
    folder, loader = _LOADERS[architecture]
    libraries = f"/host/usr/lib/{folder}"
    # Debian's own driver links libcuda there by way of /etc/alternatives, which the pod lacks.
    search = f"{libraries}:{libraries}/nvidia/current"
    python = [f"{libraries}/{loader}", "--library-path", search, "/host/usr/bin/python3"]
    container = {
        "image": facts["image"],
        "imagePullPolicy": "IfNotPresent",
        "command": [*python, "-IS", "-c", trial.PROGRAM.read_text()],
        "volumeMounts": [{"name": "usr", "mountPath": "/host/usr", "readOnly": True}],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    if facts["gpus"]:
        container["resources"] = {"limits": {"nvidia.com/gpu": "1"}}
        container["env"] = [{"name": "CUDA_VISIBLE_DEVICES", "value": "0"}]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"generateName": "rackwright-repair-", "labels": {"app": "rackwright-repair"}},
        "spec": {
            "nodeName": node,
            "containers": [container | {"name": f"gpu-{n}"} for n in range(facts["gpus"] or 1)],
            "volumes": [{"name": "usr", "hostPath": {"path": "/usr"}}],
            "restartPolicy": "Never",
            "automountServiceAccountToken": False,
            # It lets go of the GPUs even if the head goes down meanwhile.
            "activeDeadlineSeconds": 420,
        },
    }


def jobs_on(node: str, since: float) -> list[Job]:
    return [Job(**job) for job in json.loads(run(TOOL, "jobs-on", node))]


def seconds_to_miss_a_node() -> int:
    # The controller manager's node-monitor-grace-period is 50 s.
    return 50 + 60
