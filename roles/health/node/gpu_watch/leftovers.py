"""The epilog: ends what a job's owner started outside the job, on its GPUs, while it ran."""

from __future__ import annotations

import contextlib
import os
import signal
import syslog
from pathlib import Path

from . import cards


def is_leftover(process: Path, job: cards.Job) -> bool:
    """Whether the job's owner started this process outside Slurm, after the job had begun."""
    status = dict(line.split(":", 1) for line in _lines(process / "status") if ":" in line)
    ticks = int("".join(_lines(process / "stat")).rpartition(")")[2].split()[19])
    return (
        int(status["Uid"].split()[0]) == job.uid
        and job.uid != 0
        and ticks / os.sysconf("SC_CLK_TCK") >= job.started
        # What Slurm tracks is Slurm's to end, and may be another job's.
        and not any("slurmstepd.scope/" in line for line in _lines(process / "cgroup"))
    )


def _lines(path: Path) -> list[str]:
    """The lines of a file in /proc, split only at newlines: a process's name may hold anything."""
    return path.read_bytes().decode(errors="replace").split("\n")


def clear() -> int:
    """Kills the leftovers of the job that has ended.

    It returns 0 even if nvidia-smi fails: reporting a sick GPU is the health check's work.
    """
    job_id = os.environ["SLURM_JOB_ID"]
    job = cards.job(job_id)
    (cards.STATE / "jobs" / job_id).unlink(missing_ok=True)
    if job is None:
        return 0
    try:
        for uuid, pid in cards.query("--query-compute-apps=gpu_uuid,pid"):
            with contextlib.suppress(OSError):
                if uuid in job.uuids and is_leftover(Path("/proc", pid), job):
                    os.kill(int(pid), signal.SIGKILL)
                    syslog.syslog(f"ended process {pid}, which job {job_id} left on {uuid}")
    except cards.SmiError as error:
        syslog.syslog(f"could not clear the GPUs of job {job_id}: {error}")
    return 0
