"""The pyinfra operation that applies one phase."""

from collections.abc import Generator, Iterable
from typing import Any
from weakref import WeakKeyDictionary

from pyinfra import context
from pyinfra.api.command import PyinfraCommand
from pyinfra.api.operation import operation

from rackwright.engine import fallback, tasks
from rackwright.engine.batches import Batch, Decisive, Guarded, Rebooting, Refusal, Undo
from rackwright.engine.reading import read_state
from rackwright.engine.session import HostRun, Session
from rackwright.inventory.load import load
from rackwright.observed import Blocker
from rackwright.resources import Phase

_SESSIONS: WeakKeyDictionary[Any, dict[frozenset[str] | None, Session]] = WeakKeyDictionary()


@operation()
def apply_phase(session: Session, phase: Phase) -> Generator[PyinfraCommand, None, None]:
    """Sends a host all its changes of one phase in one command, and nothing if there are none."""
    host, state = context.host, context.state
    run = session.run_for(host.name)
    if state.is_executing:
        if not session.begin_applying():
            yield Refusal(run, None)
            return
        if session.rejected_in is Phase.TRIAL and run.planned:
            yield Refusal(run, "left as it is, because Slurm's new configuration failed its trial")
            return
        if session.rejected_in and phase > Phase.CONTROLLER and fallback.can_undo(run.planned):
            yield Undo(session, run, [fallback.undo(run.blueprint, Phase.CONTROLLER)])
            return
        if run.is_stale and _depends_on_earlier_phases(run, phase):
            read_state(session, host, look_for_blockers=phase is Phase.RETIRE)
        if not run.blockers:
            unread = (change.unread for change in run.planned if change.phase is phase)
            run.blockers = [Blocker(error.cause, error.fix) for error in unread if error]
        if run.blockers:
            yield Refusal(run, None)
            return
    if changes := [change for change in run.planned if change.phase is phase]:
        head = session.cluster.head.name
        # A head that only waits for its reboot has started the controller.
        is_waiting = head in session.runs and session.runs[head].was_held_for_reboot
        is_head_down = head in {failed.name for failed in state.failed_hosts} and not is_waiting
        if is_head_down and phase in (Phase.SLURMD, Phase.KUBELET):
            if not changes[0].bookkeeping:
                yield Refusal(run, f"did not {changes[0].summary}, because {head} is not ready")
        elif phase in (Phase.TRIAL, Phase.CONTROLLER, Phase.SLURMD):
            yield Decisive(session, run, changes)
        elif phase is Phase.REBOOT:
            yield Rebooting(session, run, changes)
        elif phase is Phase.ACCESS:
            yield Guarded(session, run, changes)
        else:
            yield Batch(session, run, changes)


def deploy(only: Iterable[str] | None = None) -> None:
    """In a pyinfra deploy file: makes the current host match the inventory."""
    host, roles = context.host, None if only is None else frozenset(only)
    sessions = _SESSIONS.setdefault(host.state, {})
    if roles not in sessions:
        sessions[roles] = Session(load(host.data.rackwright_inventory), roles)
    session = sessions[roles]
    read_state(session, host)
    for blocker in session.run_for(host.name).blockers:
        host.log(f"Blocked: {blocker.cause}; fix: {blocker.fix}")
    for phase in session.phases:
        apply_phase(session=session, phase=phase, name=f"rackwright: {phase.name.lower()}")


def _depends_on_earlier_phases(run: HostRun, phase: Phase) -> bool:
    if any(change.unread and change.phase is phase for change in run.planned):
        return True
    if phase is Phase.RETIRE:
        # Packages bring users, files and units that the first reading could not see.
        return any(change.phase is Phase.PACKAGES for change in run.applied)
    if phase is Phase.FILES:
        # A disk that came or went took its folders with it.
        return any(change.phase is Phase.RETIRE for change in run.applied)
    return phase > Phase.FILES and any(t.phase is phase for _, t in tasks.declared(run.blueprint))
