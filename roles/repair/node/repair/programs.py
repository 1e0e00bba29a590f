"""Runs a program on a sick node, where it may hang beyond the reach of SIGKILL."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess


def run(*argv: str, seconds: int = 60) -> tuple[bool, str]:
    """Returns whether it has succeeded, and what it has printed. It never waits past the limit."""
    # A file in memory, unlike a pipe, needs no reader, and a sick disk cannot hold it up.
    with os.fdopen(os.memfd_create("output"), "w+", errors="replace") as output:
        try:
            process = subprocess.Popen(
                argv, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
            )
            has_succeeded = process.wait(seconds) == 0
        except OSError as error:
            return False, f"{argv[0]} does not start: {error.strerror}"
        except subprocess.TimeoutExpired:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            return False, f"{argv[0]} has not ended within {seconds} s"
        output.seek(0)
        return has_succeeded, output.read().strip()
