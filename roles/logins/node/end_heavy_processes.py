#!/usr/bin/python3 -IS
"""Ends the busy processes in users' logins that have used more CPU time than allowed.

The arguments are the limit in CPU seconds, and then the names of more programs to spare.
"""

from __future__ import annotations

import contextlib
import os
import re
import signal
import sys
from pathlib import Path

SPARED = {
    *("tmux", "screen", "mosh-server", "ssh", "sshd", "sshd-session", "systemd"),
    *("rsync", "scp", "sftp", "sftp-server", "rclone", "srun", "salloc"),
}
# A process is busy if it has used this share of one CPU over its life. An editor that is open for
# weeks stays below it.
BUSY = 0.1
# A process that goes this many CPU seconds past the limit gets SIGKILL instead of SIGTERM.
KILL_AFTER_SECONDS = 20
TICKS = os.sysconf("SC_CLK_TCK")


def check(process: Path, limit: float, spared: set[str], uptime: float) -> None:
    """Ends one process, given as its folder in /proc, if it is busy and over the limit."""
    fields = (process / "stat").read_bytes().rpartition(b")")[2].split()
    user_ticks, system_ticks, start_ticks = int(fields[11]), int(fields[12]), int(fields[19])
    used = (user_ticks + system_ticks) / TICKS
    age = uptime - start_ticks / TICKS
    if used <= limit or used < BUSY * age:
        return
    # Jobs and daemons lie outside user.slice, and admins' slices have a file of their own.
    login = re.search(
        rb"(?m)^0::/user.slice/(user-(\d+).slice)/", (process / "cgroup").read_bytes()
    )
    if not login or Path(f"/etc/systemd/system/{login[1].decode()}.d/rackwright.conf").exists():
        return
    # Go by the executable file, since a process can choose its own name.
    program = (process / "exe").readlink().name.removesuffix(" (deleted)")
    if program in spared or re.fullmatch(r"screen-[\d.]+", program):
        return
    said = f"{program!a} (process {process.name}) has used {used:.0f} s of CPU on this login node"
    print(f"uid {login[2].decode()}: {said}")
    _tell(process, int(login[2]), f"\r\n{said}, and is ended. Run it as a job.\r\n")
    is_stubborn = used > limit + KILL_AFTER_SECONDS
    os.kill(int(process.name), signal.SIGKILL if is_stubborn else signal.SIGTERM)


def _tell(process: Path, uid: int, text: str) -> None:
    """Writes to the process's standard error, if that is a terminal of the same user."""
    with contextlib.suppress(OSError):
        terminal = (process / "fd" / "2").readlink()
        if re.fullmatch(r"/dev/pts/\d+", str(terminal)) and terminal.stat().st_uid == uid:
            descriptor = os.open(terminal, os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY)
            os.write(descriptor, text.encode())
            os.close(descriptor)


def main() -> None:
    uptime = float(Path("/proc/uptime").read_text().split()[0])
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            check(process, float(sys.argv[1]), SPARED | set(sys.argv[2:]), uptime)


if __name__ == "__main__":
    main()
