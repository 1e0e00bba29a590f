"""Every rule of when a node is touched. It is pure: it reads no clock, and runs nothing."""

from __future__ import annotations

import copy
import dataclasses
import enum
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from .cases import LEFT_TO_AN_ADMIN, RECOVERED, REPAIRED, Case, Silence, State
from .facts import CURES, POWER_CYCLE, REBOOT, RESTART, Drain, Fault, Seen

AT_ONCE = 2
RELAPSE_SECONDS = 7 * 86_400
# How long a node gets to be well after a restart or a reset.
SETTLE_SECONDS = 120
# The admin is told of a job that has no process, or has ended and still has one, after this long.
LINGER_SECONDS = 3600
# Nodes fail together if they do so within this time, or within `boot_time` if that is longer.
TOGETHER_SECONDS = 600
# After a longer gap between two looks, the head was down, or its clock has jumped.
LONGEST_GAP_SECONDS = 300

SILENT = Fault("the node", "it has stopped answering", (POWER_CYCLE,))


@dataclass(frozen=True)
class Rules:
    strongest_cure: str
    boot_seconds: int
    # No other node is ever touched.
    repairable: Collection[str]
    with_a_bmc: Collection[str]
    # People work on these outside any job, so no drain makes a reboot harmless.
    with_logins: Collection[str]


class Step(enum.Enum):
    HOLD = enum.auto()
    SAVE_EVIDENCE = enum.auto()
    CURE = enum.auto()
    TRY_A_JOB = enum.auto()
    HAND_OVER = enum.auto()
    TELL = enum.auto()
    TELL_OF_HALT = enum.auto()


class Order(NamedTuple):
    step: Step
    node: str
    # The cure, or for a message, why an admin is needed.
    detail: str = ""


def decide(
    before: State, nodes: Mapping[str, Seen], rules: Rules, now: float, is_deploying: bool
) -> tuple[State, list[Order]]:
    """The new state, and at most one order for each node. ``nodes`` has all compute nodes."""
    state = dataclasses.replace(before, open=copy.deepcopy(before.open))
    state.last_look = state.last_active = now
    if is_deploying or not 0 <= now - before.last_active <= LONGEST_GAP_SECONDS:
        state.watched_since = now
    state.silences = {
        name: before.silences.get(name) or Silence(now, before.last_look)
        for name, seen in nodes.items()
        if not seen.responds
    }
    # This cannot wait for a deploy's end, since Slurm may replace the admin's reason meanwhile.
    for name, case in list(state.open.items()):
        if name not in nodes or name not in rules.repairable or _is_taken_over(case, nodes[name]):
            state.close(case, now, LEFT_TO_AN_ADMIN, "an admin has taken it over")
    if is_deploying:
        return state, []
    for case in list(state.open.values()):
        _follow(state, case, nodes[case.node], rules, now)
    # A new case gets no order before the next look, which examines its node.
    examined = sorted(state.open.values(), key=lambda case: case.opened)
    _open_cases(state, nodes, rules, now)

    crowd = _failed_together(state, len(nodes), rules, now)
    state.is_halted = bool(crowd)
    if before.is_halted and not crowd:
        state.watched_since, state.halt_notice = now, ""
    # A trial that a restart of the head has cut short is undone even during a halt.
    undoing = [Order(Step.HOLD, case.node) for case in examined if case.is_on_trial]
    active = [case for case in examined if not (case.is_on_trial or case.is_handed_over)]
    wishes = (_next_order(state, case, nodes[case.node], rules, now) for case in active)
    orders = [order for order in wishes if order]
    if crowd:
        is_news = orders and not state.halt_notice
        return state, undoing + ([Order(Step.TELL_OF_HALT, "", ",".join(crowd))] if is_news else [])
    room = AT_ONCE - sum(case.is_held and not case.is_handed_over for case in examined)
    too_many = [order for order in orders if order.step is Step.HOLD][max(0, room) :]
    return state, undoing + [order for order in orders if order not in too_many]


def _follow(state: State, case: Case, seen: Seen, rules: Rules, now: float) -> None:
    """Brings a case up to date, and closes it if its node is back in service."""
    is_let_in = seen.drain in (Drain.NOBODY, Drain.HEALTH_CHECK) and not case.is_on_trial
    if is_let_in and (case.is_held or case.is_handed_over):
        state.close(case, now, LEFT_TO_AN_ADMIN, "an admin has resumed it")
        return
    if not seen.is_alive:
        case.last_missed = now
    # A controller that has just started takes every node for present, so its word is not enough.
    if seen.responds and seen.is_alive:
        # What the admin was told of its silence no longer holds.
        if case.last_missed > case.last_heard:
            case.notice = ""
        case.last_heard = now
        if seen.drain is Drain.NOBODY and not case.is_on_trial:
            state.close(case, now, RECOVERED, "it has come back by itself")
            return
    case.is_held |= seen.drain is Drain.REPAIR
    if seen.examination:
        is_idle = not (seen.has_jobs or seen.examination.is_busy)
        # The health check may lift its own drain at any moment, so only ours keeps a node idle.
        case.was_idle = is_idle and case.is_held
        is_at_work = seen.has_jobs and seen.examination.is_busy and not seen.is_only_completing
        lingers = not (is_idle or is_at_work)
        case.lingers_since = (case.lingers_since or now) if lingers else None
    # A node has passing faults while it recovers from a cure.
    if not case.is_handed_over and not _is_recovering(case, rules, now, state.watched_since):
        case.faults |= {fault.subject: fault.text for fault in _faults(seen)}


