"""A live cluster, as a command reaches it: shells, the deploy lock, and sessions."""

import contextlib
import getpass
import os
import socket
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import gevent

from rackwright.engine import access, connecting, fallback
from rackwright.engine.channel import Channel
from rackwright.engine.driver import Driver, Progress
from rackwright.engine.session import Session
from rackwright.engine.text import printable
from rackwright.errors import RackwrightError
from rackwright.model import Cluster, Node

_RENEW_SECONDS = 60


@dataclass(frozen=True)
class Site:
    cluster: Cluster
    credentials: access.Credentials
    progress: Progress

    def session(self, only: Sequence[str] | None = None) -> Session:
        return Session(self.cluster, only, self.credentials.sudo_password)

    @contextlib.contextmanager
    def shell(self, node: Node) -> Iterator[Channel]:
        session = self.session()
        state = connecting.new_state(self.cluster, [node], session.vault, self.credentials)
        (host,) = state.inventory
        try:
            connecting.connect(host, self.cluster.local_path(access.KNOWN_HOSTS))
        except RackwrightError as error:
            raise type(error)(f"{node.name} cannot be reached: {error.cause}", error.fix) from None
        with (
            contextlib.closing(access.client_of(host)),
            contextlib.closing(Channel(host, session.sudo_password)) as channel,
        ):
            yield channel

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
    ) -> Iterator[Driver]:
        driver = Driver(session, nodes, self.credentials, self.progress)
        with contextlib.ExitStack() as stack:
            stack.callback(driver.close)
            # Side by side, except at first contact: both would enrol the head's key.
            is_early = lock and driver.known_hosts.exists()
            locking = gevent.spawn(self._take_lock, stack) if is_early else None
            driver.survey()
            if lock and (holder := self._take_lock(stack) if locking is None else locking.get()):
                raise _busy(holder)
            yield driver

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if holder := self._take_lock(stack):
                raise _busy(holder)
            yield

    def apply(self, driver: Driver) -> None:
        session, head = driver.session, self.cluster.head
        is_new = any(fallback.is_at_stake(run.planned) for run in session.runs.values())
        if is_new and head.name not in session.runs:
            self.progress(f"trial: {head.name}")
            with self.shell(head) as channel:
                trial = fallback.trial(self.cluster)
                channel.run(fallback.TRY, *trial.argv, stdin=str(trial.stdin), seconds=300)
        driver.apply()

    def _take_lock(self, stack: contextlib.ExitStack) -> str | None:
        """Who else holds it. It lasts as long as the connection, so a kill leaves none behind."""
        request = {"holder": f"{getpass.getuser()}@{socket.gethostname()} (pid {os.getpid()})"}
        try:
            channel = stack.enter_context(self.controller())
            holder: str | None = channel.ask("lock", request)
        except RackwrightError as error:
            self.progress(f"going on without the deploy lock: {error.cause}")
            return None
        if not holder:
            stack.callback(gevent.spawn(self._renew, channel, request).kill)
        return holder

    def _renew(self, channel: Channel, request: dict[str, str]) -> None:
        try:
            while True:
                gevent.sleep(_RENEW_SECONDS)
                channel.ask("lock", request)
        except RackwrightError:
            self.progress(f"going on without the deploy lock: {channel.name} has dropped it")


def _busy(holder: str) -> RackwrightError:
    cause = f"another admin is changing the cluster: {printable(holder)}"
    return RackwrightError(cause, "wait until that has ended, update your checkout, and try again")
