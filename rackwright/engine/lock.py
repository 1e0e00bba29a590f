"""The deploy lock. It lasts as long as its connection, so a kill leaves none behind."""

import contextlib
import os
from collections.abc import Callable, Sequence

import gevent
from gevent.lock import Semaphore

from rackwright.common import admin
from rackwright.common.errors import RackwrightError, printable
from rackwright.engine.channel import Channel
from rackwright.model import Node

Shell = Callable[[Node], contextlib.AbstractContextManager[Channel]]
_RENEW_SECONDS = 60


class BusyError(RackwrightError):
    """Another admin holds the lock."""


class NoLockError(RackwrightError):
    """No controller could be asked, so another admin may hold the lock."""


class DeployLock:
    """A lock on every controller in reach, so an admin who reaches only one still meets it."""

    def __init__(self, shell: Shell, progress: Callable[[str], None]) -> None:
        self._shell, self._progress = shell, progress
        self._holder = f"{admin.name_and_machine()} (pid {os.getpid()})"
        # None stands for a connection that was lost, as in a reboot of the head.
        self._channels: dict[Node, Channel | None] = {}
        self._stack, self._renewing = contextlib.ExitStack(), Semaphore()

    def take(self, controllers: Sequence[Node]) -> None:
        failures = []
        for node in controllers:
            try:
                self._take_on(node)
            except BusyError:
                raise
            except RackwrightError as error:
                failures.append(error)
        if not self._channels:
            cause = f"the deploy lock cannot be taken: {failures[0].cause}"
            raise NoLockError(cause, failures[0].fix)
        self._stack.callback(gevent.spawn(self._keep_renewing).kill)

    def renew(self) -> None:
        """Takes the lock again where it was lost. A lock that was never taken stays so.

        Raises BusyError if another admin was faster, and NoLockError if no controller holds it.
        """
        with self._renewing:
            failures: dict[Node, RackwrightError] = {}
            for node, channel in self._channels.items():
                # If the connection that we have fails, a new one gets a try as well.
                tries = 2 if channel else 1
                for _ in range(tries):
                    try:
                        self._take_on(node)
                        break
                    except BusyError:
                        raise
                    except RackwrightError as error:
                        self._channels[node], failures[node] = None, error
                if channel and not self._channels[node]:
                    self._progress(f"{node.name} has dropped the deploy lock, until it is back")
            if self._channels and not any(self._channels.values()):
                first = next(iter(failures.values()))
                raise NoLockError(f"the deploy lock is lost: {first.cause}", first.fix)

    def channel_on(self, node: Node) -> Channel | None:
        """The connection that holds the lock there, which other requests may share."""
        return self._channels.get(node)

    def release(self) -> None:
        self._stack.close()
        self._channels.clear()

    def _take_on(self, node: Node) -> None:
        channel = self._channels.get(node) or self._stack.enter_context(self._shell(node))
        holder = channel.ask("lock", {"holder": self._holder})
        # The agent of a connection that we have lost keeps the lock for a few minutes.
        if holder and not holder.startswith(self._holder):
            raise BusyError(
                f"another admin is changing the cluster: {printable(holder)}",
                "wait until that has ended, update your checkout, and try again",
            )
        self._channels[node] = channel

    def _keep_renewing(self) -> None:
        while True:
            gevent.sleep(_RENEW_SECONDS)
            # The deploy finds that out itself, before its next phase.
            with contextlib.suppress(BusyError, NoLockError):
                self.renew()
