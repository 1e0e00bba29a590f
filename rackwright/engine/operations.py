"""The one pyinfra fact that reads a host, and the pyinfra operation that applies one phase."""

from collections.abc import Generator, Iterable
from typing import Any
from weakref import WeakKeyDictionary

from paramiko import SSHException
from pyinfra import context
from pyinfra.api.command import PyinfraCommand, StringCommand
from pyinfra.api.facts import FactBase
from pyinfra.api.host import Host
from pyinfra.api.operation import operation
from pyinfra.api.state import State

from rackwright.engine import fallback, lockout, planning, reboot, wire
from rackwright.engine.changes import Change
from rackwright.engine.session import HostRun, Session
from rackwright.engine.text import printable
from rackwright.errors import RackwrightError
from rackwright.inventory.load import load
from rackwright.observed import Blocker, Observed
from rackwright.resources import Phase, Task

# Long enough to wait for the last batch of a deploy that was killed.
COMMAND_SECONDS = 7200
_SESSIONS: WeakKeyDictionary[Any, dict[frozenset[str] | None, Session]] = WeakKeyDictionary()


class AgentOutput(FactBase[list[str]]):
    """What the agent answers to the request on its standard input."""

    def command(self, has_password: bool) -> str:
        return wire.command(has_password)

    def process(self, output: list[str]) -> list[str]:
        return output


def read_state(session: Session, host: Host, look_for_blockers: bool = True) -> None:
    run = session.run_for(host.name)
    lines = host.get_fact(
        AgentOutput,
        has_password=bool(session.sudo_password),
        _ignore_errors=True,
        **_arguments(session, "read", planning.read_request(run.blueprint)),
    )
    try:
        session.observe(run, Observed.from_reply(wire.read_reply(lines or ())), look_for_blockers)
    except RackwrightError as error:
        run.planned, run.blockers = [], [Blocker(error.cause, error.fix)]


@operation()
def apply_phase(session: Session, phase: Phase) -> Generator[PyinfraCommand, None, None]:
    """Sends a host all its changes of one phase in one command, and nothing if there are none."""
    host, state = context.host, context.state
    run = session.run_for(host.name)
    if state.is_executing:
        if not session.begin_applying():
            yield _Refusal(run, None)
            return
        if session.rejected_in is Phase.TRIAL and run.planned:
            yield _Refusal(run, "left as it is, because Slurm's new configuration failed its trial")
            return
        if session.rejected_in and phase > Phase.CONTROLLER and fallback.can_undo(run.planned):
            yield _Undo(session, run, [fallback.undo(run.blueprint)])
            return
        if run.is_stale and _depends_on_earlier_phases(run, phase):
            read_state(session, host, look_for_blockers=phase is Phase.RETIRE)
            if run.blockers:
                yield _Refusal(run, None)
                return
    if changes := [change for change in run.planned if change.phase is phase]:
        head = session.cluster.head.name
        # A head that only waits for its reboot has started the controller.
        is_waiting = head in session.runs and session.runs[head].was_held_for_reboot
        is_head_down = head in {failed.name for failed in state.failed_hosts} and not is_waiting
        if phase is Phase.SLURMD and is_head_down:
            if not changes[0].bookkeeping:
                yield _Refusal(run, f"did not {changes[0].summary}, because {head} is not ready")
        elif phase in (Phase.TRIAL, Phase.CONTROLLER):
            yield _Decisive(session, run, changes)
        elif phase is Phase.REBOOT:
            yield _Reboot(session, run, changes)
        elif phase is Phase.ACCESS:
            yield _Guarded(session, run, changes)
        else:
            yield _Batch(session, run, changes)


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
    for phase in Phase:
        apply_phase(session=session, phase=phase, name=f"rackwright: {phase.name.lower()}")


def _depends_on_earlier_phases(run: HostRun, phase: Phase) -> bool:
    if phase is Phase.RETIRE:
        # Packages bring users, files and units that the first reading could not see.
        return any(change.phase is Phase.PACKAGES for change in run.applied)
    if phase is Phase.FILES:
        # A disk that came or went took its folders with it.
        return any(change.phase is Phase.RETIRE for change in run.applied)
    return phase > Phase.FILES and any(t.phase is phase for _, t in run.blueprint.of_type(Task))


