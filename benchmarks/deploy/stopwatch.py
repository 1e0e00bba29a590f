"""Times commands against running hosts, and counts what they ask of each host's sshd."""

import statistics
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from benchmarks.deploy.fleet import Fleet


class Timing(NamedTuple):
    seconds: float
    commands: int  # on the host that got most


def median(timings: Iterable[Timing]) -> Timing:
    seconds, commands = zip(*timings, strict=True)
    return Timing(statistics.median(seconds), max(commands))


@dataclass(frozen=True)
class Stopwatch:
    site: Path
    fleet: Fleet

    def run(self, environment: Mapping[str, str], *argvs: list[str]) -> tuple[Timing, str]:
        """Runs the commands side by side, in the site's folder, and returns what they print."""
        log, printed = self.site / "stderr", self.site / "stdout"
        before = self.fleet.commands()
        with log.open("w") as errors, printed.open("w") as output:
            started = time.perf_counter()
            children = [
                subprocess.Popen(
                    argv,
                    cwd=self.site,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=errors,
                )
                for argv in argvs
            ]
            statuses = [child.wait() for child in children]
            seconds = time.perf_counter() - started
        if any(statuses):
            sys.exit(f"{argvs[0]} failed:\n{printed.read_text()}{log.read_text()}")
        counts = zip(before, self.fleet.commands(), strict=True)
        return Timing(seconds, max(new - old for old, new in counts)), printed.read_text()
