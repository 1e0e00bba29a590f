"""The screen that ends a plan: counts, and then all that is destructive or disruptive."""

from collections.abc import Iterator, Sequence

from rackwright.cli.output import coloured, grouped, plural, shortened
from rackwright.common import hostlist
from rackwright.common.errors import printable
from rackwright.engine.changes import Change, Kind
from rackwright.engine.session import HostRun, visible
from rackwright.history.reverts import Revert
from rackwright.rolekit.in_words import first_ten

_COUNTED = {
    Kind.INSTALLS: ("package", "to install"),
    Kind.ADDS_USER: ("account", "to add"),
    Kind.ADDS_FILE: ("file", "to add"),
    Kind.EDITS_FILE: ("file", "to change"),
    Kind.STARTS: ("service", "to start"),
    Kind.RELOADS: ("service", "to reload"),
}
# The changes of these kinds share a line on each host, which begins with these words.
_FOLDED = {
    Kind.LOCKS_USER: "lock out",
    Kind.REMOVES_FILE: "remove",
    Kind.RESTARTS: "restart",
}
_ROWS_OF_A_KIND = 5


def lines(runs: Sequence[HostRun], reverts: Sequence[Revert]) -> Iterator[str]:
    changes = [change for run in runs for change in visible(run.planned)]
    hosts = f"{sum(bool(run.planned) for run in runs)} of {plural(len(runs), 'host')}"
    yield coloured(f"Plan: {plural(len(changes), 'change')} on {hosts}.", "bold")
    if counts := list(_counts(changes)):
        yield f"  {', '.join(counts)}"

    # Whatever destroys data is listed in full, however long the list gets.
    rows = [coloured(row, "red") for row in _rows(runs, Kind.DESTROYS)]
    if reverts:
        whose = first_ten(list(dict.fromkeys(revert.deploy.who for revert in reverts)))
        rows.append(
            coloured(printable(f"  revert changes of {whose}; see the warning above"), "red")
        )
    for kind in (Kind.LOCKS_USER, Kind.REBOOTS, Kind.DISRUPTS, Kind.REMOVES_FILE, Kind.RESTARTS):
        rows += [coloured(row, "yellow") for row in shortened(_rows(runs, kind), _ROWS_OF_A_KIND)]
    rows += _jobs(runs)
    heading = "Destructive or disruptive:" if rows else "Nothing is destructive or disruptive."
    yield coloured(heading, "bold")
    yield from rows
    if unread := [run.node.name for run in runs if not (run.is_sound or run.observed)]:
        yield f"  What {hostlist.compress(unread)} would need is not known."


def _counts(changes: list[Change]) -> Iterator[str]:
    """Counts each thing once, on however many hosts it changes."""
    for kind, (noun, what) in _COUNTED.items():
        if subjects := {name for c in changes if c.kind is kind for name in c.subjects}:
            yield f"{plural(len(subjects), noun)} {what}"


def _rows(runs: Sequence[HostRun], kind: Kind) -> list[str]:
    pairs = []
    for run in runs:
        changes = [change for change in run.planned if change.kind is kind]
        texts = [change.summary for change in changes]
        if changes and kind in _FOLDED:
            names = [name for change in changes for name in change.subjects]
            in_all = f" ({len(names)} in all)" if names[10:] else ""
            texts = [f"{_FOLDED[kind]} {first_ten(names)}{in_all}"]
        pairs += [(text, run.node.name) for text in texts]
    return [printable(f"  {hosts}: {text}") for text, hosts in grouped(pairs)]


def _jobs(runs: Sequence[HostRun]) -> Iterator[str]:
    """The jobs on hosts that restart something. A change that would end one is a blocker."""
    fates = {Kind.REBOOTS: "the reboot waits for", Kind.RESTARTS: "the restarts happen under"}
    told: list[HostRun] = []
    for kind, fate in fates.items():
        hit = [run for run in runs if any(change.kind is kind for change in run.planned)]
        busy = {r.node.name: r.observed.job_ids for r in hit if r.observed and r not in told}
        told += hit
        if jobs := list(dict.fromkeys(job for ids in busy.values() for job in ids)):
            hosts = hostlist.compress(name for name, ids in busy.items() if ids)
            yield f"  {hosts}: {fate} {plural(len(jobs), 'running job')}: {first_ten(jobs)}"