def _arguments(session: Session, verb: str, request: dict[str, Any]) -> dict[str, Any]:
    stdin = wire.greeting(session.sudo_password) + wire.request_line(verb, request)
    return {"_stdin": wire.Hidden(stdin), "_timeout": COMMAND_SECONDS, "_sudo": False}


class _Refusal(PyinfraCommand):
    def __init__(self, run: HostRun, failure: str | None) -> None:
        super().__init__()
        self.run, self.failure = run, failure

    def execute(self, state: State, host: Host, connector_arguments: Any) -> bool:
        self.run.failure = self.failure
        causes = "; ".join(blocker.cause for blocker in self.run.blockers)
        host.log(self.failure or causes or "Nothing is changed, because other hosts are blocked")
        return False


class _Batch(PyinfraCommand):
    def __init__(self, session: Session, run: HostRun, changes: list[Change]) -> None:
        super().__init__()
        self.session, self.run, self.changes = session, run, changes

    def __repr__(self) -> str:
        return "; ".join(change.summary for change in self.changes)

    def execute(self, state: State, host: Host, connector_arguments: Any) -> bool:
        session, run = self.session, self.run
        request = {"changes": [change.steps for change in self.changes]}
        command = StringCommand(wire.command(bool(session.sudo_password)))
        try:
            _, output = host.run_shell_command(command, **_arguments(session, "apply", request))
            reply = wire.read_reply(output.stdout_lines)
        except RackwrightError as error:
            run.failure = error.cause
        except (OSError, EOFError, SSHException) as error:
            run.failure = f"the connection was lost: {str(error) or type(error).__name__}"
        else:
            run.applied += self.changes[: reply["done"]]
            if reply["failure"]:
                failed = self.changes[reply["done"]]
                run.failure = (
                    f"could not {failed.summary}: {reply['failure']}\n{failed.hint}".strip()
                )
        run.is_stale = True
        if run.failure:
            run.failure = printable(session.vault.redact(run.failure))
            host.log(run.failure)
        return run.failure is None


class _Decisive(_Batch):
    """If Slurm's new configuration fails here, every host keeps or gets back its old one."""

    def execute(self, state: State, host: Host, connector_arguments: Any) -> bool:
        session, run, phase = self.session, self.run, self.changes[0].phase
        if super().execute(state, host, connector_arguments):
            return True
        if not fallback.can_undo(run.planned):
            return False
        if run.node is session.cluster.head:
            session.rejected_in = phase
        if phase is Phase.CONTROLLER:
            cause = run.failure
            _Undo(session, run, [fallback.undo(run.blueprint)]).execute(state, host, {})
            run.failure = f"{cause}\n{run.failure}"
        return False


class _Undo(_Batch):
    def execute(self, state: State, host: Host, connector_arguments: Any) -> bool:
        self.run.failure = None
        if super().execute(state, host, connector_arguments):
            self.run.failure = "Slurm's previous configuration is back: the new one did not run"
        return False


class _Guarded(_Batch):
    def execute(self, state: State, host: Host, connector_arguments: Any) -> bool:
        session, run = self.session, self.run

        def send(verb: str) -> bool:
            run.failure = None
            return _Batch(session, run, [lockout.step(verb)]).execute(state, host, {})

        applied_before = len(run.applied)
        is_applied = super().execute(state, host, connector_arguments)
        if is_applied and lockout.logs_in_anew(host, lambda: send("keep")):
            return True
        listed = "; ".join(change.summary for change in self.changes if not change.bookkeeping)
        cause = f"no new login got in after this: {listed}" if is_applied else run.failure
        later = f"the node undoes it within {lockout.UNDO_SECONDS} s"
        run.failure = f"{cause}\n{'it has been undone' if send('undo') else later}"
        del run.applied[applied_before:]
        host.log(run.failure)
        return False


class _Reboot(_Batch):
    def execute(self, state: State, host: Host, connector_arguments: Any) -> bool:
        session, run = self.session, self.run
        if not session.may_reboot:
            run.was_held_for_reboot = True
            host.log(f"Needs a reboot: {run.reboot_reason}")
            return False
        return reboot.reboot(
            host,
            run,
            read=lambda: read_state(session, host, look_for_blockers=False),
            send=lambda step: _Batch(session, run, [self.changes[step]]).execute(state, host, {}),
            progress=session.progress,
        )
