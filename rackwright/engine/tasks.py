"""Turns tasks into changes. No action ever follows from a probe that did not answer."""

from collections.abc import Iterator

from rackwright.blueprints.blueprint import Blueprint
from rackwright.engine.changes import Change, Comparison, Kind
from rackwright.rolekit.observed import Blocker, Observed
from rackwright.rolekit.readings import Unanswered, UnreadError
from rackwright.rolekit.resources import Action, ProbedTask, Task


def declared(blueprint: Blueprint) -> Iterator[tuple[str, Task | ProbedTask]]:
    for role, item in blueprint.entries.values():
        if isinstance(item, Task | ProbedTask):
            yield role, item


def probes(blueprint: Blueprint) -> dict[str, tuple[str, ...]]:
    return {_probe_name(task): task.probe for _, task in declared(blueprint) if task.probe}


def changes(comparison: Comparison) -> Iterator[Change]:
    for role, task in declared(comparison.blueprint):
        if not comparison.covers(role):
            continue
        try:
            actions = _actions(task, comparison.observed)
        except UnreadError as error:
            summary = f"read again, since {error.cause}"
            yield Change(task.phase, role, summary, error.cause, [], unread=error)
            continue
        for action in actions:
            yield Change(
                task.phase,
                role,
                action.summary,
                f"still to do: {action.summary}",
                [comparison.run(command) for command in action.commands],
                hint=action.hint,
                needs_drain=action.needs_drain,
                adds_apt_source=action.adds_apt_source,
                kind=_kind_of(action),
            )


def blockers(planned: list[Change]) -> Iterator[Blocker]:
    """Blocks on a probe that did not answer, unless an earlier phase has changes.

    Those may mend what the probe hangs on, such as a mount, and the host is then read again.
    """
    busy_phases = [change.phase for change in planned if not (change.unread or change.bookkeeping)]
    for change in planned:
        if change.unread and not any(phase < change.phase for phase in busy_phases):
            yield Blocker(change.unread.cause, change.unread.fix)


def _kind_of(action: Action) -> Kind:
    if action.destroys:
        return Kind.DESTROYS
    return Kind.DISRUPTS if action.disrupts or action.needs_drain else Kind.OTHER


def _probe_name(task: Task | ProbedTask) -> str:
    return f"task {task.name}"


def _actions(task: Task | ProbedTask, observed: Observed) -> list[Action]:
    probe, subject = _probe_name(task), f"the state of '{task.name}'"
    if isinstance(task, ProbedTask):
        return list(task.decide(observed.answer(probe, subject)))
    reading = observed.reading(probe)
    actions = list(task.actions(reading if isinstance(reading, str) else None))
    if actions and isinstance(reading, Unanswered):
        raise UnreadError(subject, reading)
    return actions
