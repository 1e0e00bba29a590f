"""The pyinfra commands that send a host its changes, with the care that each phase needs."""

import time
from typing import Any

from pyinfra.api.command import PyinfraCommand, StringCommand
from pyinfra.api.host import Host
from pyinfra.api.state import State

from rackwright.common.errors import RackwrightError, printable
from rackwright.engine import connecting, lockout, reboot, rollback, wire
from rackwright.engine.changes import Change, seconds_for
from rackwright.engine.reading import agent_arguments, read_state
from rackwright.engine.session import HostRun, Session, visible
from rackwright.rolekit.observed import Observed
from rackwright.rolekit.resources import Phase


class Refusal(PyinfraCommand):
    """Changes nothing, says why, and makes pyinfra leave the host out of later phases."""

    def __init__(self, run: HostRun, failure: str | None) -> None:
        super().__init__()
        self.run, self.failure = run, failure

    def execute(self, state: State, host: Host, connector_arguments: Any) -> bool:
        self.run.failure = self.failure
        causes = "; ".join(blocker.cause for blocker in self.run.blockers)
        host.log(self.failure or causes or "Nothing is changed, because other hosts are blocked")
        return False


class Batch(PyinfraCommand):
    """Sends a host several changes in one command, and records how far it got."""

    def __init__(self, session: Session, run: HostRun, changes: list[Change]) -> None:
        super().__init__()
        self.session, self.run, self.changes = session, run, changes
        # The node itself has said that a change failed. After a lost connection, nobody knows.
        self.is_refused = False

    def __repr__(self) -> str:
        return "; ".join(change.summary for change in self.changes)

    def execute(self, state: State, host: Host, connector_arguments: Any) -> bool:
        session, run = self.session, self.run
        request = {"changes": [change.steps for change in self.changes]}
        command = StringCommand(wire.command(bool(session.sudo_password)))
        try:
            with connecting.limited(host, seconds_for(self.changes)):
                arguments = agent_arguments(session, "apply", request)
                _, output = host.run_shell_command(command, **arguments)
                reply = wire.read_reply(output.stdout_lines)
        except connecting.UnreachableError as error:
            run.failure = f"{error.cause}\nit is not known how far it got with: {self._listed}"
        except RackwrightError as error:
            run.failure = error.cause
        else:
            run.applied += self.changes[: reply["done"]]
            if reply["failure"]:
                self.is_refused = True
                failed = self.changes[reply["done"]]
                run.failure = (
                    f"could not {failed.summary}: {reply['failure']}\n{failed.hint}".strip()
                )
        run.is_stale = True
        if run.failure:
            run.failure = printable(session.vault.redact(run.failure))
            host.log(run.failure)
        return run.failure is None

    @property
    def _listed(self) -> str:
        shown = [change.summary for change in visible(self.changes)]
        return "; ".join(shown[:5]) + (f"; and {len(shown) - 5} more" if len(shown) > 5 else "")


class RollbackBatch(Batch):
    """If the scheduler's new configuration fails here, the host keeps or gets back its old one.

    So does every other host, unless only the daemon of a compute node failed.
    """

    def execute(self, state: State, host: Host, connector_arguments: Any) -> bool:
        session, run, phase = self.session, self.run, self.changes[0].phase
        is_head = run.node is session.cluster.head
        is_applied = super().execute(state, host, connector_arguments)
        if phase is Phase.TRIAL:
            if is_head and is_applied:
                session.is_trial_due = False
            elif is_head and self.is_refused:
                session.rejected_in = phase
        elif not is_applied and rollback.can_undo(run.planned):
            if is_head and phase is Phase.CONTROLLER:
                session.rejected_in = phase
            cause = run.failure
            # Unless the node said so itself, it may have succeeded and dropped its old files.
            if self.is_refused:
                if phase is Phase.SLURMD:
                    why = (
                        f"{rollback.config_of(session.cluster).node_service} failed on the new one"
                    )
                else:
                    why = "the new one did not run"
                UndoBatch(session, run, phase, why).execute(state, host, {})
                run.failure = f"{cause}\n{run.failure}"
        return is_applied


