#!/usr/bin/python3 -IS
"""Prints Slurm's nodes and queue as JSON; with --metrics, also fair share, for Prometheus."""

from __future__ import annotations

import json
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any


def rows(*argv: str) -> list[list[str]]:
    """Runs a Slurm command, and splits each line of its output at every |."""
    done = subprocess.run(argv, capture_output=True, check=False)
    if done.returncode:
        sys.exit(done.stderr.decode(errors="replace").strip() or f"{argv[0]} failed")
    return [line.split("|") for line in done.stdout.decode(errors="replace").split("\n") if line]


def gpus_in(text: str) -> dict[str, int]:
    """Counts GPUs by type, in text such as gpu:a100:8 or gres/gpu:a100=8.

    Without a type, Slurm writes gpu:8 or gpu:(null):8.
    """
    found = re.findall(r"\bgpu:(?:([\w.+-]+)[:=]|\(null\):)?(\d+)", text)
    return {kind or "untyped": int(count) for kind, count in found}


def nodes() -> list[dict[str, Any]]:
    fields = "NodeList:0|,StateComplete:0|,Gres:0|,GresUsed:0|,Reason:0"
    found = {}
    for row in rows("sinfo", "-ahN", "-O", fields):
        if len(row) < 5:  # the rest of a reason with a line break in it
            continue
        name, state, offered, used, *rest = row
        reason = "|".join(rest).strip()
        is_silent = "not_responding" in state
        found[name] = {
            "name": name,
            "state": state,
            "responds": not is_silent,
            "in_service": not is_silent and not re.search("down|drain|fail|inval|unknown", state),
            "reason": "" if reason == "none" else reason,
            "gpus": gpus_in(offered),
            "gpus_used": gpus_in(used),
        }
    return list(found.values())


def queue() -> list[dict[str, Any]]:
    """The numbers of jobs and GPUs that each user has running, and has pending."""
    jobs: Counter[tuple[str, str]] = Counter()
    gpus: Counter[tuple[str, str]] = Counter()
    for user, state, tres in rows("squeue", "-ahr", "-O", "UserName:0|,State:0|,tres-alloc:0"):
        key = (user, "pending" if state == "PENDING" else "running")
        untyped = re.search(r"gres/gpu=(\d+)", tres)
        jobs[key] += 1
        gpus[key] += int(untyped[1]) if untyped else sum(gpus_in(tres).values())
    return [
        {"user": user, "state": state, "jobs": jobs[user, state], "gpus": gpus[user, state]}
        for user, state in sorted(jobs)
    ]


def sample(name: str, value: object, **labels: str) -> str:
    """One line in Prometheus's text format."""
    # Prometheus knows none of JSON's escapes for control characters.
    plain = {key: re.sub(r"[\x00-\x1f]", " ", text) for key, text in labels.items()}
    pairs = (f"{key}={json.dumps(text, ensure_ascii=False)}" for key, text in plain.items())
    return f"slurm_{name}{{{','.join(pairs)}}} {value}"


def metrics() -> Iterator[str]:
    for node in nodes():
        name = node["name"]
        yield sample("node_state", 1, node=name, state=node["state"], reason=node["reason"])
        yield sample("node_responds", int(node["responds"]), node=name)
        yield sample("node_in_service", int(node["in_service"]), node=name)
        for kind, count in node["gpus"].items():
            yield sample("gpus", count, node=name, type=kind)
            yield sample("gpus_allocated", node["gpus_used"].get(kind, 0), node=name, type=kind)
    for row in queue():
        yield sample("jobs", row["jobs"], user=row["user"], state=row["state"])
        yield sample("job_gpus", row["gpus"], user=row["user"], state=row["state"])
    fields = "Account,User,NormShares,EffectvUsage,FairShare"
    for account, user, *values in rows("sshare", "-anP", "-o", fields):
        for name, value in zip(("share_entitled", "share_used", "fair_share"), values):
            if re.fullmatch(r"[0-9.]+", value) and account.strip() != "root":
                yield sample(name, value, account=account.strip(), user=user)


if __name__ == "__main__":
    if "--metrics" in sys.argv:
        sys.stdout.buffer.write("".join(f"{line}\n" for line in metrics()).encode())
    else:
        print(json.dumps({"nodes": nodes(), "queue": queue()}))
