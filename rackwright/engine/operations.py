"""The pyinfra operation that applies one phase."""

from collections.abc import Generator, Iterable
from typing import Any
from weakref import WeakKeyDictionary

from pyinfra import context
from pyinfra.api.command import PyinfraCommand
from pyinfra.api.operation import operation

from rackwright.common.errors import RackwrightError
from rackwright.engine import pyinfra_internals, rollback, services, tasks
from rackwright.engine.batches import (
    Batch,
    LockoutSafeBatch,
    RebootBatch,
    Refusal,
    RollbackBatch,
    UndoBatch,
)
from rackwright.engine.changes import Change
from rackwright.engine.lock import NoLockError
from rackwright.engine.reading import read_state
from rackwright.engine.session import HostRun, Session
from rackwright.inventory.load import load
from rackwright.rolekit.observed import Blocker
from rackwright.rolekit.resources import Phase

_BATCH_OF_PHASE: dict[Phase, type[Batch]] = {
    Phase.TRIAL: RollbackBatch,
    Phase.ACCESS: LockoutSafeBatch,
    Phase.CONTROLLER: RollbackBatch,
    Phase.STANDBY: RollbackBatch,
    Phase.REBOOT: RebootBatch,
    Phase.SLURMD: RollbackBatch,
}
_PHASES_THAT_NEED_THE_HEAD = (Phase.SLURMD, Phase.KUBELET)
# Plain pyinfra runs a deploy file once for each host, and those runs have to share one session.
_SESSIONS: WeakKeyDictionary[Any, dict[frozenset[str] | None, Session]] = WeakKeyDictionary()


@operation()
def apply_phase(session: Session, phase: Phase) -> Generator[PyinfraCommand, None, None]:
    """Sends a host all its changes of one phase in one command, and nothing if there are none."""
    host, state = context.host, context.state
    run = session.run_for(host.name)
    head = session.cluster.head.name
    has_head_failed = pyinfra_internals.has_failed(state, head)
    if pyinfra_internals.is_executing(state):
        run.phase = phase
        if stop := _stop_before(phase, session, run, has_head_failed):
            yield stop
            return
        if run.is_stale and _depends_on_earlier_phases(run, phase):
            read_state(session, host, look_for_blockers=phase is Phase.RETIRE)
        if not run.blockers:
            unread = (change.unread for change in run.planned if change.phase is phase)
            run.blockers = [Blocker(error.cause, error.fix) for error in unread if error]
        if run.blockers:
            yield Refusal(run, None)
            return
    if not (changes := _due(session, run, phase)):
        return
    # A head that only waits for its reboot has started the controller.
    is_head_waiting = head in session.runs and session.runs[head].was_held_for_reboot
    if has_head_failed and not is_head_waiting and phase in _PHASES_THAT_NEED_THE_HEAD:
        if not changes[0].bookkeeping:
            yield Refusal(run, f"did not {changes[0].summary}, because {head} is not ready")
        return
    yield _BATCH_OF_PHASE.get(phase, Batch)(session, run, changes)


def deploy(only: Iterable[str] | None = None) -> None:
    """In a pyinfra deploy file: makes the current host match the inventory."""
    host, roles = context.host, None if only is None else frozenset(only)
    sessions = _SESSIONS.setdefault(host.state, {})
    if roles not in sessions:
        sessions[roles] = Session(load(host.data.rackwright_inventory), roles)
    session = sessions[roles]
    read_state(session, host)
    # How many blockers of each host were logged before this host was read.
    logged = {name: len(run.blockers) for name, run in session.runs.items()} | {host.name: 0}
    # If only some hosts get here, the survey is concluded when the first phase starts.
    if all(other.name in session.runs for other in host.state.inventory.get_active_hosts()):
        session.conclude_survey()
    for name, run in session.runs.items():
        for blocker in run.blockers[logged[name] :]:
            host.log(f"Blocked on {name}: {blocker.cause}; fix: {blocker.fix}")
    for phase in session.phases:
        apply_phase(session=session, phase=phase, name=f"rackwright: {phase.name.lower()}")


