"""Prints plans and summaries. Hosts with the same change or outcome share a line."""

import textwrap
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from rackwright.cli.output import plural
from rackwright.common import hostlist
from rackwright.engine.changes import Change
from rackwright.engine.session import HostRun, Session, visible
from rackwright.rolekit.resources import Phase

if TYPE_CHECKING:
    from rackwright.verify.runner import Result

T = TypeVar("T")


class _PlanLine(NamedTuple):
    phase: Phase
    summary: str
    diff: str


def print_plan(session: Session, diffs: bool) -> None:
    planned = [
        (_PlanLine(change.phase, change.summary, change.diff if diffs else ""), run)
        for run in session.runs.values()
        for change in visible(run.planned)
    ]
    planned.sort(key=lambda pair: pair[0].phase)
    previous = None
    for (phase, summary, diff), hosts in _grouped(planned):
        if phase != previous:
            print(f"{phase.name.lower()}:")
            previous = phase
        print(f"  {hosts}: {summary}")
        if diff:
            print(textwrap.indent(diff, " " * 6))


def print_summary(session: Session) -> None:
    runs = session.runs.values()
    for effect in dict.fromkeys(effect for run in runs for effect in run.effects):
        print(f"note: {effect}")
    for blocker, hosts in _grouped((blocker, run) for run in runs for blocker in run.blockers):
        print(f"blocker on {hosts}: {blocker.cause}\n  fix: {blocker.fix}")
    rows = _grouped((_outcome(run), run) for run in runs)
    width = min(40, max(len(hosts) for _, hosts in rows))
    for outcome, hosts in rows:
        print(f"{hosts:{width}}  {outcome}".replace("\n", "\n    "))


def as_json(session: Session, applied: bool) -> dict[str, Any]:
    hosts = {
        name: {
            "status": run.status,
            "changes": [
                _change_as_json(item) for item in visible(run.applied if applied else run.planned)
            ],
            "blockers": [vars(blocker) for blocker in run.blockers],
            "notes": run.effects,
            "reboot": run.reboot_reason,
            "error": run.unreachable or run.failure,
        }
        for name, run in session.runs.items()
    }
    return {
        "ok": all(run.is_sound for run in session.runs.values()),
        "changes": sum(len(host["changes"] or ()) for host in hosts.values()),
        "hosts": hosts,
    }


def check_line(result: "Result") -> str:
    """A check's result as one heading, with any further lines indented below it.

    Each check has one heading, so the number of headings matches the totals.
    """
    first, *others = result.message.splitlines() or [""]
    heading = f"{result.outcome.upper()} {result.host}: {first} [{result.check}]"
    return "\n    ".join([heading, *others])


def _change_as_json(change: Change) -> dict[str, str]:
    phase = change.phase.name.lower()
    return {"phase": phase, "role": change.role, "summary": change.summary, "diff": change.diff}


def _outcome(run: HostRun) -> str:
    done = plural(len(visible(run.applied)), "change")
    return {
        "out-of-service": f"out of service: {run.out_of_service}",
        "unreachable": f"unreachable: {run.unreachable}",
        "failed": f"failed after {done}: {run.failure}",
        "blocked": f"blocked after {done}" if run.applied else "blocked",
        "needs-reboot": f"needs a reboot after {done}: {run.reboot_reason}\n"
        "fix: deploy with --reboot, which drains the node first",
        "changed": f"{done} made",
        "pending": f"{plural(len(visible(run.planned)), 'change')} to make",
        "unchanged": "unchanged",
    }[run.status]


def _grouped(pairs: Iterable[tuple[T, HostRun]]) -> list[tuple[T, str]]:
    """Each distinct value, with a hostlist of the hosts that have it."""
    names: dict[T, list[str]] = {}
    for key, run in pairs:
        names.setdefault(key, []).append(run.node.name)
    return [(key, hostlist.compress(hosts)) for key, hosts in names.items()]
