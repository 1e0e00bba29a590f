"""What the head can know about a node. The head and the nodes share these words."""

from __future__ import annotations

import enum
import math
from dataclasses import dataclass

# The mildest comes first.
CURES = RESTART, RESET, REBOOT, POWER_CYCLE = ("restart", "reset", "reboot", "power-cycle")


@dataclass(frozen=True)
class Fault:
    # What is faulty, such as "GPU 0000:4e:00.0". A relapse is a fault of the same subject.
    subject: str
    text: str
    # The cures that fit. A full disk or a file server that is down has none.
    cures: tuple[str, ...] = ()
    needs_part: bool = False
    # If this kind of fault kills jobs: the last ones that held the card.
    jobs: tuple[str, ...] = ()
    # The PCI address, if one card is at fault.
    bus: str = ""


@dataclass(frozen=True)
class Examination:
    """What a node says of itself."""

    faults: tuple[Fault, ...]
    boot_id: str
    # A job has a process here, whether or not the controller still knows of it.
    is_busy: bool


class Drain(enum.Enum):
    """Who keeps jobs off a node."""

    NOBODY = enum.auto()
    HEALTH_CHECK = enum.auto()
    # A job has outlived SIGKILL, or the node has registered with too little. For these two,
    # Slurm replaces whatever reason there was, so only an open case shows that it was ours.
    SLURM = enum.auto()
    REPAIR = enum.auto()
    HANDED_OVER = enum.auto()
    # An admin, one of their commands, or Slurm for any other reason.
    SOMEBODY_ELSE = enum.auto()


@dataclass(frozen=True)
class Seen:
    """One node at one moment. Each default is what stands when a reading has failed."""

    drain: Drain
    # Its scheduler hears from it.
    responds: bool
    has_jobs: bool
    # Its jobs have all ended, and the scheduler only waits for their processes.
    is_only_completing: bool = False
    # Kubernetes has given up a pod there, which the kubelet would kill as soon as it is back.
    has_evicted_jobs: bool = False
    # It is in a maintenance window, or Slurm itself is rebooting it or saving its power.
    is_spoken_for: bool = False
    # What the scheduler talks to there.
    daemon: str = "slurmd"
    # Only a node with an open case is asked the rest.
    examination: Examination | None = None
    # Something answered at its address, if only with a refusal.
    is_alive: bool = False
    is_off: bool = False
    # The BMC's event that shows a crash since the node was last heard.
    crash: str = ""
    # After this time, the limit of every job that it had has passed.
    jobs_may_run_until: float = math.inf