def _is_taken_over(case: Case, seen: Seen) -> bool:
    # A node on trial may have no drain, and has to get ours back first.
    is_ours_to_end = case.is_on_trial or case.is_handed_over
    return seen.drain is Drain.SOMEBODY_ELSE or (seen.is_spoken_for and not is_ours_to_end)


def _open_cases(state: State, nodes: Mapping[str, Seen], rules: Rules, now: float) -> None:
    for name, seen in nodes.items():
        is_sick = seen.drain in (Drain.HEALTH_CHECK, Drain.REPAIR)
        is_silent = seen.drain is Drain.NOBODY and not seen.responds
        is_new = name in rules.repairable and name not in state.open and not seen.is_spoken_for
        if is_new and (is_sick or is_silent):
            heard = state.silences[name].last_heard if name in state.silences else now
            state.open[name] = Case(name, now, heard, is_held=seen.drain is Drain.REPAIR)


def _failed_together(state: State, node_count: int, rules: Rules, now: float) -> list[str]:
    """Many nodes that fail together share a cause, such as a switch, a file server or the head."""
    # One that comes back does not clear the others.
    many = 2 if node_count <= 4 or state.is_halted else 3
    active = [case for case in state.open.values() if not case.is_handed_over]
    onsets = {case.node: case.opened for case in active}
    # The silence of a node that we are rebooting is no new failure. Its time is not begun anew
    # here, or the end of each halt could begin the next.
    ours = {case.node for case in active if _is_recovering(case, rules, now, watched_since=0)}
    onsets |= {name: one.noticed for name, one in state.silences.items() if name not in ours}
    window = max(TOGETHER_SECONDS, rules.boot_seconds)
    for case in active:
        # A node that is an admin's has no case. Its silence counts only beside another silence.
        others = onsets if case.node in state.silences else [other.node for other in active]
        near = [name for name in others if abs(onsets[name] - onsets[case.node]) <= window]
        if len(near) >= many:
            return sorted(near)
    return []


def _next_order(state: State, case: Case, seen: Seen, rules: Rules, now: float) -> Order | None:
    if case.lingers_since and now > case.lingers_since + LINGER_SECONDS and not case.notice:
        return _tell(case, f"a job there {_how_it_lingers(seen)}, so nothing is tried")
    if seen.has_jobs and (seen.responds or seen.is_alive):
        return None
    if case.is_held and not case.trial_error and _is_well(case, seen):
        return Order(Step.TRY_A_JOB, case.node) if case.was_idle else None
    is_recovering = _is_recovering(case, rules, now, state.watched_since)
    if is_recovering or _may_be_booting(state, case, seen, rules, now):
        return None
    # A reboot can hang while the kernel still turns connections away.
    hangs_in_a_reboot = case.was_idle and not (seen.responds or seen.examination)
    faults = [SILENT] if hangs_in_a_reboot else _faults(seen)
    if SILENT in faults:
        if obstacle := _why_not_power_cycle(case, seen, rules, now):
            return _hand_over(case, obstacle) if case.is_held else _tell(case, obstacle)
    elif not seen.examination:
        obstacle = "its repair service does not answer the head"
        return _hand_over(case, obstacle) if case.is_held else _tell(case, obstacle)
    if any(fault.needs_part for fault in faults):
        return _hand_over(case, "it needs a part")
    if curable := [fault for fault in faults if fault.cures]:
        return _toward_a_cure(state, case, seen, curable, rules, now)
    if case.trial_error:
        return _hand_over(case, case.trial_error)
    # No cure fits a fault such as a dead mount. It goes by itself, and then the node comes back.
    return _tell(case, "no cure fits that, so it waits") if case.is_held else None


def _how_it_lingers(seen: Seen) -> str:
    if not seen.responds:
        return f"may still be running without its {seen.daemon}"
    if seen.is_only_completing or not seen.has_jobs:
        return "has ended but does not go"
    return "has no process but does not end"


