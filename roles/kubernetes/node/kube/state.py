"""The nodes and the queue, in the shape that slurm_state.py gives Slurm's."""

from __future__ import annotations

import json
import re
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from . import api, cordons, ledger, pods
from .api import Object

_SHARE_SECONDS = 14 * 86_400


def trouble(node: Object, gpus: int) -> tuple[str, str] | None:
    """The state and the reason of a node that takes no jobs, or None if it takes them."""
    conditions = cordons.conditions(node)
    ready = conditions.pop("Ready", {"status": "Unknown", "message": "it has not joined"})
    reason, offered = cordons.reason_of(node), cordons.offered_gpus(node)
    if ready["status"] != "True":
        return "unknown" if ready["status"] == "Unknown" else "down", reason or ready["message"]
    if reason is not None:
        return "cordoned", reason
    for condition in conditions.values():
        if condition["status"] == "True":
            return "down", condition["message"]
    if offered != gpus:
        return "down", f"the device plugin offers {offered} of {gpus} GPUs"
    return None


def summary(site: Any, nodes: list[Object], running: list[Object], jobs: list[Object]) -> Any:
    used: Counter[str] = Counter()
    # The numbers of jobs and of GPUs, by user and state.
    rows: dict[tuple[str, str], list[int]] = {}
    # A job that is over its user's quota has no pod yet, but counts as pending.
    owners = {ref["uid"] for pod in running for ref in pod["metadata"].get("ownerReferences", ())}
    specs = [(pod["metadata"], pod["spec"]) for pod in running] + [
        (job["metadata"], job["spec"]["template"]["spec"])
        for job in filter(pods.is_a_users, jobs)
        if job["metadata"]["uid"] not in owners and not job.get("status", {}).get("conditions")
    ]
    for metadata, spec in specs:
        user = site["users"].get(metadata["namespace"], [metadata["namespace"]])[0]
        row = rows.setdefault((user, "running" if "nodeName" in spec else "pending"), [0, 0])
        row[0] += 1
        row[1] += pods.gpus_of(spec)
        used[spec.get("nodeName", "")] += pods.gpus_of(spec)

    found, listed = {node["metadata"]["name"]: node for node in nodes}, []
    for name, (kind, count) in site["nodes"].items():
        fault = trouble(found.get(name, {"spec": {}}), count)
        state, reason = fault or ("ready", "")
        facts = {"name": name, "state": state, "responds": state != "unknown"}
        gpus = {
            "gpus": {kind: count} if count else {},
            "gpus_used": {kind: used[name]} if count else {},
        }
        listed.append({**facts, "in_service": not fault, "reason": reason, **gpus})
    queue = [
        {"user": user, "state": state, "jobs": job_count, "gpus": gpu_count}
        for (user, state), (job_count, gpu_count) in rows.items()
    ]
    return {"nodes": listed, "queue": queue}


def now() -> Any:
    jobs = api.items("/apis/batch/v1/jobs?fieldSelector=status.successful%3D0")
    return summary(api.site(), api.items("/api/v1/nodes"), pods.unfinished(), jobs)


def metrics() -> Iterator[str]:
    state = now()
    for node in state["nodes"]:
        name = node["name"]
        yield _sample("node_state", 1, node=name, state=node["state"], reason=node["reason"])
        for flag in ("responds", "in_service"):
            yield _sample(f"node_{flag}", int(node[flag]), node=name)
        for metric, key in (("gpus", "gpus"), ("gpus_allocated", "gpus_used")):
            yield from (_sample(metric, n, node=name, type=kind) for kind, n in node[key].items())
    for row in state["queue"]:
        for metric, key in (("jobs", "jobs"), ("job_gpus", "gpus")):
            yield _sample(metric, row[key], user=row["user"], state=row["state"])

    end, shares = int(time.time()), api.site()["shares"]
    start, spent = end - _SHARE_SECONDS, Counter[str]()
    for _, account, _, gpus, _, started, ended in ledger.runs(start, end):
        spent[account] += gpus * max(0, (ended or end) - max(started, start))
    for account, share in shares.items():
        yield _sample("share_entitled", share / sum(shares.values()), account=account)
        yield _sample("share_used", spent[account] / (sum(spent.values()) or 1), account=account)


def _sample(name: str, value: float, **labels: str) -> str:
    """One line in Prometheus's text format."""
    # Prometheus knows none of JSON's escapes for control characters.
    texts = (re.sub(r"[\x00-\x1f]", " ", text) for text in labels.values())
    pairs = (f"{key}={json.dumps(text, ensure_ascii=False)}" for key, text in zip(labels, texts))
    return f"kubernetes_{name}{{{','.join(pairs)}}} {value}"
