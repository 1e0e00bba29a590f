"""What the Vagrantfile needs, so that it never parses an inventory itself."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rackwright.inventory.load import Loaded
from rackwright.lab import lifecycle, machine
from rackwright.lab.scale import Guest, scale_down
from rackwright.model.systems import SYSTEMS


def describe(loaded: Loaded, out: Path) -> list[dict[str, Any]]:
    """Writes the inventory for Vagrant's guests into ``out``, and returns the guests."""
    rehearsal = scale_down(loaded, any_system=True)
    out.mkdir(parents=True, exist_ok=True)
    lifecycle.write_inventory(rehearsal, out)
    return [
        asdict(guest) | {"box": SYSTEMS[guest.system].vagrant_box, "provision": _provision(guest)}
        for guest in rehearsal.guests
    ]


def _provision(guest: Guest) -> str:
    """The shell script that gives a Vagrant guest its simulated GPUs."""
    lines = ["set -eu", "mkdir -p /etc/lab"]
    for path, text in machine.gpu_files(guest).items():
        lines += [f"printf %s {shlex.quote(text)} >/{path}", f"chmod 755 /{path}"]
    return "\n".join([*lines, "sh /etc/lab/make-gpus.sh\n"])
