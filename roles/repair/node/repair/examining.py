"""On a node: finds its faults, and says which cures fit each."""

from __future__ import annotations

import collections
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .facts import CURES, REBOOT, RESTART, Examination, Fault
from .programs import run

STEPS = Path("/etc/rackwright/health.d")
GPU_FAULTS = "/usr/local/lib/rackwright/gpu-faults"
OFFERED = Path("/run/rackwright/offered.json")
# The prolog adds a line for each job: its id, and the numbers of its GPUs.
HOLDERS = Path("/run/rackwright-gpu-holders")
# By health step. Nothing on the node mends any other, such as a mount or a site's own.
_CURES = {"fabric-manager": (RESTART, REBOOT), "clock": (RESTART,)}
# A card that is only slow lets its jobs run, so a job that fails there has another cause.
_KILLS_JOBS = re.compile(r"Xid|ECC|is lost|nvidia-smi (fails|hangs)")


def examine(settings: dict[str, Any]) -> Examination:
    boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return Examination(tuple(dict.fromkeys(_faults(settings))), boot_id, is_busy())


def is_busy() -> bool:
    # One slurmstepd stays for good, to keep the jobs' cgroup. Only a job's has a number.
    is_found, said = run("pgrep", "--full", r"^slurmstepd: \[[0-9]")
    return is_found or bool(said)


def _faults(settings: dict[str, Any]) -> Iterator[Fault]:
    for step in sorted(STEPS.iterdir()):
        if not step.stat().st_mode & 0o111:
            continue
        is_well, said = run(str(step), "")
        if is_well:
            continue
        name, said = step.name.partition("-")[2], " ".join(said.split())[:200]
        if name == "gpus" and (found := list(_gpu_faults(settings))):
            yield from found
        else:
            text = said or f"{step.name} has failed"
            yield Fault(name or step.name, text, _CURES.get(name, ()), needs_part=name == "disks")


def _gpu_faults(settings: dict[str, Any]) -> Iterator[Fault]:
    has_answered, said = run(GPU_FAULTS, seconds=90)
    for found in json.loads(said.rpartition("\n")[2]) if has_answered else ():
        bus, text, cure = found["bus"], found["text"], found["cure"]
        jobs = _holders(bus if settings["has_whole_cards"] else "")
        yield Fault(
            f"GPU {bus}" if bus else "the GPUs",
            text,
            CURES[CURES.index(cure) :] if cure in CURES else (),
            needs_part=cure == "part",
            jobs=jobs if _KILLS_JOBS.search(text) else (),
        )


def _holders(bus: str) -> tuple[str, ...]:
    """The last jobs that have held this card, or with no address, any card."""
    if not (HOLDERS.exists() and OFFERED.exists()):
        return ()
    numbers = {
        str(n) for n, card in enumerate(json.loads(OFFERED.read_text())) if card["bus"] == bus
    }
    with HOLDERS.open() as lines:
        rows = (line.split() for line in lines)
        held = (job for job, gpus in rows if not bus or numbers & set(gpus.split(",")))
        return tuple(collections.deque(held, maxlen=64))
