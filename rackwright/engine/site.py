"""A live cluster, as a command reaches it: shells, the deploy lock, and sessions."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import gevent
from pyinfra.api.host import Host

from rackwright.common.errors import RackwrightError
from rackwright.engine import (
    access,
    bmcs,
    connecting,
    pyinfra_internals,
    reboot,
    rollback,
    terminal,
)
from rackwright.engine.channel import COMMAND_SECONDS, Channel
from rackwright.engine.deployer import Deployer, Progress
from rackwright.engine.history import History
from rackwright.engine.lock import DeployLock, NoLockError
from rackwright.engine.reboot import Rescue
from rackwright.engine.session import Session
from rackwright.engine.vault import Vault
from rackwright.history import snapshot
from rackwright.model import Cluster, Node
from rackwright.model.health import Health
from rackwright.rolekit.observed import Blocker

_OpenShell = Callable[[], contextlib.closing[Channel]]
_HOW_TO_SKIP_LOCK = "if the head is really down, use `rackwright deploy --no-lock`"


@dataclass(frozen=True)
class Site:
    cluster: Cluster
    credentials: access.Credentials
    progress: Progress
    # The admin has said that the head is down, so that nobody can hold the lock.
    may_skip_lock: bool = False
    # For the history: the command that runs, and in a lab the inventory before it was scaled down.
    command: str = "deploy"
    rehearsed: Cluster | None = None

    @property
    def source(self) -> Cluster:
        """The inventory as the admin wrote it."""
        return self.rehearsed or self.cluster

    @functools.cached_property
    def history(self) -> History:
        return History(self._ask_history, self.progress)

    @functools.cached_property
    def checkout(self) -> snapshot.Snapshot:
        """The files for the history, as they were when a command first asked for them."""
        vault = Vault(self.cluster)
        keys = [vault.key_file.read_text().strip()] if vault.texts else []
        return snapshot.take(self.source, self.command, [*vault.texts.values(), *keys])

    @functools.cached_property
    def _sudo_password(self) -> str | None:
        return access.sudo_password(Vault(self.cluster), self.credentials.sudo_password)

    @functools.cached_property
    def _lock(self) -> DeployLock:
        return DeployLock(self.shell, self.progress)

    def session(self, only: Sequence[str] | None = None) -> Session:
        session = Session(self.cluster, only, self.credentials.sudo_password)
        session.renew_lock, session.rescue_for = self._renew_lock, self._rescue
        return session

    @contextlib.contextmanager
    def shell(self, node: Node) -> Iterator[Channel]:
        """A root shell on the node, over a new login."""
        with self._logged_in(node) as (_, open_shell), open_shell() as channel:
            yield channel

    def open_terminal(self, node: Node, as_root: bool, script: str = "") -> int:
        """Gives the admin a shell on the node, and returns its exit status."""
        with self._logged_in(node) as (host, _):
            return terminal.open_shell(host, as_root, self._sudo_password, script)

    def reboot(self, node: Node) -> None:
        """Reboots a node that is drained and idle. Raises NotBackError if it does not return."""
        with self._logged_in(node) as (host, open_shell):

            def read_boot() -> reboot.Boot:
                with open_shell() as shell:
                    return reboot.Boot(**shell.ask("boot", {"seconds": COMMAND_SECONDS}))

            old_boot_id = read_boot().boot_id
            with open_shell() as shell:
                shell.run("reboot", *reboot.ORDER)
            reboot.wait_until_back(host, old_boot_id, read_boot, self._rescue(node))

    def _rescue(self, node: Node) -> Rescue | None:
        def power_cycle() -> None:
            with self.controller() as controller:
                # A controller that takes this login has just come back by itself.
                if controller.name == node.name:
                    return
                self.progress(f"{node.name}: power-cycling, since it has not come back")
                if error := bmcs.ask(controller, "cycle", [node.name])[node.name].error:
                    raise RackwrightError(f"its BMC {error}", "look at the machine")

        after = self.cluster.section(Health).boot_time
        return Rescue(after, power_cycle) if node.group.bmc else None

    @contextlib.contextmanager
    def controller(self) -> Iterator[Channel]:
        """A shell on the head or, while that is down, on the backup."""
        with contextlib.ExitStack() as stack:
            try:
                channel = stack.enter_context(self.shell(self.cluster.head))
            except connecting.UnreachableError:
                if len(self.cluster.controllers) == 1:
                    raise
                channel = stack.enter_context(self.shell(self.cluster.controllers[1]))
            yield channel

    @contextlib.contextmanager
    def surveyed(
        self, session: Session, nodes: Sequence[Node], lock: bool = False
    ) -> Iterator[Deployer]:
        """Reads the nodes, takes the lock meanwhile if asked to, and stays connected."""
        deployer = Deployer(session, nodes, self.credentials, self.progress)
        with contextlib.ExitStack() as stack:
            stack.callback(deployer.close)
            locking = gevent.spawn(self._take_lock) if lock else None
            if locking is not None:
                stack.callback(self._lock.release)
                stack.callback(locking.kill)
            deployer.survey()
            refusal = None if locking is None else locking.get()
            if isinstance(refusal, NoLockError):
                self._block_unlocked(session, refusal)
            elif refusal:
                raise refusal
            yield deployer

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        try:
            if refusal := self._take_lock():
                raise refusal
            yield
        finally:
            self._lock.release()

    def apply(self, deployer: Deployer) -> None:
        """Makes the changes and records them, unless a host is blocked."""
        if deployer.session.begin_applying():
            with self.history.recording(self.checkout, deployer.session):
                self._try_on_the_head(deployer.session)
                deployer.apply()

    def _try_on_the_head(self, session: Session) -> None:
        """Runs a due trial on a head that --limit leaves out."""
        head = self.cluster.head
        if head.name not in session.runs and session.is_trial_due:
            self.progress(f"trial: {head.name}")
            with self.shell(head) as channel:
                purpose = rollback.config_of(self.cluster).trial_summary
                trial = rollback.trial(self.cluster)
                channel.run(purpose, *trial.argv, stdin=str(trial.stdin), seconds=300)
            session.is_trial_due = False

    def _ask_history(self, request: dict[str, Any]) -> Any:
        # The lock's connection saves a login, unless the head has rebooted since.
        if held := self._lock.channel_on(self.cluster.head):
            with contextlib.suppress(connecting.UnreachableError):
                return held.ask("history", request)
        with self.shell(self.cluster.head) as channel:
            return channel.ask("history", request)

    @contextlib.contextmanager
    def _logged_in(self, node: Node) -> Iterator[tuple[Host, _OpenShell]]:
        """Logs in to the node. Yields pyinfra's host, and a function that opens a shell there."""
        vault = Vault(self.cluster)
        (host,) = connecting.new_state(self.cluster, [node], vault, self.credentials).inventory
        try:
            connecting.connect(host)
        except RackwrightError as error:
            raise type(error)(f"{node.name} cannot be reached: {error.cause}", error.fix) from None
        try:
            yield host, lambda: contextlib.closing(Channel(host, self._sudo_password))
        finally:
            pyinfra_internals.client_of(host).close()

    def _block_unlocked(self, session: Session, error: NoLockError) -> None:
        """Turns a missing lock into a blocker, so the report still says what each host needs."""
        head = session.runs.get(self.cluster.head.name)
        fix = f"{error.fix}; {_HOW_TO_SKIP_LOCK}"
        # A head that refuses the login has a blocker already, which tells more about the cause.
        if not (head and head.blockers and not head.observed):
            for run in [head] if head else session.runs.values():
                run.blockers.append(Blocker(error.cause, fix))

    def _renew_lock(self) -> None:
        try:
            self._lock.renew()
        except NoLockError as error:
            if not self.may_skip_lock:
                raise NoLockError(error.cause, f"{error.fix}; {_HOW_TO_SKIP_LOCK}") from None

    def _take_lock(self) -> RackwrightError | None:
        """Takes the lock, or returns the error: gevent would print one that a greenlet raises."""
        head, *backups = self.cluster.controllers
        backups = [node for node in backups if node.name not in self.cluster.out_of_service]
        try:
            # The files are read for the history now: the admin may edit them during a long command.
            _ = self.checkout
            self._lock.take([head, *backups])
        except RackwrightError as error:
            if not (isinstance(error, NoLockError) and self.may_skip_lock):
                return error
            self.progress(f"going on, although {error.cause}")
        return None
