"""Turns a job file into Kubernetes's Job."""

from __future__ import annotations

import pwd
from typing import Any

from .jobfile import Job

GPU, DISK, BORROWED = "nvidia.com/gpu", "ephemeral-storage", "borrowed"
_KEPT_SECONDS = 7 * 86_400


def _literal(text: str) -> str:
    """Escapes each $, since Kubernetes would expand $(NAME) and turn $$ into $."""
    return text.replace("$", "$$")


def build(job: Job, offer: dict[str, Any], account: pwd.struct_passwd, borrows: bool) -> Any:
    user, claims = account.pw_name, offer["volumes"][account.pw_name]
    mounts = [{"name": claims[p], "mountPath": at, "readOnly": ro} for p, at, ro in job.mounts]
    volumes: list[dict[str, Any]] = [
        {"name": claim, "persistentVolumeClaim": {"claimName": claim}}
        for claim in dict.fromkeys(claims[path] for path, _, _ in job.mounts)
    ]
    # The usual 64 MiB of /dev/shm are too few for PyTorch's data loaders.
    for name, path, kind in (("0-scratch", "/scratch", ""), ("0-shm", "/dev/shm", "Memory")):
        volumes.append({"name": name, "emptyDir": {"medium": kind}})
        mounts.append({"name": name, "mountPath": path})
    home = next((at for path, at, _ in job.mounts if path == f"/home/{user}"), "/scratch")
    env = {"HOME": home, "USER": user, "LOGNAME": user, "SCRATCH": "/scratch", **job.env}
    limits = {"cpu": f"{round(job.cpus * 1000)}m", "memory": f"{job.memory}Mi"}
    # This covers /scratch, the log, and all else that is written outside the mounts. Like every
    # limit that has no request beside it, the scheduler also reserves it.
    limits[DISK] = f"{job.scratch}Mi"
    container = {
        "name": "job",
        "image": job.image,
        "command": list(map(_literal, job.command)),
        "env": [{"name": name, "value": _literal(value)} for name, value in env.items()],
        "ports": [{"containerPort": port} for port in job.ports],
        "resources": {"limits": {**limits, **({GPU: str(job.gpus)} if job.gpus else {})}},
        "volumeMounts": mounts,
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    who = {"runAsUser": account.pw_uid, "runAsGroup": account.pw_uid, "runAsNonRoot": True}
    if borrows:
        priority_class = BORROWED
    elif job.gpus:
        priority_class = ""
    else:
        priority_class = "no-gpu"
    pod = {
        "containers": [container],
        "volumes": volumes,
        "securityContext": {**who, "seccompProfile": {"type": "RuntimeDefault"}},
        "nodeSelector": {"rackwright/gpu-type": job.gpu_type} if job.gpu_type else {},
        "priorityClassName": priority_class,
        "terminationGracePeriodSeconds": offer["grace"] if borrows else 30,
        "activeDeadlineSeconds": job.time or None,
        # Otherwise five minutes without its node's kubelet, as for a cut cable or a slow reboot,
        # would end a job that still runs, and delete the log of one that has ended.
        "tolerations": [
            {"key": f"node.kubernetes.io/{taint}", "operator": "Exists", "effect": "NoExecute"}
            for taint in ("not-ready", "unreachable")
        ],
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
    }
    # A job that is preempted or drained starts again. One that fails or outgrows its scratch does
    # not. A node that is short of something sets this condition too; the head counts those.
    again = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"generateName": f"{job.name}-"},
        "spec": {
            "backoffLimit": 0,
            "podFailurePolicy": {"rules": [again]},
            "ttlSecondsAfterFinished": _KEPT_SECONDS,
            "template": {"spec": pod},
        },
    }