def _toward_a_cure(
    state: State, case: Case, seen: Seen, faults: list[Fault], rules: Rules, now: float
) -> Order | None:
    earlier = earlier_repair(state, case.node, {fault.subject for fault in faults}, now)
    if earlier and not case.attempts:
        return _hand_over(case, f"the fault has come back since repair {earlier.number}")
    # Each cure is stronger than the last, and at least what the worst fault needs.
    worst = max(faults, key=lambda fault: CURES.index(fault.cures[0]))
    last = max((CURES.index(cure) for cure in _spent_cures(case, seen)), default=-1)
    cure = next((cure for cure in worst.cures if CURES.index(cure) > last), None)
    if cure is None:
        return _hand_over(case, "no cure has helped")
    if obstacle := _why_not(cure, case, seen, rules):
        return _hand_over(case, obstacle)
    would_end_jobs = cure != RESTART or seen.has_evicted_jobs
    if seen.examination and seen.examination.is_busy and would_end_jobs:
        return None
    if not case.is_held:
        return Order(Step.HOLD, case.node)
    if not case.has_evidence:
        return Order(Step.SAVE_EVIDENCE, case.node)
    return Order(Step.CURE, case.node, cure)


def _spent_cures(case: Case, seen: Seen) -> list[str]:
    """A cure that was cut short, or that has left the node switched off, gets one more try."""
    begun = [attempt.cure for attempt in case.attempts]
    whole = [attempt.cure for attempt in case.attempts if attempt.is_finished and not seen.is_off]
    return [cure for cure in begun if cure in whole or begun.count(cure) > 1]


def earlier_repair(state: State, node: str, subjects: Collection[str], now: float) -> Case | None:
    """The last repair of any of these, unless it is long ago or an admin has seen to it since."""
    for earlier in (case for case in reversed(state.closed) if case.node == node):
        if earlier.outcome == LEFT_TO_AN_ADMIN or now - (earlier.ended or 0) >= RELAPSE_SECONDS:
            break
        if earlier.outcome == REPAIRED and any(one in earlier.faults for one in subjects):
            return earlier
    return None


def _why_not(cure: str, case: Case, seen: Seen, rules: Rules) -> str:
    if CURES.index(cure) > CURES.index(rules.strongest_cure):
        return f"it needs a {cure}, which health.repair does not allow"
    if cure == POWER_CYCLE and case.node not in rules.with_a_bmc:
        return "it needs a power-cycle, and has no BMC"
    ends_logins = cure in (REBOOT, POWER_CYCLE) and not (seen.is_off or seen.crash)
    if ends_logins and case.node in rules.with_logins:
        return f"it needs a {cure}, which would end people's logins there"
    return ""


def _why_not_power_cycle(case: Case, seen: Seen, rules: Rules, now: float) -> str:
    """A cut cable looks like a frozen node, but a job may be running on behind it."""
    if obstacle := _why_not(POWER_CYCLE, case, seen, rules):
        return obstacle
    has_no_job = not seen.has_jobs and (case.was_idle or now > seen.jobs_may_run_until)
    if seen.is_off or seen.crash or has_no_job:
        return ""
    return "a job may still be running on it, behind a cut cable, so it is not power-cycled"


def _faults(seen: Seen) -> list[Fault]:
    if seen.examination:
        unheard = Fault(seen.daemon, f"{seen.daemon} is not working", (RESTART, REBOOT))
        return list(seen.examination.faults) or ([] if seen.responds else [unheard])
    return [] if seen.responds or seen.is_alive else [SILENT]


def _is_well(case: Case, seen: Seen) -> bool:
    if not seen.examination or _faults(seen):
        return False
    # A node that looks well may not have begun its reboot yet.
    last = case.attempts[-1] if case.attempts else None
    is_rebooting = last and last.cure in (REBOOT, POWER_CYCLE) and not last.error
    return not (last and is_rebooting and last.boot_id == seen.examination.boot_id)


def _is_recovering(case: Case, rules: Rules, now: float, watched_since: float) -> bool:
    if not case.attempts or case.trial_error or (last := case.attempts[-1]).error:
        return False
    patience = rules.boot_seconds if last.cure in (REBOOT, POWER_CYCLE) else SETTLE_SECONDS
    return now < max(last.at, watched_since) + patience


def _may_be_booting(state: State, case: Case, seen: Seen, rules: Rules, now: float) -> bool:
    """An admin may have typed `reboot`, so a node that does not answer gets the time for that."""
    if seen.responds and seen.examination:
        return False
    silence = state.silences.get(case.node)
    since = silence.noticed if silence else case.last_heard
    # A node that answers again may be starting up, and a scheduler takes a while to notice it.
    since = max(since, case.last_missed) if seen.is_alive else since
    # An admin who has just switched a node on and resumed it has ended no silence yet.
    return now < max(since, case.opened, state.watched_since) + rules.boot_seconds


def _hand_over(case: Case, why: str) -> Order:
    return Order(Step.HAND_OVER if case.has_evidence else Step.SAVE_EVIDENCE, case.node, why)


def _tell(case: Case, why: str) -> Order | None:
    return None if case.notice else Order(Step.TELL, case.node, why)
