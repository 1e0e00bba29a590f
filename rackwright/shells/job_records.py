"""What accounting knows of a job, and how the logs speak of it."""

import re
from typing import NamedTuple

from rackwright.common import hostlist
from rackwright.common.errors import RackwrightError
from rackwright.engine.channel import Channel

# These lines of the kernel's name no job, but say why one died.
KERNELS_TROUBLE = "NVRM|[Oo]ut of memory|oom-kill|segfault|not responding|I/O error"
# The kernel's line can come a little after Slurm has noted the end.
_AFTERMATH_SECONDS = 10
_MOST_TASKS = 200


class Job(NamedTuple):
    # One sentence for each run: a job may have been requeued, or be an array.
    runs: list[str]
    nodes: list[str]
    submitted: int
    started: int | None
    ended: int | None
    # A regular expression for the lines that name it.
    pattern: str


def look_up(controller: Channel, job: str) -> Job:
    fields = "JobID,JobIDRaw,User,State,ExitCode,NodeList,Submit,Start,End"
    sacct = ("env", "SLURM_TIME_FORMAT=%s", "sacct", "-anPXD", "-j", job, "-o", fields)
    rows = [line.split("|") for line in controller.run("ask accounting", *sacct).splitlines()]
    if not rows:
        raise RackwrightError(f"accounting knows no job {job}", "give an id that `sacct` shows")
    if len(rows) > _MOST_TASKS:
        raise RackwrightError(f"job {job} has {len(rows)} tasks", f"name one, like {rows[0][0]}")
    runs, nodes, numbers = [], [], {job}
    for name, number, user, state, status, where, *_ in rows:
        has_run = not where.startswith("None")
        nodes += hostlist.expand(where) if has_run else []
        numbers.add(number)
        ending = f" on {where}, exit code {status}" if has_run else ""
        runs.append(f"job {name} of {user}: {state}{ending}")
    submits, starts, ends = ([int(row[n]) for row in rows if row[n].isdigit()] for n in (6, 7, 8))
    ids = "|".join(map(re.escape, sorted(numbers)))
    return Job(
        runs,
        list(dict.fromkeys(nodes)),
        min(submits),
        min(starts, default=None),
        max(ends) + _AFTERMATH_SECONDS if len(ends) == len(rows) else None,
        # As in JobId=7, StepId=7.0, job 7, job_7, jobs/7 and [7.batch].
        rf"(?i)(?:job(?:_?id|s)?|stepid)[ =_:/]+(?:{ids})(?![0-9])|^\[(?:{ids})\.",
    )