class UndoBatch(Batch):
    """Puts the scheduler's previous configuration back. The host counts as failed either way."""

    def __init__(self, session: Session, run: HostRun, failed_in: Phase, why: str) -> None:
        super().__init__(session, run, [rollback.undo(session.cluster, run.blueprint, failed_in)])
        self.why = why

    def execute(self, state: State, host: Host, connector_arguments: Any) -> bool:
        self.run.failure = None
        if super().execute(state, host, connector_arguments):
            owner = rollback.config_of(self.session.cluster).owner
            self.run.failure = f"{owner}'s previous configuration is back: {self.why}"
        return False


class LockoutSafeBatch(Batch):
    """Changes to sshd, PAM or the firewall. They are undone unless a new login succeeds."""

    def execute(self, state: State, host: Host, connector_arguments: Any) -> bool:
        session, run = self.session, self.run

        def send(verb: str) -> bool:
            run.failure = None
            return Batch(session, run, [lockout.step(verb)]).execute(state, host, {})

        applied_before = len(run.applied)
        is_applied = super().execute(state, host, connector_arguments)
        if is_applied and lockout.logs_in_anew(host, lambda: send("keep")):
            return True
        listed = "; ".join(change.summary for change in self.changes if not change.bookkeeping)
        cause = f"no new login got in after this: {listed}" if is_applied else run.failure
        if send("undo"):
            run.failure = f"{cause}\nit has been undone"
        else:
            run.failure = f"{cause}\nthe node undoes it within {lockout.UNDO_SECONDS} s"
        del run.applied[applied_before:]
        host.log(run.failure)
        return False


class RebootBatch(Batch):
    """Drains the host, waits for its jobs, and reboots it, if the admin has asked for that.

    The waiting happens here and not on the node, so a deploy that is killed never reboots later.
    """

    def execute(self, state: State, host: Host, connector_arguments: Any) -> bool:
        session, run = self.session, self.run
        if not session.may_reboot:
            run.was_held_for_reboot = True
            host.log(f"Needs a reboot: {run.reboot_reason}")
            return False
        drain, order = self.changes
        if not Batch(session, run, [drain]).execute(state, host, {}):
            return False
        idle = self._wait_for_jobs(host)
        if idle is None or not Batch(session, run, [order]).execute(state, host, {}):
            return False
        try:
            rescue = session.rescue_for(run.node)
            reboot.wait_until_back(host, idle.boot_id, lambda: self._read_boot(host), rescue)
        except reboot.NotBackError as error:
            run.failure, run.blockers = f"it {error.cause}", []
            return False
        if run.reboot_reason:
            run.failure = f"after the reboot, still {run.reboot_reason}"
        return not run.failure

    def _wait_for_jobs(self, host: Host) -> Observed | None:
        """The first reading of the host that shows no job, or None if a reading fails."""
        reported: list[str] = []
        while True:
            read_state(self.session, host, look_for_blockers=False)
            observed = self.run.observed
            if self.run.blockers or observed is None:
                return None
            if not observed.job_ids:
                return observed
            if observed.job_ids != reported:
                reported = observed.job_ids
                jobs = ", ".join(reported)
                self.session.progress(f"{host.name} is draining: waiting for job {jobs}")
            time.sleep(reboot.POLL_SECONDS)

    def _read_boot(self, host: Host) -> reboot.Boot:
        """Reads the whole host, since the rest of the deploy needs a plan for its new state."""
        read_state(self.session, host, look_for_blockers=False)
        # If the reading has failed, this is still the old boot, and so the wait goes on.
        observed = self.run.observed
        assert observed is not None
        return reboot.Boot(observed.boot_id, observed.is_booting)
