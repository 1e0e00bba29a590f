"""Lets owners' waiting jobs preempt other people's on the nodes that they paid for.

The right to preempt holds in all of a job's partitions. So a job has it only while it waits for its
own nodes alone, and goes back to what it was when there is nothing to take back.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .slurm import Job

# This starts the admin's comment of a job that was moved. Its QOS and partitions follow.
_MOVED_FROM = "moved-from:"


def candidates(jobs: list[Job], owner: dict[str, Any]) -> list[Job]:
    """The waiting jobs that could run on these nodes."""
    waiting = (job for job in jobs if job.is_waiting and job.account == owner["group"])
    return [job for job in waiting if owner["partition"] in job.partitions]


def moves(
    waiting: list[Job], on_nodes: list[Job], gpus_in_service: int, owner: dict[str, Any]
) -> Iterator[list[str]]:
    """The scontrol commands that are due, given the jobs that run on the owner's nodes."""
    own = [job for job in on_nodes if job.account == owner["group"]]
    room = gpus_in_service - sum(job.gpus for job in own)
    has_outsiders = len(own) < len(on_nodes)
    # Those that have the right already come first, so that no preemption is in vain.
    for job in sorted(waiting, key=lambda job: job.qos != "owner"):
        is_held_back = not job.is_ready or job.reason.startswith(("BeginTime", "Assoc"))
        is_due = has_outsiders and not is_held_back and job.gpus <= room
        room -= job.gpus if is_due else 0
        was_moved = job.qos == "owner" and job.admin_comment.startswith(_MOVED_FROM)
        if is_due and job.qos not in ("owner", "normal"):
            comment = f"{_MOVED_FROM}{job.qos}:{','.join(job.partitions)}"
            yield job.update(Partition=owner["partition"], QOS="owner", AdminComment=comment)
        elif was_moved and not is_due:
            _, qos, partitions = job.admin_comment.split(":")
            yield job.update(Partition=partitions, QOS=qos, AdminComment="")