def may_have_work(run: HostRun, phase: Phase) -> bool:
    """Whether the phase has changes for this host, or may find some in a new reading."""
    is_planned = any(change.phase is phase for change in run.planned)
    return is_planned or (run.is_stale and _depends_on_earlier_phases(run, phase))


def _stop_before(
    phase: Phase, session: Session, run: HostRun, has_head_failed: bool
) -> PyinfraCommand | None:
    """The command that ends this host's deploy, if it must not begin the phase."""
    if not session.begin_applying():
        return Refusal(run, None)
    is_work_left = any(change.phase >= phase for change in run.planned)
    if session.halted_by and (is_work_left or may_have_work(run, phase)):
        return _halt(session, run, session.halted_by, has_head_failed)
    if is_work_left and (why := _why_trial_is_not_passed(session, phase)):
        return Refusal(run, f"left as it is, because {why}")
    if _is_given_up(session, phase, has_head_failed) and rollback.can_undo(run.planned):
        why = f"{session.cluster.head.name} has not confirmed the new one"
        return UndoBatch(session, run, Phase.CONTROLLER, why)
    return None


def _halt(
    session: Session, run: HostRun, error: RackwrightError, has_head_failed: bool
) -> PyinfraCommand:
    """Stops a host once the lock is lost. A configuration that no controller ran is undone."""
    head, phase = session.cluster.head, run.phase
    stopped = f"stopped before the phase {phase.name.lower()}, because {error.cause}\n{error.fix}"
    is_unconfirmed = _is_given_up(session, phase, has_head_failed) or (
        session.awaits_controller and Phase.FILES < phase <= Phase.CONTROLLER
    )
    # Under another admin's lock, the files may be theirs by now.
    is_ours = isinstance(error, NoLockError)
    # The head's rollback starts its controller, which a restore or an upgrade may have stopped.
    if is_unconfirmed and is_ours and run.node is not head and rollback.can_undo(run.planned):
        why = f"{head.name} has not confirmed the new one\n{stopped}"
        return UndoBatch(session, run, Phase.CONTROLLER, why)
    return Refusal(run, stopped)


def _why_trial_is_not_passed(session: Session, phase: Phase) -> str | None:
    if phase <= Phase.TRIAL or not session.is_trial_due:
        return None
    owner = rollback.config_of(session.cluster).owner
    if session.rejected_in is Phase.TRIAL:
        return f"{owner}'s new configuration failed its trial"
    return f"{owner}'s new configuration could not be tried on {session.cluster.head.name}"


def _is_given_up(session: Session, phase: Phase, has_head_failed: bool) -> bool:
    """Whether the head has failed before its controller ran on the new configuration."""
    if not has_head_failed or phase < Phase.CONTROLLER:
        return False
    if session.rejected_in is Phase.CONTROLLER:
        return True
    head = session.cluster.head.name
    return session.awaits_controller and session.runs[head].phase <= Phase.CONTROLLER


def _due(session: Session, run: HostRun, phase: Phase) -> list[Change]:
    """The changes to send the host in this phase."""
    if phase is Phase.TRIAL and session.is_trial_due and run.node is session.cluster.head:
        # The head's own plan has no trial if only other nodes have a configuration to lose.
        planned = [change for change in run.planned if change.phase is phase]
        trial = rollback.trial_change(session.cluster)
        return planned if trial in planned else [trial, *planned]
    if phase is Phase.WATCH:
        return services.last_look(run.applied)
    return [change for change in run.planned if change.phase is phase]


def _depends_on_earlier_phases(run: HostRun, phase: Phase) -> bool:
    """Whether the host has to be read again before this phase, if anything has been applied."""
    if any(change.unread and change.phase is phase for change in run.planned):
        return True
    if phase is Phase.RETIRE:
        # Packages bring users, files and units that the first reading could not see.
        return any(change.phase is Phase.PACKAGES for change in run.applied)
    if phase is Phase.FILES:
        # A disk that came or went took its folders with it.
        return any(change.phase is Phase.RETIRE for change in run.applied)
    return phase > Phase.FILES and any(t.phase is phase for _, t in tasks.declared(run.blueprint))
