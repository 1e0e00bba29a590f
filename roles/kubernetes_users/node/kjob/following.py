"""Follows a job through its waits and its pods, to its end."""

from __future__ import annotations

import subprocess
import sys
import time

from . import kubectl, progress
from .progress import Progress
from .values import MistakeError, suggest

_POLL_SECONDS = 3
# A job that still runs this long after its log has ended has only lost the connection.
_LAG_SECONDS = 60


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def jobs() -> list[Progress]:
    return progress.of_all(kubectl.listed("jobs,pods,events"))


def among(listed: list[Progress], name: str) -> Progress:
    by_name = {job.name: job for job in listed}
    if name not in by_name:
        raise MistakeError(f"you have no job {name[:60]!r}", suggest(name, by_name))
    return by_name[name]


def follow(name: str) -> int:
    hint = f"{name} goes on. `kjob logs {name}` follows it, and `kjob cancel {name}` ends it."
    try:
        job = _until_it_stops(name)
    except KeyboardInterrupt:
        say(f"\n{hint}")
        return 130
    except kubectl.KubectlError:
        say(hint)
        raise
    say(": ".join(filter(None, [f"{name} is {job.state}", job.detail])))
    if job.state == "stuck":
        say(f"It keeps trying, and keeps its GPUs, until `kjob cancel {name}`.")
    return int(job.state != "done")


def _until_it_stops(name: str) -> Progress:
    told, shown, ended = "", "", 0.0
    while True:
        job = among(jobs(), name)
        is_new = job.pod != shown
        is_cut_off = job.state == "running" and time.time() - ended > _LAG_SECONDS
        if job.has_log and (is_new or is_cut_off):
            if is_new:
                say(f"{name} is on {job.node}")
            since = [] if is_new else [f"--since={round(time.time() - ended)}s"]
            done = subprocess.run(kubectl.argv("logs", "--follow", job.pod, *since), check=False)
            if not done.returncode or job.is_over:
                shown, ended = job.pod, time.time()
                continue
        elif job.is_over or job.state == "stuck":
            return job
        elif job.state == "waiting" and job.detail and job.detail != told:
            say(f"{name} waits: {job.detail}")
            told = job.detail
        time.sleep(_POLL_SECONDS)
