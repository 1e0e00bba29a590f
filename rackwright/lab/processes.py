"""Starts, finds and ends the lab's supervisor."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

from rackwright.common.errors import RackwrightError

_MODULE = "rackwright.lab.supervisor"


def start(folder: Path, listeners: list[int]) -> None:
    namespaces = ["unshare", "--net", "--pid", "--fork", "--kill-child"]
    with (folder / "supervisor.log").open("w", encoding="utf-8") as log:
        started = subprocess.Popen(
            [*namespaces, sys.executable, "-P", "-m", _MODULE, str(folder)],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=listeners,
            start_new_session=True,
            cwd="/",
        )
    # For a moment after it starts, a process shows no arguments.
    while started.poll() is None and not find(folder):
        time.sleep(0.05)


def find(folder: Path) -> list[int]:
    """The ids of the lab's supervisor and of the `unshare` that started it.

    They are found by their exact arguments, because a crash can lose a file of process ids.
    """
    arguments = os.fsencode(f"\0-m\0{_MODULE}\0{folder}\0")
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "cmdline").read_bytes().endswith(arguments):
                found.append(int(process.name))
    return found


def supervisor(folder: Path) -> int:
    """The id of the supervisor itself, which is process 1 inside the lab."""
    for pid in find(folder):
        if re.search(r"(?m)^NSpid:.*\t1$", Path(f"/proc/{pid}/status").read_text(encoding="utf-8")):
            return pid
    raise RackwrightError("no lab is running", "run `rackwright lab up INV`")


def stop(folder: Path) -> None:
    pids = find(folder)
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    # Process 1 of a namespace finishes dying only after everything else in it has.
    deadline = time.monotonic() + 60
    while any(map(_is_alive, pids)):
        if time.monotonic() > deadline:
            raise RackwrightError(f"the lab's processes {pids} do not end", "try again")
        time.sleep(0.1)


def _is_alive(pid: int) -> bool:
    """Whether a process still runs. A zombie counts only while it has other threads."""
    try:
        status = Path(f"/proc/{pid}/status").read_text(encoding="utf-8")
    except OSError:
        return False
    return "State:\tZ" not in status or "Threads:\t1\n" not in status
