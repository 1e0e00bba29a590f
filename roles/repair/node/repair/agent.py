"""On a node: answers one request of the head's. A request is one word, and carries no command."""

from __future__ import annotations

import base64
import dataclasses
import json
import socket
import sys
from pathlib import Path
from typing import Any

from . import evidence, wire
from .examining import examine, is_busy
from .facts import REBOOT, RESET, RESTART
from .programs import run

SETTINGS = Path("/etc/rackwright/repair-agent.json")
GPU_RESET = "/usr/local/sbin/gpu-reset"


def answer(ask: str, settings: dict[str, Any]) -> dict[str, Any]:
    if ask == "examine":
        return dataclasses.asdict(examine(settings))
    if ask == "evidence":
        files = evidence.gather(settings["has_gpus"], settings["scheduler_units"])
        return {"files": {name: base64.b64encode(data).decode() for name, data in files.items()}}
    if ask not in settings["cures"]:
        return {"error": f"the node does not allow a {ask}"}
    # The head has waited for the jobs, but the node has the last word.
    if ask != RESTART and is_busy(settings):
        return {"error": "a job still has a process on the node"}
    print(f"the head has asked for a {ask}", file=sys.stderr)
    for argv in _commands(ask, settings):
        has_succeeded, said = run(*argv, seconds=600)
        if not has_succeeded:
            return {"error": " ".join(said.split())[:300] or f"{argv[0]} has failed"}
    return {}


def _commands(cure: str, settings: dict[str, Any]) -> list[tuple[str, ...]]:
    if cure == REBOOT:
        # The delay lets the answer out first.
        later = ("systemd-run", "--on-active=3", "--timer-property=AccuracySec=1")
        return [(*later, "systemctl", "reboot")]
    faults = [fault for fault in examine(settings).faults if cure in fault.cures]
    if cure == RESET:
        return [(GPU_RESET, bus) for bus in sorted({fault.bus for fault in faults if fault.bus})]
    # With no fault to be found here, the head is asking because the scheduler does not hear us.
    units = [settings["daemons"][fault.subject] for fault in faults] or settings["scheduler_units"]
    return [("systemctl", verb, unit) for unit in units for verb in ("reset-failed", "restart")]


def main() -> None:
    """systemd has accepted the connection, and hands it over as standard input."""
    with socket.socket(fileno=0) as head, head.makefile("rwb") as stream:
        head.settimeout(wire.GREETING_SECONDS)
        try:
            conversation = wire.Conversation(stream, wire.KEY.read_bytes(), is_the_head=False)
            request = conversation.receive()
        except (OSError, wire.RefusedError) as error:
            sys.exit(f"a request was refused: {error}")
        head.settimeout(300)
        conversation.send(answer(request["ask"], json.loads(SETTINGS.read_text())))
