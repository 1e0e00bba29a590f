"""Runs a session through pyinfra's library interface."""

import contextlib
import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from pyinfra.api.exceptions import PyinfraError
from pyinfra.api.host import Host
from pyinfra.api.operation import add_op
from pyinfra.api.operations import run_ops
from pyinfra.api.state import BaseStateCallback, State

from rackwright.common import hostlist
from rackwright.common.errors import RackwrightError
from rackwright.engine import access, connecting, first_deploy, pyinfra_internals
from rackwright.engine.channel import Channel
from rackwright.engine.operations import apply_phase, may_have_work
from rackwright.engine.reading import read_state
from rackwright.engine.session import HostRun, Session
from rackwright.engine.waiting import Waiting
from rackwright.model import Node
from rackwright.rolekit.observed import Blocker
from rackwright.rolekit.resources import Phase
from rackwright.rolekit.safeguards import SharedKey

Progress = Callable[[str], None]


class Deployer:
    """Connects to a session's hosts, reads them, and applies their changes phase by phase."""

    def __init__(
        self,
        session: Session,
        nodes: Sequence[Node],
        credentials: access.Credentials,
        progress: Progress,
    ) -> None:
        self.session, self.progress = session, progress
        session.progress = progress
        self.known_hosts = session.cluster.local_path(access.KNOWN_HOSTS)
        self.state = connecting.new_state(session.cluster, nodes, session.vault, credentials)
        for node in nodes:
            session.run_for(node.name)
        self._waiting = Waiting(list(session.runs), progress)

    def host(self, name: str) -> Host:
        host = self.state.inventory.get_host(name)
        assert isinstance(host, Host)
        return host

    def survey(self) -> None:
        """Connects to every host and reads its state."""
        self.progress(f"reading {hostlist.compress(self.session.runs)}")
        enrolled_before = _line_count(self.known_hosts)
        self._waiting.begin("reading", self.session.runs)
        with self._waiting.reported():
            pyinfra_internals.for_each_host(self.state, self._survey_host)
        if enrolled := _line_count(self.known_hosts) - enrolled_before:
            self.progress(f"enrolled {enrolled} host key(s) in {self.known_hosts}")
        for key in first_deploy.shared_keys(self.session.cluster):
            self._keep_existing_key(key)
        self.session.conclude_survey()

    def apply(self) -> None:
        if not self.session.begin_applying() or not pyinfra_internals.has_active_hosts(self.state):
            return
        unread = {self.host(name) for name, run in self.session.runs.items() if not run.observed}
        pyinfra_internals.mark_as_failed(self.state, unread)
        self.state.add_callback_handler(_PhaseProgress(self.session, self._waiting))
        for phase in self.session.phases:
            add_op(self.state, apply_phase, self.session, phase, name=phase.name)
        try:
            with self._waiting.reported():
                run_ops(self.state)
        except PyinfraError:
            # Raised when the last host fails; anything else is a surprise.
            if pyinfra_internals.has_active_hosts(self.state):
                raise

    def narrow_to(self, name: str) -> None:
        """Leaves every other host out of what follows."""
        pyinfra_internals.deactivate_all_but(self.state, self.host(name))
        self.session.runs = {name: self.session.runs[name]}

    def close(self) -> None:
        for host in pyinfra_internals.activated_hosts(self.state):
            with contextlib.suppress(OSError, EOFError):
                pyinfra_internals.client_of(host).close()

    def channel(self, name: str) -> contextlib.closing[Channel]:
        return contextlib.closing(Channel(self.host(name), self.session.sudo_password))

    def _survey_host(self, host: Host) -> None:
        run = self.session.run_for(host.name)
        if run.out_of_service is None:
            self._connect_and_read(host, run)
        self._waiting.busy.discard(host.name)

    def _connect_and_read(self, host: Host, run: HostRun) -> None:
        try:
            connecting.connect(host)
        except connecting.UnreachableError as error:
            run.unreachable = error.cause
        except RackwrightError as error:
            run.blockers = [Blocker(error.cause, error.fix)]
        else:
            pyinfra_internals.activate(self.state, host)
            read_state(self.session, host)

    def _keep_existing_key(self, key: SharedKey) -> None:
        """Fetches a key that the store lacks from a node that uses one, the head if it does."""
        session, head = self.session, self.session.cluster.head
        holders = [
            node
            for node, observed in session.readings.items()
            if first_deploy.has_key_in_use(observed, key)
        ]
        if key.secret in session.vault.names or not holders:
            return
        holder = head if head in holders else holders[0]
        content = io.BytesIO()
        with self.channel(holder.name) as channel:
            channel.download(key.path, content)
        self.progress(f"keeping the {key.label} that {holder.name} has")
        session.vault.keep_existing(key.secret, content.getvalue())
        session.compare_again()


class _PhaseProgress(BaseStateCallback):
    """Before each phase, renews the deploy lock and says which hosts have work."""

    def __init__(self, session: Session, waiting: Waiting) -> None:
        self.session, self.waiting = session, waiting

    def operation_host_start(self, state: State, host: Host, *_: Any) -> None:  # type: ignore[override]
        self.waiting.busy.add(host.name)

    def operation_host_success(self, state: State, host: Host, *_: Any) -> None:  # type: ignore[override]
        self.waiting.busy.discard(host.name)

    operation_host_error = operation_host_success  # type: ignore[assignment]

    def operation_start(self, state: State, op_hash: Any) -> None:  # type: ignore[override]
        name = pyinfra_internals.operation_name(state, op_hash)
        session, phase = self.session, Phase[name]
        self.waiting.begin(name.lower())
        runs = [run for run in session.runs.values() if run.is_sound and may_have_work(run, phase)]
        if not runs or session.rejected_in is Phase.TRIAL or session.halted_by:
            return
        try:
            session.renew_lock()
        except RackwrightError as error:
            session.halted_by = error
            return
        busy = [run.node.name for run in runs if any(c.phase is phase for c in run.planned)]
        awaits_trial = session.is_trial_due and phase > Phase.TRIAL
        if busy and not session.rejected_in and not awaits_trial:
            session.progress(f"{name.lower()}: {hostlist.compress(busy)}")


def _line_count(path: Path) -> int:
    return path.read_bytes().count(b"\n") if path.exists() else 0
