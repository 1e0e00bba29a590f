"""Runs a session through pyinfra's library interface."""

import contextlib
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from paramiko import SSHException
from pyinfra.api.config import Config
from pyinfra.api.exceptions import ConnectError, PyinfraError
from pyinfra.api.host import Host
from pyinfra.api.inventory import Inventory
from pyinfra.api.operation import add_op
from pyinfra.api.operations import run_ops
from pyinfra.api.state import BaseStateCallback, State
from pyinfra.context import ctx_host, ctx_state

from rackwright import hostlist
from rackwright.engine import access
from rackwright.engine.operations import apply_phase, read_state
from rackwright.engine.session import Session
from rackwright.model import Node
from rackwright.observed import Blocker
from rackwright.resources import Phase

Progress = Callable[[str], None]


class Driver:
    def __init__(
        self,
        session: Session,
        nodes: Sequence[Node],
        credentials: access.Credentials,
        progress: Progress,
    ) -> None:
        # Every failure reaches the user through the session, once.
        for library in ("pyinfra", "paramiko"):
            logging.getLogger(library).setLevel(logging.CRITICAL + 1)
        self.session, self.progress = session, progress
        session.progress = progress
        self.known_hosts = session.cluster.local_path(access.KNOWN_HOSTS)
        hosts = access.pyinfra_hosts(session.cluster, nodes, session.vault, credentials)
        config = Config(CONNECT_TIMEOUT=access.CONNECT_SECONDS, PARALLEL=min(len(hosts), 64))
        self.state = State(Inventory((hosts, {})), config, check_for_changes=False)
        for node in nodes:
            session.run_for(node.name)

    def host(self, name: str) -> Host:
        host = self.state.inventory.get_host(name)
        assert isinstance(host, Host)
        return host

    def survey(self) -> None:
        """Connects to every host and reads its state."""
        self.progress(f"reading {hostlist.compress(self.session.runs)}")
        enrolled_before = _line_count(self.known_hosts)
        with ctx_state.use(self.state):
            self.state.pool.map(self._survey_host, list(self.state.inventory))
        if enrolled := _line_count(self.known_hosts) - enrolled_before:
            self.progress(f"enrolled {enrolled} host key(s) in {self.known_hosts}")

    def apply(self) -> None:
        if not self.session.begin_applying() or not self.state.active_hosts:
            return
        unreachable = {
            self.host(name) for name, run in self.session.runs.items() if run.unreachable
        }
        self.state.fail_hosts(unreachable)
        self.state.add_callback_handler(_PhaseProgress(self.session, self.progress))
        for phase in Phase:
            add_op(self.state, apply_phase, self.session, phase, name=phase.name)
        try:
            run_ops(self.state)
        except PyinfraError:
            # Raised when the last host fails; anything else is a surprise.
            if self.state.active_hosts:
                raise

    def close(self) -> None:
        for host in self.state.activated_hosts:
            with contextlib.suppress(OSError, EOFError):
                access.client_of(host).close()

    def _survey_host(self, host: Host) -> None:
        run = self.session.run_for(host.name)
        try:
            host.connect(show_errors=False, raise_exceptions=True)
        except (PyinfraError, SSHException) as error:
            if blocker := self._refusal(error):
                run.blockers = [blocker]
            else:
                run.unreachable = f"{host.data.ssh_hostname}: {error}"
            return
        access.tune(host)
        self.state.activate_host(host)
        with ctx_host.use(host):
            read_state(self.session, host)

    def _refusal(self, error: Exception) -> Blocker | None:
        """A host that answers but cannot be trusted or entered is a blocker, not an outage."""
        said = str(error)
        if not isinstance(error, ConnectError):
            return Blocker(
                f"the SSH key cannot be used: {said}",
                "for a key with a passphrase, ssh-add it and leave ssh.key out",
            )
        if "host key error" in said:
            name = said.partition("Host key for ")[2].partition(" ")[0]
            return Blocker(
                f"the host key is not the one in {self.known_hosts}",
                f"if the node was reinstalled, delete the line for {name} from that file",
            )
        if "No host key" in said:
            return Blocker(
                f"the host key is not in {self.known_hosts}, and ssh.host_keys is strict",
                "add it with ssh-keyscan, and compare its fingerprint at the node's console",
            )
        if "authentication" in said.lower() and "timeout" not in said.lower():
            return Blocker(
                "the SSH login was refused",
                "name the account and its key with --ssh-user and --ssh-key, or --ask-password",
            )
        return None


class _PhaseProgress(BaseStateCallback):
    def __init__(self, session: Session, progress: Progress) -> None:
        self.session, self.progress = session, progress

    def operation_start(self, state: State, op_hash: Any) -> None:  # type: ignore[override]
        (name,) = state.get_op_meta(op_hash).names
        busy = [
            run.node.name
            for run in self.session.runs.values()
            if run.is_sound and any(change.phase is Phase[name] for change in run.planned)
        ]
        if busy:
            self.progress(f"{name.lower()}: {hostlist.compress(busy)}")


def _line_count(path: Path) -> int:
    return path.read_bytes().count(b"\n") if path.exists() else 0
