"""On the head: what Slurm says of nodes and jobs, and the drains and reservations of a repair."""

from __future__ import annotations

import math
import os
import re
import subprocess
import time
from typing import NamedTuple

from .facts import Drain, Seen
from .rounds import StepError

RESERVATION = "rackwright-repair-"
# In these states somebody has plans for the node, although it may not be drained.
_PLANNED = ("maintenance", "reboot", "power", "future")
# How Slurm's reason begins for a node that has registered with too little.
_TOO_LITTLE = ("Low ", "gres/")
# Slurm takes a while to end a job at its time limit.
_OVERRUN_SECONDS = 300


class Job(NamedTuple):
    id: str
    user: str
    state: str
    start: float
    # These two are infinite while there is none.
    end: float
    limit: float

    @property
    def may_run_until(self) -> float:
        return self.start + self.limit + _OVERRUN_SECONDS


def run(*argv: str, seconds: int = 60) -> str:
    try:
        done = subprocess.run(
            argv,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            env=os.environ | {"SLURM_TIME_FORMAT": "%s"},
            timeout=seconds,
            check=False,
        )
    except OSError as error:
        raise StepError(f"{argv[0]} does not start: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise StepError(f"{argv[0]} has not ended within {seconds} s") from None
    if done.returncode:
        said = "; ".join((done.stderr or done.stdout).strip().splitlines()[-2:])
        raise StepError(said or f"{argv[0]} has failed")
    return done.stdout


def nodes(prefixes: dict[str, str]) -> dict[str, Seen]:
    """Every node in a partition. ``prefixes`` has how each of our kinds of drain begins."""
    # In this order, a job that ends meanwhile is seen twice, and never missed.
    running = _nodes_with_jobs("RUNNING,SUSPENDED,STOPPED,CONFIGURING")
    completing = _nodes_with_jobs("COMPLETING")
    listing = run("sinfo", "-ahN", "-O", "NodeList:0|,StateComplete:0|,Reason:0")
    rows = (row for line in listing.splitlines() if len(row := line.split("|", 2)) == 3)
    return {
        name: Seen(
            whose_drain(state, reason.strip(), prefixes),
            responds_to_slurm=not re.search("not_responding|unknown", state),
            has_jobs=name in running | completing,
            is_only_completing=name in completing - running,
            is_spoken_for=any(word in state for word in _PLANNED),
        )
        for name, state, reason in rows
    }


def _nodes_with_jobs(states: str) -> set[str]:
    lists = ",".join(set(run("squeue", "-ah", "-t", states, "-o", "%N").split()))
    return set(run("scontrol", "show", "hostnames", lists).split()) if lists else set()


def whose_drain(state: str, reason: str, prefixes: dict[str, str]) -> Drain:
    is_invalid = "invalid_reg" in state and reason.startswith(_TOO_LITTLE)
    if is_invalid or reason.startswith("Kill task failed"):
        return Drain.SLURM
    if "drain" in state:
        ours = (Drain[kind] for kind, prefix in prefixes.items() if reason.startswith(prefix))
        return next(ours, Drain.SOMEBODY_ELSE)
    # An admin's DOWN or FAIL has a reason of its own.
    is_set_by_hand = re.search("down|fail", state) and not reason.startswith("Not responding")
    return Drain.SOMEBODY_ELSE if is_set_by_hand else Drain.NOBODY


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


def deafness_seconds() -> int:
    """How long a node can have been gone while Slurm still takes it for present."""
    found = re.search(r"(?m)^SlurmdTimeout\s*= (\d+)", run("scontrol", "show", "config"))
    if not found:
        raise StepError("Slurm does not show its SlurmdTimeout")
    return int(found[1]) + 60


def jobs_on(node: str, since: float) -> list[Job]:
    """The jobs that were on a node since then. A requeued one has a row for each run."""
    start = time.strftime("%FT%T", time.localtime(max(since, 86_400)))
    fields = "JobIDRaw,User,State,Start,End,TimelimitRaw"
    listing = run("sacct", "-aDXnP", f"--nodelist={node}", f"--starttime={start}", "-o", fields)
    rows = (line.split("|") for line in listing.splitlines())
    return [
        Job(job, user, state.split()[0], int(began), _number(end), 60 * _number(minutes))
        for job, user, state, began, end, minutes in rows
        if began.isdigit()
    ]


def _number(text: str) -> float:
    return int(text) if text.isdigit() else math.inf
