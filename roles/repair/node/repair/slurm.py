"""On the head: a repair's readings, drains and test job in Slurm."""

from __future__ import annotations

import math
import re
import time
from typing import Any

from . import trial
from .commands import run
from .facts import Drain, Seen
from .rounds import StepError
from .schedulers import Job, Prefixes, by_reason, yield_to_an_admin

RESERVATION = "rackwright-repair-"
# In these states somebody has plans for the node, although it may not be drained.
_PLANNED = ("maintenance", "reboot", "power", "future")
# How Slurm's reason begins for a node that has registered with too little memory or too few GPUs.
_LACKS_HARDWARE = ("Low ", "gres/")
# The test job's program tests the one GPU that CUDA sees.
_ON_EACH_GPU = """
[ -n "${CUDA_VISIBLE_DEVICES:-}" ] || exec python3 -IS -c "$0"
for gpu in $(echo "$CUDA_VISIBLE_DEVICES" | tr , ' '); do
    CUDA_VISIBLE_DEVICES=$gpu python3 -IS -c "$0" || exit
done
"""


def nodes(prefixes: Prefixes) -> dict[str, Seen]:
    # In this order, a job that ends meanwhile is seen twice, and never missed.
    running = _nodes_with_jobs("RUNNING,SUSPENDED,STOPPED,CONFIGURING")
    completing = _nodes_with_jobs("COMPLETING")
    listing = run("sinfo", "-ahN", "-O", "NodeList:0|,StateComplete:0|,Reason:0")
    rows = (row for line in listing.splitlines() if len(row := line.split("|", 2)) == 3)
    return {
        name: Seen(
            whose_drain(state, reason.strip(), prefixes),
            responds=not re.search("not_responding|unknown", state),
            has_jobs=name in running | completing,
            is_only_completing=name in completing - running,
            is_spoken_for=any(word in state for word in _PLANNED),
        )
        for name, state, reason in rows
    }


def _nodes_with_jobs(states: str) -> set[str]:
    lists = ",".join(set(run("squeue", "-ah", "-t", states, "-o", "%N").split()))
    return set(run("scontrol", "show", "hostnames", lists).split()) if lists else set()


def whose_drain(state: str, reason: str, prefixes: Prefixes) -> Drain:
    is_invalid = "invalid_reg" in state and reason.startswith(_LACKS_HARDWARE)
    if is_invalid or reason.startswith("Kill task failed"):
        return Drain.SLURM
    if "drain" in state:
        return by_reason(reason, prefixes)
    # An admin's DOWN or FAIL has a reason of its own.
    is_down = bool({"down", "fail"} & set(state.split("+")))
    is_set_by_hand = is_down and not reason.startswith("Not responding")
    return Drain.SOMEBODY_ELSE if is_set_by_hand else Drain.NOBODY


def drain(node: str, reason: str) -> None:
    run("scontrol", "update", f"NodeName={node}", "State=DRAIN", f"Reason={reason}")


def run_job(node: str, facts: dict[str, Any], prefixes: Prefixes) -> str:
    """Slurm starts no job on a drained node, so for this one a reservation keeps the others off."""
    reserve(node)
    yield_to_an_admin(nodes(prefixes)[node])
    run("scontrol", "update", f"NodeName={node}", "State=RESUME")
    # It runs as root, who has no limit or budget.
    options = [f"--reservation={RESERVATION}{node}", f"--nodelist={node}", "--immediate=120"]
    options += [f"--partition={facts['partition']}", "--job-name=rackwright-repair", "--time=5"]
    options += ["--ntasks=1", "--cpus-per-task=1", f"--mem={facts['memory']}M", "--chdir=/"]
    options += [f"--gres=gpu:{facts['gpus']}"] if facts["gpus"] else []
    job = ("sh", "-c", _ON_EACH_GPU, trial.PROGRAM.read_text())
    return trial.judge(run("srun", *options, *job, seconds=480), facts["gpus"], facts["cards"])


def reserve(node: str) -> None:
    """It lasts a year, so that an untested node stays out however long the head is down."""
    fields = (f"Nodes={node}", "Users=root", "StartTime=now", "Duration=infinite")
    if node not in reserved():
        name = f"ReservationName={RESERVATION}{node}"
        run("scontrol", "create", "reservation", name, *fields, "Flags=OVERLAP,IGNORE_JOBS")


def reserved() -> list[str]:
    listing = run("scontrol", "-o", "show", "reservation")
    return re.findall(rf"(?m)^ReservationName={RESERVATION}(\S+)", listing)


def unreserve(node: str) -> None:
    run("scontrol", "delete", f"ReservationName={RESERVATION}{node}")


def seconds_to_miss_a_node() -> int:
    found = re.search(r"(?m)^SlurmdTimeout\s*= (\d+)", run("scontrol", "show", "config"))
    if not found:
        raise StepError("Slurm does not show its SlurmdTimeout")
    return int(found[1]) + 60


def jobs_on(node: str, since: float) -> list[Job]:
    """A requeued job has a row for each run. Only its own node can report that it is complete."""
    start = time.strftime("%FT%T", time.localtime(max(since, 86_400)))
    fields = "JobIDRaw,User,State,Start,End,TimelimitRaw"
    listing = run("sacct", "-aDXnP", f"--nodelist={node}", f"--starttime={start}", "-o", fields)
    rows = (line.split("|") for line in listing.splitlines())
    return [
        Job(
            job,
            user,
            state.split()[0],
            int(began),
            _number(end),
            60 * _number(minutes),
            is_over=state == "COMPLETED",
        )
        for job, user, state, began, end, minutes in rows
        if began.isdigit()
    ]


def _number(text: str) -> float:
    return int(text) if text.isdigit() else math.inf
