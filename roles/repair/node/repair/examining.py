"""On a node: finds its faults, and says which cures fit each."""

from __future__ import annotations

import collections
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .facts import CURES, REBOOT, RESTART, Examination, Fault
from .programs import run

STEPS = Path("/etc/rackwright/health.d")
GPU_FAULTS = "/usr/local/lib/rackwright/gpu-faults"
KUBE_TOOL = "/usr/local/sbin/rackwright-kube"
OFFERED = Path("/run/rackwright/offered.json")
# The prolog adds a line for each job: its id, and the numbers of its GPUs.
HOLDERS = Path("/run/rackwright-gpu-holders")
# By health step. Nothing on the node mends any other, such as a mount or a site's own.
_CURES = {"fabric-manager": (RESTART, REBOOT), "clock": (RESTART,)}


def examine(settings: dict[str, Any]) -> Examination:
    boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return Examination(tuple(dict.fromkeys(_faults(settings))), boot_id, is_busy(settings))


def is_busy(settings: dict[str, Any]) -> bool:
    """Whether a job has a process here, or that cannot be read."""
    if settings["runs_pods"]:
        has_answered, said = run(KUBE_TOOL, "jobs-here")
        return bool(said) or not has_answered
    # One slurmstepd stays for good, to keep the jobs' cgroup. Only a job's has a number.
    is_found, said = run("pgrep", "--full", r"^slurmstepd: \[[0-9]")
    return is_found or bool(said)


def _faults(settings: dict[str, Any]) -> Iterator[Fault]:
    for step in sorted(STEPS.iterdir()):
        if not step.stat().st_mode & 0o111:
            continue
        name = step.name.partition("-")[2] or step.name
        # That step prints only the first fault, and this prints all of them with their cures.
        is_for_gpus = step.name == settings["gpu_step"]
        is_well, said = run(GPU_FAULTS, seconds=90) if is_for_gpus else run(str(step), "")
        if not is_well:
            text = " ".join(said.split())[:200] or f"{step.name} has failed"
            yield Fault(name, text, _CURES.get(name, ()), needs_part=name == "disks")
        elif is_for_gpus:
            # Anything before the last line is a warning.
            listed = json.loads(said.rpartition("\n")[2])
            yield from (_gpu_fault(found, settings) for found in listed)


def _gpu_fault(found: dict[str, Any], settings: dict[str, Any]) -> Fault:
    bus, cure = found["bus"], found["cure"]
    return Fault(
        f"GPU {bus}" if bus else "the GPUs",
        found["text"],
        CURES[CURES.index(cure) :] if cure in CURES else (),
        needs_part=cure == "part",
        jobs=_holders(bus if settings["has_whole_cards"] else "") if found["kills_jobs"] else (),
        bus=bus,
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
