"""Contributions by which a role tells the engine what a deploy must not break.

The engine knows the procedures: keep a key, try and roll back, refuse to end jobs. The paths,
units, probes and names that they work on come from here.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from rackwright.common import hostlist
from rackwright.model import Cluster, Node
from rackwright.rolekit.contributions import Contribution
from rackwright.rolekit.observed import Blocker, Observed
from rackwright.rolekit.resources import Command

# Holds a node's old files from the first change until the new ones have run, or are rolled back.
PREVIOUS = "/var/lib/rackwright/previous"


@dataclass(frozen=True)
class SharedKey(Contribution):
    """A generated secret that nodes may have already. The first deploy then keeps theirs."""

    # The name of the Secret.
    secret: str
    # The File that holds it and nothing else.
    path: str
    # A declared file that is there only if the key is in use. A package may bring an unused key.
    in_use_with: str
    # These two complete "this node's Slurm has a munge key".
    used_by: str
    label: str


@dataclass(frozen=True)
class ControllerConfig(Contribution):
    """The scheduler's configuration, which is tried first and rolled back if its daemons fail.

    A cluster has only one.
    """

    # Whose it is, as it reads in a sentence.
    owner: str
    # A node without this file has no configuration to lose.
    main_file: str
    # A change to one of these, or to the main file, calls for a trial.
    tried_files: tuple[str, ...]
    # These are only put back along with the others.
    untried_files: tuple[str, ...]
    # Takes the head's new files by path. The command runs on the head, and fails if they are bad.
    trial: Callable[[dict[str, str]], Command]
    # Completes "could not ...".
    trial_summary: str
    # The services that read it: one in Phase.CONTROLLER, and one in Phase.SLURMD.
    controller_service: str
    node_service: str


@dataclass(frozen=True)
class DrainProbe(Contribution):
    """A probe of the head that prints NODE|STATE|REASON.

    A node that does not answer is no failure if this shows that `rackwright drain` drained it.
    """

    name: str


@dataclass(frozen=True)
class RunningJobs:
    """What the nodes themselves say is running, whatever their scheduler believes."""

    slurm_jobs: list[str]
    pods: list[str]
    # The nodes that were read.
    asked: list[Node]
    # The nodes that may run jobs, and were not read.
    unasked: list[Node]

    @classmethod
    def gather(cls, readings: Mapping[Node, Observed], unasked: list[Node]) -> "RunningJobs":
        slurm_jobs = {job for observed in readings.values() for job in observed.slurm_jobs}
        pods = {pod for observed in readings.values() for pod in observed.pods}
        return cls(sorted(slurm_jobs), sorted(pods), list(readings), unasked)


@dataclass(frozen=True)
class HeadState(Contribution):
    """State on the head that running jobs depend on, so that no deploy may start without it."""

    # The part of a backup that holds it. A restore that brings this part is not blocked.
    backup_part: str
    # Called once all hosts are read, with the reading of the head. It says what would be lost.
    blockers: Callable[[Cluster, Observed, RunningJobs], Iterable[Blocker]]


def unknown_jobs(daemon: str, unasked: Iterable[Node]) -> Iterator[Blocker]:
    """The blocker for a daemon that would start empty while some of its nodes were not read."""
    if names := hostlist.compress(node.name for node in unasked):
        yield Blocker(
            f"a new, empty {daemon} would end any job on {names}, which could not be asked",
            "deploy without --limit, and list a node that is down under out_of_service:",
        )
