"""One round: look, decide, and carry the orders out. Any line here may be the head's last."""

from __future__ import annotations

from typing import Protocol

from . import words
from .cases import REPAIRED, Attempt, Case, Mail, State
from .deciding import Order, Rules, Step, decide, earlier_repair
from .facts import POWER_CYCLE, Drain, Seen

_FAILURES_BEFORE_A_NOTICE = 10
_MOST_TRIALS = 3


class StepError(Exception):
    """A reading or a step has failed. The message is one line for people."""


class JobFailedError(StepError):
    """The test job has run, and found the node wanting."""


class Hands(Protocol):
    """All that a round does to the world. head.py has the real ones."""

    rules: Rules
    # Those who are mailed a notice. There are none if Alertmanager carries it.
    admins: list[str]

    def now(self) -> float: ...
    def save(self, state: State) -> None: ...
    def is_deploying(self) -> bool: ...
    def glance(self) -> dict[str, Seen]: ...
    def look_closer(
        self, nodes: dict[str, Seen], watched: list[Case], is_halted: bool
    ) -> dict[str, Seen]: ...
    def drain(self, node: str, whose: Drain, text: str) -> None: ...
    def save_evidence(self, case: Case) -> None: ...
    def cure(self, node: str, cure: str) -> None: ...
    def run_job(self, node: str) -> str: ...
    def unreserve_all_but(self, nodes: list[str]) -> None: ...
    def bundle(self, case: Case, earlier: Case | None) -> str: ...
    def killed_jobs(self, case: Case, seen: Seen) -> dict[str, str]: ...


def run_round(before: State, hands: Hands) -> bool:
    """Returns whether a step was taken. Raises StepError if a scheduler is silent."""
    now, is_deploying, nodes = hands.now(), hands.is_deploying(), hands.glance()
    if not is_deploying:
        watched = watched_cases(before, nodes, hands.rules)
        nodes = hands.look_closer(nodes, watched, before.is_halted)
        # This comes first, since a node may report its lost jobs only as its case ends.
        for case in watched:
            _tell_owners(before, case, nodes[case.node], hands)
    state, orders = decide(before, nodes, hands.rules, now, is_deploying)
    state.last_active = hands.now()
    hands.save(state)
    has_acted = False
    for order in orders:
        # The readings are minutes old if an earlier order was slow, so each takes a new glance.
        if hands.is_deploying() or (order.node and _has_changed(order.node, nodes, hands)):
            continue
        try:
            _carry_out(order, state, nodes, hands)
            has_acted = True
        except StepError as error:
            # The next round gives the order again. Meanwhile the other nodes go on.
            case = state.open[order.node]
            case.failed_steps += 1
            if case.failed_steps >= _FAILURES_BEFORE_A_NOTICE and not case.notice:
                _tell(state, case, f"a step of its repair keeps failing: {error}", hands)
        state.last_active = hands.now()
        hands.save(state)
    hands.unreserve_all_but([case.node for case in state.open.values() if case.is_on_trial])
    return has_acted


def watched_cases(state: State, nodes: dict[str, Seen], rules: Rules) -> list[Case]:
    """The open cases that are still ours. A deploy may have taken a node away."""
    ours = sorted(state.open.keys() & nodes.keys() & set(rules.repairable))
    return [state.open[node] for node in ours if not state.open[node].is_handed_over]


def _has_changed(node: str, nodes: dict[str, Seen], hands: Hands) -> bool:
    old, new = nodes[node], hands.glance().get(node)
    facts = ("drain", "responds", "has_jobs", "has_evicted_jobs", "is_spoken_for")
    return new is None or any(getattr(old, fact) != getattr(new, fact) for fact in facts)


