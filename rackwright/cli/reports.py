"""Prints plans and summaries. Hosts with the same change or outcome share a line."""

import sys
import textwrap
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from rackwright.cli import plan_summary
from rackwright.cli.output import coloured, coloured_diff, grouped, plural, shortened
from rackwright.common.errors import printable
from rackwright.engine.changes import Change, Kind
from rackwright.engine.session import HostRun, Session, visible
from rackwright.history.reverts import Revert
from rackwright.rolekit.resources import Phase

if TYPE_CHECKING:
    from rackwright.verify.runner import Result

# The kinds of change whose diffs a plan shows.
NO_DIFFS, ALL_DIFFS = frozenset[Kind](), frozenset(Kind)
DIFFS_OF_EDITS = ALL_DIFFS - {Kind.ADDS_FILE}
_ROWS_SHOWN = 8


class _PlanLine(NamedTuple):
    phase: Phase
    summary: str
    diff: str


def print_reverts(reverts: Sequence[Revert]) -> None:
    """Goes to standard error, so that it is seen with --json too."""
    for revert in reverts:
        heading = f"warning: this checkout would revert changes of {revert.deploy.title}:"
        lines = [f"  {name}: {line[:200]}" for name, line in revert.lines[:_ROWS_SHOWN]]
        if revert.lines[_ROWS_SHOWN:]:
            lines.append(f"  and more: see `rackwright history --show {revert.deploy.number}`")
        print(coloured(printable(heading), "yellow", sys.stderr), file=sys.stderr)
        print(printable("\n".join(lines)), file=sys.stderr)
    if reverts:
        print("  fix: unless you mean to go back, update your checkout first", file=sys.stderr)


def print_plan(session: Session, diffs: Collection[Kind], reverts: Sequence[Revert]) -> None:
    runs = list(session.runs.values())
    planned = [
        (_PlanLine(c.phase, c.summary, c.diff if c.kind in diffs else ""), run.node.name)
        for run in runs
        for c in visible(run.planned)
    ]
    planned.sort(key=lambda pair: pair[0].phase)
    previous = None
    for (phase, summary, diff), hosts in grouped(planned):
        if phase != previous:
            print(coloured(f"{phase.name.lower()}:", "bold"))
            previous = phase
        print(f"  {hosts}: {summary}")
        if diff:
            print(textwrap.indent(coloured_diff(diff), " " * 6))
    if planned:
        print("", *plan_summary.lines(runs, reverts), sep="\n")
    print_summary(session, most_notes=_ROWS_SHOWN)


def print_summary(session: Session, most_notes: int | None = None) -> None:
    runs = list(session.runs.values())
    notes = dict.fromkeys(f"note: {effect}" for run in runs for effect in run.effects)
    for note in shortened(list(notes), most_notes or len(notes)):
        print(note)
    for blocker, hosts in grouped((one, run.node.name) for run in runs for one in run.blockers):
        print(f"{coloured(f'blocker on {hosts}:', 'red')} {blocker.cause}\n  fix: {blocker.fix}")
    outcomes = {run.node.name: _outcome(run) for run in runs}
    pending = {run.node.name: len(visible(run.planned)) for run in runs if run.status == "pending"}
    if len(counts := set(pending.values())) > _ROWS_SHOWN:
        outcomes |= dict.fromkeys(pending, f"{min(counts)} to {max(counts)} changes to make")
    rows = grouped(((outcomes[run.node.name], run.is_sound), run.node.name) for run in runs)
    width = min(40, max(len(hosts) for _, hosts in rows))
    for (outcome, is_sound), hosts in rows:
        row = f"{hosts:{width}}  {outcome}".replace("\n", "\n    ")
        print(row if is_sound else coloured(row, "red"))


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
    outcome = coloured(result.outcome.upper(), "red" if result.outcome == "failed" else "yellow")
    heading = f"{outcome} {result.host}: {first} [{result.check}]"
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
