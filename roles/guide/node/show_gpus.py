#!/usr/bin/python3 -IS
"""Shows the free GPUs, who holds the others, and why your jobs wait."""

from __future__ import annotations

import argparse
import json
import os
import pwd
import re
import subprocess
import sys
from collections import Counter
from typing import Any

# Without a type, Slurm writes gpu:8 or gpu:(null):8.
GRES = r"\bgpu:(?:([\w.+-]+):|\(null\):)?(\d+)"
REASONS = {
    "Resources": "it is next, and waits for GPUs, CPUs or memory to come free",
    "Priority": "other jobs are ahead of it; `sprio` shows why",
    "QOSMaxGRESPerUser": "you hold all your guaranteed GPUs; it starts when enough are free",
    "QOSMaxJobsPerUserLimit": "you already have a job in the interactive lane",
    "Dependency": "it waits for another job",
    "DependencyNeverSatisfied": "the job that it waits for has failed; cancel it",
    "BeginTime": "its start time has not come; a requeued job waits two minutes",
    "JobHeldUser": "you hold it; run `scontrol release`",
    "JobHeldAdmin": "an admin holds it",
    "JobArrayTaskLimit": "its array already runs as many tasks as you allowed",
    "ReqNodeNotAvail": "a node that it needs is out of service or reserved",
    "Nodes": "the nodes that it needs are out of service, or their owners go first",
    "None": "the scheduler has yet to look at it",
}


def rows(command: str, fields: str, *options: str) -> list[list[str]]:
    columns = ",".join(f"{field}:0|" for field in fields.split())
    argv = [command, "--noheader", *options, "--Format", columns]
    # A user's own SQUEUE_ and SINFO_ variables would change the output.
    env = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SINFO_"))}
    done = subprocess.run(argv, capture_output=True, text=True, env=env, check=False)
    if done.returncode:
        sys.exit(f"gpus: Slurm does not answer: {done.stderr.strip()}")
    return [line.split("|")[:-1] for line in done.stdout.splitlines()]


def counted(pattern: str, text: str) -> Counter[str]:
    """Sums GPUs by type. The pattern's two groups match the type and the number."""
    counts: Counter[str] = Counter()
    for kind, number in re.findall(pattern, text):
        counts[kind or "untyped"] += int(number)
    return counts


def survey(me: str) -> dict[str, Any]:
    """The GPUs of each type, who holds them, and the waiting jobs of the user ``me``."""
    types: dict[str, Counter[str]] = {}
    nodes = {row[0]: row for row in rows("sinfo", "NodeList Gres GresUsed StateComplete", "-aN")}
    for _, offered, used, state in nodes.values():
        busy = counted(GRES, used)
        is_out = re.search("down|drain|fail|maint|not_responding|unknown|inval", state)
        for kind, count in counted(GRES, offered).items():
            idle = "out_of_service" if is_out else "free"
            tally = types.setdefault(kind, Counter(total=0, free=0, out_of_service=0))
            tally.update({"total": count, idle: count - busy[kind]})
    holders: dict[tuple[str, str], Counter[str]] = {}
    waiting = []
    fields = "JobArrayID UserName State QOS tres-alloc StartTime Reason"
    for job, user, state, qos, held, start, reason, *_ in rows("squeue", fields, "-a"):
        if state != "PENDING":
            typed = counted(r"gres/gpu:([\w.+-]+)=(\d+)", held)
            # gres/gpu=N counts all the job's GPUs. Those that no type accounts for are untyped.
            rest = counted(r"gres/gpu()=(\d+)", held) - Counter(untyped=sum(typed.values()))
            for kind, count in (typed + rest).items():
                tally = holders.setdefault((user, kind), Counter(gpus=0, borrowed=0))
                tally.update(gpus=count, borrowed=count if qos == "borrowed" else 0)
        elif user == me:
            why = REASONS.get(re.split(r"[ ,]", reason)[0], reason)
            waiting.append({"job": job, "reason": reason, "why": why, "expected_start": start})
    return {
        "types": [{"type": kind, **tally} for kind, tally in sorted(types.items())],
        "holders": [{"user": u, "type": kind, **n} for (u, kind), n in sorted(holders.items())],
        "waiting": waiting,
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="gpus", description=__doc__)
    parser.add_argument("--json", action="store_true", help="print the same as JSON")
    as_json = parser.parse_args().json
    found = survey(pwd.getpwuid(os.getuid()).pw_name)
    if as_json:
        print(json.dumps(found))
        return
    print(f"{'TYPE':16} {'FREE':>5} {'TOTAL':>6} {'OUT OF SERVICE':>15}")
    for row in found["types"]:
        print("{type:16} {free:5} {total:6} {out_of_service:15}".format(**row))
    if found["holders"]:
        print(f"\n{'USER':16} {'TYPE':16} {'GPUS':>5} {'BORROWED':>9}")
    for row in found["holders"]:
        print("{user:16} {type:16} {gpus:5} {borrowed:9}".format(**row))
    for row in found["waiting"]:
        start = row["expected_start"]
        expected = f" Expected start: {start}." if start[:1].isdigit() else ""
        print(f"\nYour job {row['job']} waits: {row['why']}.{expected}")


if __name__ == "__main__":
    main()
