"""Runs the checks of different hosts at the same time, ahead of pytest, which then reports them.

pytest itself can run only one check at a time.
"""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import gevent
import pytest
from gevent.event import AsyncResult
from gevent.lock import Semaphore
from gevent.pool import Pool


@dataclass
class Check:
    host: str
    call: Callable[[], object]
    # Two jobs at once could take each other's GPU, or reach a user's limit.
    runs_a_job: bool
    # What such a check sends the head, such as a credential, may expire while it waits its turn.
    uses_the_head: bool
    outcome: AsyncResult = field(default_factory=AsyncResult)

    def repeat_outcome(self) -> None:
        """Waits for the check, and raises what it raised."""
        if error := self.outcome.get():
            raise error


class SideBySide:
    """Each host's checks run in their order."""

    def __init__(self, checks: Sequence[Check]) -> None:
        self._queue, self._head, self._pool = Semaphore(), Semaphore(), Pool(64)
        by_host: dict[str, list[Check]] = {}
        for check in checks:
            by_host.setdefault(check.host, []).append(check)
        self._all = gevent.spawn(self._pool.map, self._run_in_order, by_host.values())

    def wait(self) -> None:
        self._all.get()

    def stop(self) -> None:
        self._all.kill()
        self._pool.kill()

    def _run_in_order(self, checks: list[Check]) -> None:
        for check in checks:
            with (
                self._queue if check.runs_a_job else contextlib.nullcontext(),
                self._head if check.uses_the_head else contextlib.nullcontext(),
            ):
                try:
                    check.call()
                except (Exception, pytest.skip.Exception, pytest.fail.Exception) as error:
                    check.outcome.set(error)
                else:
                    check.outcome.set(None)
