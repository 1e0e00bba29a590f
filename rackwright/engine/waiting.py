"""Says which hosts a long phase is still waiting for."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

import gevent

from rackwright.common import hostlist

QUIET_SECONDS = 15.0
# The same hosts are named again only at every so many looks.
_LOOKS_BETWEEN_REPEATS = 4


class Waiting:
    def __init__(self, names: Sequence[str], progress: Callable[[str], None]) -> None:
        self._names, self._progress = names, progress
        self.phase = "reading"
        self.busy: set[str] = set()

    @contextlib.contextmanager
    def reported(self) -> Iterator[None]:
        reporter = gevent.spawn(self._keep_reporting)
        try:
            yield
        finally:
            reporter.kill()

    def _keep_reporting(self) -> None:
        said, silent_looks = "", 0
        while True:
            phase = self.phase
            gevent.sleep(QUIET_SECONDS)
            if phase != self.phase or not self.busy:
                continue
            hosts = hostlist.compress(name for name in self._names if name in self.busy)
            message, silent_looks = f"{phase}: still waiting for {hosts}", silent_looks + 1
            if message != said or silent_looks >= _LOOKS_BETWEEN_REPEATS:
                self._progress(message)
                said, silent_looks = message, 0
