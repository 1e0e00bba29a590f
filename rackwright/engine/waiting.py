"""Says which hosts a long phase is still waiting for."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

import gevent

from rackwright.common import hostlist

QUIET_SECONDS = 15.0
# The same hosts are named again only after this many times as long.
_REPEAT = 4


class Waiting:
    def __init__(self, names: Sequence[str], progress: Callable[[str], None]) -> None:
        self._names, self._progress = names, progress
        self.begin("")

    def begin(self, phase: str, busy: Iterable[str] = ()) -> None:
        self._phase, self._begun, self.busy = phase, time.monotonic(), set(busy)

    @contextlib.contextmanager
    def reported(self) -> Iterator[None]:
        reporter = gevent.spawn(self._keep_reporting)
        try:
            yield
        finally:
            reporter.kill()

    def _keep_reporting(self) -> None:
        said, said_at = "", 0.0
        while True:
            gevent.sleep(QUIET_SECONDS / 15)
            hosts = hostlist.compress(name for name in self._names if name in self.busy)
            message = f"{self._phase}: still waiting for {hosts}"
            pause = QUIET_SECONDS * (_REPEAT if message == said else 1)
            if hosts and time.monotonic() >= max(self._begun, said_at) + pause:
                self._progress(message)
                said, said_at = message, time.monotonic()
