"""The service's loop."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import borrowers, owners, slurm

SETTINGS = Path("/etc/rackwright/tending.json")
POLL_SECONDS = 10


def endings(jobs: list[slurm.Job], grace: int, now: float) -> Iterator[list[str]]:
    """Ends each preempted batch script whose grace is over, just before Slurm would.

    Slurm requeues it either way, but a job that Slurm ended stays marked, and runs once more after
    it has finished.
    """
    for job in jobs:
        is_over = job.preempted_at is not None and now >= job.preempted_at + grace
        if job.state == "RUNNING" and job.is_batch and is_over:
            yield ["scancel", "--batch", "--signal=KILL", job.id]


def spent_budgets(notices: Path, now: float) -> set[tuple[str, str]]:
    # There is no file before the first count.
    rows = (
        [line.split("|") for line in notices.read_text().splitlines()] if notices.exists() else []
    )
    return {(row[0], row[1]) for row in rows if now < int(row[2]) and row[3] == "spent"}


def commands(settings: dict[str, Any], now: float) -> list[list[str]]:
    """All that is due. A job is moved at most once in a round."""
    jobs = slurm.jobs()
    due: list[list[str]] = []
    for owner in settings["owners"]:
        if waiting := owners.candidates(jobs, owner):
            on_nodes = slurm.jobs(f"--nodelist={','.join(owner['gpus'])}")
            serving = slurm.nodes_in_service(owner["partition"])
            gpus = sum(count for node, count in owner["gpus"].items() if node in serving)
            due += owners.moves(waiting, on_nodes, gpus, owner)
    if settings["guarantees"]:
        moved = {command[2].removeprefix("JobId=") for command in due}
        spent = spent_budgets(Path(settings["notices"]), now) if settings["notices"] else set()
        others = [job for job in jobs if job.id not in moved]
        due += borrowers.moves(others, settings["guarantees"], spent)
    if settings["grace"]:
        due += endings(jobs, settings["grace"], now)
    return due


def tend(settings: dict[str, Any]) -> None:
    try:
        due = commands(settings, time.time())
    except subprocess.SubprocessError as error:
        # A part of the queue would make a full guarantee seem to have room.
        print(error, file=sys.stderr, flush=True)
        return
    for command in due:
        print(*command, flush=True)
        try:
            slurm.run(*command)
        except subprocess.SubprocessError as error:
            # Its job may have just started or ended. The other commands still have to run.
            print(error, file=sys.stderr, flush=True)


def main() -> None:
    settings = json.loads(SETTINGS.read_text())
    os.environ["SLURM_TIME_FORMAT"] = "%s"
    while True:
        tend(settings)
        time.sleep(POLL_SECONDS)
