"""What the node knows of its GPUs, and a way to ask nvidia-smi that survives a hang."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

CONFIG = Path("/etc/rackwright")
STATE = Path("/run/rackwright")
LASTING_STATE = Path("/var/lib/rackwright-health")
SMI_TIMEOUT_SECONDS = 30
FABRIC_MANAGER = "nvidia-fabricmanager"


class SmiError(Exception):
    """nvidia-smi gave no answer. If it ran to its end, this has its exit status and its output."""

    def __init__(self, message: str, status: int = 0, output: str = "") -> None:
        super().__init__(message)
        self.status, self.output = status, output


class OutOfTimeError(Exception):
    """The caller's time ran out before nvidia-smi had had its own. That is no fault of a card."""


class Fault(NamedTuple):
    bus: str  # empty if no one card is at fault
    text: str
    cure: str  # the mildest that fits: reset, reboot, or part if a person has to see to it
    kills_jobs: bool = False  # a card that is only slow lets its jobs run on


class Settings(NamedTuple):
    """What the inventory says about checking and resetting this node's GPUs."""

    skip: tuple[str, ...] = ()
    nvswitch: int = 0  # the NVLink generation of the NVSwitches, if there are any
    peers_reset_together: bool = False
    slurm_node: str = ""  # empty on a node that runs pods
    pod_node: str = ""  # empty on a node of Slurm's


class Job(NamedTuple):
    uid: int
    user: str
    started: float  # seconds since the boot
    uuids: list[str]


def listed(path: Path) -> list[Any]:
    """The list in a JSON file, or an empty one if the file is missing."""
    return list(json.loads(path.read_text())) if path.exists() else []


def stored(path: Path) -> dict[str, Any]:
    """The object in a JSON file, or an empty one if the file is missing."""
    return dict(json.loads(path.read_text())) if path.exists() else {}


def store(path: Path, content: dict[str, Any]) -> None:
    """Replaces a JSON file, so that neither a reader nor a power cut finds half of it."""
    path.parent.mkdir(exist_ok=True)
    with path.with_suffix(".new").open("w") as file:
        json.dump(content, file)
        file.flush()
        os.fsync(file.fileno())
    path.with_suffix(".new").replace(path)


@contextlib.contextmanager
def locked(name: str, shared: bool = False) -> Iterator[None]:
    """Waits for a lock, and holds it. Only root can open its file, so no user can block it."""
    STATE.mkdir(exist_ok=True)
    lock = os.open(STATE / f"{name}.lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield
    finally:
        os.close(lock)


def settings() -> Settings:
    # An upgrade writes the file before this program, so it may hold keys that are newer.
    found = stored(CONFIG / "gpu-health.json")
    return Settings(**{key: found[key] for key in Settings._fields if key in found})


def is_running(unit: str) -> bool:
    """Whether a unit runs, or is about to."""
    argv = ["systemctl", "is-active", unit]
    state = subprocess.run(argv, capture_output=True, text=True, check=False).stdout.strip()
    return state in ("active", "activating", "reloading")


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


def query(question: str, deadline: float | None = None) -> list[list[str]]:
    """The rows that nvidia-smi prints for a --query option."""
    # Leave retired cards out: a broken one would make the whole query fail.
    only = ["-i", ",".join(card["uuid"] for card in offered())] if retired() and offered() else []
    text = smi(question, "--format=csv,noheader,nounits", *only, deadline=deadline)
    return [line.split(", ") for line in text.splitlines() if ", " in line]


def smi(*arguments: str, seconds: float | None = None, deadline: float | None = None) -> str:
    """What nvidia-smi prints. It hangs after `seconds`, and is merely cut short at `deadline`."""
    seconds = seconds or SMI_TIMEOUT_SECONDS
    left = seconds if deadline is None else min(seconds, deadline - time.monotonic())
    if left <= 0:
        raise OutOfTimeError
    # An nvidia-smi that hangs in the driver cannot be killed, so start no more while it is there.
    stuck = STATE / "stuck-nvidia-smi"
    if stuck.exists() and _is_nvidia_smi(stuck.read_text()):
        raise SmiError("nvidia-smi hangs")
    try:
        process = subprocess.Popen(
            ["nvidia-smi", *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        text, _ = process.communicate(timeout=left)
    except OSError as error:
        raise SmiError(f"nvidia-smi does not start: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        process.kill()
        if left < seconds:
            raise OutOfTimeError from None
        stuck.write_text(str(process.pid))
        raise SmiError("nvidia-smi hangs") from None
    if process.returncode:
        lines = [line for line in text.splitlines() if line and not line.startswith("GPU-")]
        message = f"nvidia-smi fails: {lines[0] if lines else process.returncode}"
        raise SmiError(message, process.returncode, text)
    return text


def _is_nvidia_smi(pid: str) -> bool:
    try:
        return Path("/proc", pid, "comm").read_text() == "nvidia-smi\n"
    except OSError:
        return False
