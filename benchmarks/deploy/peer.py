"""What the benchmark asks of each tool that it sets beside rackwright."""

import os
import sys
from abc import ABC, abstractmethod
from typing import ClassVar

from benchmarks.deploy import end_state, ssh
from benchmarks.deploy.end_state import EndState
from benchmarks.deploy.stopwatch import Stopwatch, Timing
from rackwright.model import Cluster


class Peer(ABC):
    title: ClassVar[str]

    def __init__(self, watch: Stopwatch) -> None:
        self.watch = watch
        self.folder = watch.site / type(self).__name__.lower()
        self.folder.mkdir(exist_ok=True)
        # With none of Python's variables, a peer uses the bytecode that pip compiled.
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTHON")}

    def prepare(self, cluster: Cluster) -> None:
        """Gives the peer its input and its connections. None of this is timed."""
        self._export(end_state.describe(cluster, self.folder / "files"))
        ssh.open_connections(self.watch)

    def deploy(self, changes: bool) -> Timing:
        """Refuses a run that did not do what was meant."""
        timing, output = self.watch.run(self.environment, self._command())
        if self._hosts_changed(output) != [changes] * len(self.watch.fleet.addresses):
            sys.exit(f"{self.title} changed other hosts than it should:\n{output[-6000:]}")
        return timing

    @abstractmethod
    def warm_up(self) -> None:
        """Fills whatever caches the peer keeps between runs, on hosts that need no change."""

    @abstractmethod
    def _export(self, hosts: dict[str, EndState]) -> None: ...

    @abstractmethod
    def _command(self) -> list[str]: ...

    @abstractmethod
    def _hosts_changed(self, output: str) -> list[bool]:
        """For each host that answered, whether the run changed it."""
