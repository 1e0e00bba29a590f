"""Follows a job through its waits and its pods, to its end."""

from __future__ import annotations

import subprocess
import sys
import time

from . import kubectl, progress
from .progress import Progress
from .values import MistakeError, suggest

_POLL_SECONDS = 3
# If a job still runs this long after its log has ended, the connection to the log was lost.
_LAG_SECONDS = 60


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def jobs() -> list[Progress]:
    return progress.of_all(kubectl.listed("jobs,pods,events"))


def among(listed: list[Progress], name: str) -> Progress:
    """The listed job of this name. Raises MistakeError if there is none."""
    by_name = {job.name: job for job in listed}
    if name not in by_name:
        raise MistakeError(f"you have no job {name[:60]!r}", suggest(name, by_name))
    return by_name[name]


def follow(name: str) -> int:
    """Prints a job's log until the job ends or is stuck. Returns kjob's exit status."""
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
    return 0 if job.state == "done" else 1


def _until_it_stops(name: str) -> Progress:
    last_reason, shown_pod, log_ended = "", "", 0.0
    while True:
        job = among(jobs(), name)
        is_new = job.pod != shown_pod
        is_cut_off = job.state == "running" and time.time() - log_ended > _LAG_SECONDS
        if job.has_log and (is_new or is_cut_off):
            if is_new:
                say(f"{name} is on {job.node}")
            since = [] if is_new else [f"--since={round(time.time() - log_ended)}s"]
            done = subprocess.run(kubectl.argv("logs", "--follow", job.pod, *since), check=False)
            if not done.returncode or job.is_over:
                shown_pod, log_ended = job.pod, time.time()
                continue
        elif job.is_over or job.state == "stuck":
            return job
        elif job.state == "waiting" and job.detail and job.detail != last_reason:
            say(f"{name} waits: {job.detail}")
            last_reason = job.detail
        time.sleep(_POLL_SECONDS)