def _carry_out(order: Order, state: State, nodes: dict[str, Seen], hands: Hands) -> None:
    if order.step is Step.TELL_OF_HALT:
        state.halt_notice = words.halt(order.detail.split(","))
        _mail_admins(state, "repairs have stopped", state.halt_notice, hands)
        return
    case = state.open[order.node]
    if order.step is Step.HOLD:
        # A trial that was cut short may have let a job in, so the node has to be seen idle again.
        case.was_idle = False
        _hold(state, case, hands)
    elif order.step is Step.SAVE_EVIDENCE:
        _note_faults(state, case, hands)
        hands.save_evidence(case)
        case.has_evidence = True
    elif order.step is Step.CURE:
        _cure(state, case, order.detail, nodes[case.node], hands)
    elif order.step is Step.TRY_A_JOB:
        _try_a_job(state, case, hands)
    elif order.step is Step.HAND_OVER:
        _hand_over(state, case, order.detail, hands)
    else:
        _tell(state, case, order.detail, hands)


def _tell(state: State, case: Case, why: str, hands: Hands) -> None:
    _note_faults(state, case, hands)
    state.note(case, hands.now(), f"told the admin: {why}")
    case.notice = words.notice(case, why)
    _mail_admins(state, f"{case.node} needs a look", case.notice, hands)


def _note_faults(state: State, case: Case, hands: Hands) -> None:
    """The case's first step. Its number names the evidence's folder, so it is saved at once."""
    if not case.number:
        state.note(case, hands.now(), words.faults(case))
        hands.save(state)


def _hold(state: State, case: Case, hands: Hands) -> None:
    _note_faults(state, case, hands)
    hands.drain(case.node, Drain.REPAIR, words.faults(case))
    case.is_held, case.is_on_trial = True, False


def _cure(state: State, case: Case, cure: str, seen: Seen, hands: Hands) -> None:
    attempt = Attempt(cure, hands.now(), seen.examination.boot_id if seen.examination else "")
    case.attempts.append(attempt)
    case.trial_error = ""
    state.note(case, attempt.at, words.cure(cure, seen))
    hands.save(state)
    try:
        hands.cure(case.node, cure)
    except StepError as error:
        attempt.error = str(error)
        state.note(case, hands.now(), f"the {cure} has failed: {error}")
    else:
        case.was_idle |= cure == POWER_CYCLE
    attempt.at, attempt.is_finished = hands.now(), True


def _try_a_job(state: State, case: Case, hands: Hands) -> None:
    case.is_on_trial, case.trials = True, case.trials + 1
    hands.save(state)
    try:
        remark = hands.run_job(case.node)
    except StepError as error:
        state.note(case, hands.now(), failure := f"its test job has failed: {error}")
        # A job that has not run, as while its scheduler restarts, says nothing of the node.
        if isinstance(error, JobFailedError) or case.trials >= _MOST_TRIALS:
            case.trial_error = failure
        _hold(state, case, hands)
    else:
        state.close(case, hands.now(), REPAIRED, f"it has passed the GPU job{remark}, and is back")


def _hand_over(state: State, case: Case, why: str, hands: Hands) -> None:
    hands.drain(case.node, Drain.HANDED_OVER, f"{words.faults(case)} (repair {case.number})")
    earlier = earlier_repair(state, case.node, case.faults, hands.now())
    case.bundle = hands.bundle(case, earlier)
    state.note(case, hands.now(), f"handed it over: {why}")
    case.is_handed_over, case.notice = True, words.hand_over(case, earlier, why)
    _mail_admins(state, f"{case.node} needs an admin", case.notice, hands)


def _mail_admins(state: State, subject: str, text: str, hands: Hands) -> None:
    if hands.admins:
        state.outbox = [*state.outbox, Mail(list(hands.admins), subject, text, hands.now())]


def _tell_owners(state: State, case: Case, seen: Seen, hands: Hands) -> None:
    if not case.faults:
        return
    # After a quick relapse, the first fault's jobs are still recent.
    its_cases = [one for one in [*state.closed, case] if one.node == case.node]
    for job, user in hands.killed_jobs(case, seen).items():
        if not any(job in one.told_jobs for one in its_cases):
            case.told_jobs.append(job)
            if not case.number:
                state.note(case, hands.now(), words.faults(case))
            state.note(case, hands.now(), f"the fault has ended job {job} of {user}")
            subject = f"job {job} was ended by a fault of {case.node}"
            mail = Mail([user], subject, words.not_your_code(job, case), hands.now())
            state.outbox = [*state.outbox, mail]
