"""What the node knows of its GPUs, and a way to ask nvidia-smi that survives a hang."""

from __future__ import annotations

import json
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

CONFIG = Path("/etc/rackwright")
STATE = Path("/run/rackwright")
SMI_TIMEOUT_SECONDS = 30


class SmiError(Exception):
    pass


class Job(NamedTuple):
    uid: int
    user: str
    started: float  # seconds since the boot
    uuids: list[str]


def listed(path: Path) -> list[Any]:
    """The list in a JSON file, or an empty one if the file is missing."""
    return list(json.loads(path.read_text())) if path.exists() else []


def offered() -> list[dict[str, str]]:
    """The cards that Slurm was given at boot, in the order in which it numbers them."""
    return listed(STATE / "offered.json")


def retired() -> list[str]:
    """The PCI addresses of the cards that the inventory has retired."""
    return listed(CONFIG / "retired-gpus.json")


def job(job_id: str) -> Job | None:
    """A job's owner, start and GPUs, from the line that the prolog wrote. None if there is none."""
    try:
        uid, user, started, numbers = (STATE / "jobs" / job_id).read_text().split()
        cards = offered()
        uuids = [cards[int(number)]["uuid"] for number in numbers.split(",")]
    except (OSError, ValueError, IndexError):
        return None
    return Job(int(uid), user, float(started), uuids)


def query(question: str) -> list[list[str]]:
    """The rows that nvidia-smi prints for a --query option."""
    # Leave retired cards out: a broken one would make the whole query fail.
    only = ["-i", ",".join(card["uuid"] for card in offered())] if retired() and offered() else []
    text = smi(question, "--format=csv,noheader,nounits", *only)
    return [line.split(", ") for line in text.splitlines() if ", " in line]


def smi(*arguments: str) -> str:
    # An nvidia-smi that hangs in the driver cannot be killed, so start no more while it is there.
    stuck = STATE / "stuck-nvidia-smi"
    if stuck.exists() and _is_nvidia_smi(stuck.read_text()):
        raise SmiError("nvidia-smi hangs")
    try:
        process = subprocess.Popen(
            ["nvidia-smi", *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        text, _ = process.communicate(timeout=SMI_TIMEOUT_SECONDS)
    except OSError as error:
        raise SmiError(f"nvidia-smi does not start: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        process.kill()
        stuck.write_text(str(process.pid))
        raise SmiError("nvidia-smi hangs") from None
    if process.returncode:
        lines = [line for line in text.splitlines() if line and not line.startswith("GPU-")]
        raise SmiError(f"nvidia-smi fails: {lines[0] if lines else process.returncode}")
    return text


def _is_nvidia_smi(pid: str) -> bool:
    try:
        return Path("/proc", pid, "comm").read_text() == "nvidia-smi\n"
    except OSError:
        return False
