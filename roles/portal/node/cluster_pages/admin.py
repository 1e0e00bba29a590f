"""Admin: the problems, the nodes out of service, the repairs, and everybody's idle jobs."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from typing import Any

from . import words
from .now import all_nodes
from .snapshot import Snapshot
from .visit import Page, Visit, message

_NAMES_SHOWN = 10


async def page(visit: Visit) -> Page:
    if not visit.visitor.is_admin:
        return message(403, "Only for admins", "This page is for the cluster's admins.")
    sources = visit.sources
    reading, kubernetes, head, idle = await asyncio.gather(
        sources.slurm.get(),
        sources.kubernetes(),
        sources.ask(visit.user, "problems"),
        sources.ask(visit.user, "idle"),
    )
    out = [(name, node) for name, node in all_nodes(reading, kubernetes) if node.is_out]
    problems = list(head.value["problems"]) if head.value else []
    problems += _in_slurm(reading.value, sources.settings) if reading.value else ()
    problems += [f"{words.plural(len(out), 'node')} out of service"] if out else ()
    values = {
        "slurm": reading,
        "kubernetes": kubernetes,
        "head": head,
        "idle": idle,
        "problems": visit.part("problems", problems),
        "out": visit.part("out", out),
        "repairs": visit.part("repairs", head.value.get("repairs", []) if head.value else []),
        "idle_jobs": visit.part("idle", idle.value["jobs"] if idle.value else []),
    }
    return Page("admin.html", values | {"tab": "admin", "refresh": 15})


def _in_slurm(snapshot: Snapshot, settings: dict[str, Any]) -> Iterator[str]:
    for reason, why in settings["stranded"].items():
        if jobs := [f"{job.id} of {job.user}" for job in snapshot.waiting if job.reason == reason]:
            yield f"Jobs that can never start, because {why}: {_some_of(jobs)}"
    if missing := [name for name in settings["compute_nodes"] if name not in snapshot.nodes]:
        yield f"Nodes that are in no partition: {_some_of(missing)}"


def _some_of(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
