"""Moves a waiting job into its user's guarantee when that has room, and out when it is spent.

Slurm's own way, a list of QOS, is unsafe in 24.11.5: an array crashes the controller, and a restart
makes every running borrower guaranteed.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from .slurm import Job


def moves(
    jobs: list[Job], guarantees: dict[str, Any], spent: set[tuple[str, str]]
) -> Iterator[list[str]]:
    """The scontrol commands that are due.

    ``guarantees`` has the QOS and the GPUs of each account; those under "" are any other's.
    ``spent`` has an account and a uid, or * for all its users, for each budget that is spent.
    """
    held: Counter[tuple[str, str]] = Counter()
    for job in jobs:
        if job.state != "COMPLETING":
            held[job.uid, job.qos] += job.gpus
    for job in jobs:
        if not job.is_waiting or not job.gpus:
            continue
        qos, gpus = guarantees.get(job.account, guarantees[""])
        is_spent = not spent.isdisjoint([(job.account, "*"), (job.account, job.uid)])
        if job.qos.partition("-")[0] == "guaranteed" and (is_spent or job.qos != qos):
            yield job.update(QOS="borrowed")
        fits = not job.takes_whole_nodes and (gpus is None or held[job.uid, qos] + job.gpus <= gpus)
        if job.qos == "borrowed" and job.is_ready and fits and not is_spent:
            held[job.uid, qos] += job.gpus
            yield job.update(QOS=qos)
