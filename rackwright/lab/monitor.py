"""Talks to a guest's QEMU: its power, and saving and loading its memory."""

import contextlib
import json
import shlex
import socket
import time
from pathlib import Path
from typing import Any

from rackwright.common.errors import RackwrightError
from rackwright.lab.places import SWITCHED_OFF

SOCKET = "monitor"
_SECONDS = 300


def ask(guest: Path, command: str, arguments: dict[str, Any] | None = None) -> Any:
    """Runs one QMP command. ``guest`` is the guest's folder."""
    with socket.socket(socket.AF_UNIX) as monitor:
        monitor.settimeout(_SECONDS)
        with contextlib.chdir(guest):  # a socket's whole path could be too long
            monitor.connect(SOCKET)
        replies = (json.loads(line) for line in monitor.makefile())
        for name, given in (("qmp_capabilities", None), (command, arguments)):
            monitor.sendall(json.dumps({"execute": name, "arguments": given or {}}).encode())
            reply = next((one for one in replies if one.keys() & {"return", "error"}), None)
            if reply is None:
                raise ConnectionResetError(f"the QEMU of {guest.name} has ended")
            if "error" in reply:
                raise _refusal(guest, reply["error"]["desc"])
        assert reply is not None
        return reply["return"]


def state(guest: Path) -> str:
    """A guest's state as QEMU names it: running, paused, inmigrate and so on."""
    return str(ask(guest, "query-status")["status"])


def has_power(guest: Path) -> bool:
    return not (guest / SWITCHED_OFF).exists() and state(guest) != "shutdown"


def set_power(guest: Path, is_on: bool) -> None:
    """Off halts the machine with no shutdown and resets it, so that on is a fresh boot."""
    if not is_on or state(guest) == "shutdown":
        (guest / SWITCHED_OFF).touch()
        ask(guest, "stop")
        ask(guest, "system_reset")
    if is_on:
        ask(guest, "cont")
        (guest / SWITCHED_OFF).unlink(missing_ok=True)


def save_memory(guest: Path, file: Path) -> None:
    """Writes out the memory and devices of a paused guest, as if it moved to another host."""
    ask(guest, "migrate-set-parameters", {"max-bandwidth": 2**40})
    ask(guest, "migrate", {"uri": f"exec:cat >{shlex.quote(str(file))}"})
    while (progress := ask(guest, "query-migrate"))["status"] != "completed":
        if progress["status"] == "failed":
            raise _refusal(guest, progress.get("error-desc", "its memory could not be written"))
        time.sleep(0.1)


def _refusal(guest: Path, said: str) -> RackwrightError:
    return RackwrightError(
        f"the QEMU of {guest.name} says: {said}",
        "check the free disk space; or else run `rackwright lab down`, and boot the lab anew",
    )
