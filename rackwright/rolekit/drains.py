"""The one way to drain and resume a node: the reasons, and the commands of each scheduler.

A drain's reason begins with who set it, and each command lifts only its own drains. Clusters in
use carry these reasons, so they must never be reworded.
"""

import abc
from collections.abc import Sequence
from typing import NamedTuple

from rackwright.common import hostlist
from rackwright.model.kubernetes import TOOL
from rackwright.rolekit.resources import AroundReboot, Command

BY_HAND = "rackwright drain: "
BY_INVENTORY = "rackwright out of service: "
FOR_SERVICE = "rackwright service: "
FOR_REBOOT = "rackwright: reboot"
FOR_HEALTH = "rackwright health:"
FOR_REPAIR = "rackwright repair: "
HANDED_OVER = "rackwright needs an admin: "
# These are lifted by the next deploy, by the node's health check, and by the head's repair.
LIFTED_UNASKED = (FOR_REBOOT, FOR_HEALTH, FOR_REPAIR)

# The names of the head's probes that list the nodes of Slurm, and those of Kubernetes.
PROBE = "drains"
CORDONS = "cordons"


class NodeState(NamedTuple):
    state: str  # as in "idle+drain"
    reason: str

    @property
    def is_drained(self) -> bool:
        return "drain" in self.state

    @property
    def is_down(self) -> bool:
        return "down" in self.state


def node_states(listing: str) -> dict[str, NodeState]:
    """Parses what `Scheduler.list_nodes` prints."""
    rows = (line.split("|", 2) for line in listing.splitlines())
    return {row[0]: NodeState(row[1], row[2].strip()) for row in rows if len(row) == 3}


def reasons(listing: str) -> dict[str, str]:
    """The reason of each drained node in what `Scheduler.list_nodes` prints."""
    return {name: node.reason for name, node in node_states(listing).items() if node.is_drained}


def not_held(names: Sequence[str], reasons: dict[str, str]) -> list[str]:
    """The nodes that have no drain, or one that may be lifted while an admin works on them."""
    return [
        name for name in names if name not in reasons or reasons[name].startswith(LIFTED_UNASKED)
    ]


class Request(NamedTuple):
    """A command for a scheduler. ``purpose`` completes "could not ..." if it fails."""

    purpose: str
    argv: tuple[str, ...]


class Scheduler(abc.ABC):
    """Spells the commands for one scheduler. It runs none of them."""

    @abc.abstractmethod
    def list_nodes(self, names: Sequence[str] = ()) -> Request:
        """Prints NODE|STATE|REASON for at least these nodes, or for all if none is named."""

    @abc.abstractmethod
    def list_jobs(self, names: Sequence[str]) -> Request:
        """Prints a line for each job on these nodes, which begins with the job's id."""

    @abc.abstractmethod
    def drain(self, names: Sequence[str], reason: str) -> Request:
        """Lets no new job start on these nodes. It replaces any earlier reason."""

    @abc.abstractmethod
    def resume(self, names: Sequence[str]) -> Request:
        """Lets jobs start on these nodes again, whoever drained them."""

    def resume_once_booted(self, names: Sequence[str]) -> Request:
        """Like `resume`, for nodes that have just been switched on."""
        return self.resume(names)

    @abc.abstractmethod
    def around_reboot(self, name: str) -> AroundReboot:
        """The drain and the resume that a node runs for itself when a deploy reboots it.

        They look at the node's state first, so an admin's drain is neither replaced nor lifted.
        """


_DRAIN_UNLESS_DRAINED = f"""
state=$(sinfo -ahN -n "$0" -O StateComplete:80) || exit
case $state in *drain*) ;; *) scontrol update NodeName="$0" State=DRAIN Reason="{FOR_REBOOT}" ;; esac
"""  # noqa: E501
_RESUME_IF_OURS = f"""
reason=$(sinfo -ahN -n "$0" -o %E) || exit
case $reason in "{FOR_REBOOT}"*) scontrol update NodeName="$0" State=RESUME ;; esac
"""
# Slurm sends no job to a node that has been down, until the node has answered.
_RESUME_ONCE_BOOTED = """
scontrol update NodeName="$0" State=DOWN Reason="switched on" &&
scontrol update NodeName="$0" State=RESUME
"""


class _Slurm(Scheduler):
    def list_nodes(self, names: Sequence[str] = ()) -> Request:
        argv = ("sinfo", "-ahN", "-O", "NodeList:0|,StateComplete:0|,Reason:0")
        return Request("ask Slurm about its nodes", argv)

    def list_jobs(self, names: Sequence[str]) -> Request:
        argv = ("squeue", "-ah", "-o", "%i", "-w", hostlist.compress(names))
        return Request("ask Slurm about its jobs", argv)

    def drain(self, names: Sequence[str], reason: str) -> Request:
        return self._update("drain", names, "State=DRAIN", f"Reason={reason}")

    def resume(self, names: Sequence[str]) -> Request:
        return self._update("resume", names, "State=RESUME")

    def resume_once_booted(self, names: Sequence[str]) -> Request:
        listed = hostlist.compress(names)
        return Request(f"resume {listed}", ("sh", "-c", _RESUME_ONCE_BOOTED, listed))

    def around_reboot(self, name: str) -> AroundReboot:
        drain = Command(("sh", "-c", _DRAIN_UNLESS_DRAINED, name))
        resume = Command(("sh", "-c", _RESUME_IF_OURS, name))
        return AroundReboot(drain, resume, "slurm")

    def _update(self, verb: str, names: Sequence[str], *fields: str) -> Request:
        listed = hostlist.compress(names)
        return Request(f"{verb} {listed}", ("scontrol", "update", f"NodeName={listed}", *fields))


class _Kubernetes(Scheduler):
    def list_nodes(self, names: Sequence[str] = ()) -> Request:
        return Request("ask about its nodes in Kubernetes", (TOOL, "drains", *names))

    def list_jobs(self, names: Sequence[str]) -> Request:
        return Request("list the jobs in Kubernetes", (TOOL, "jobs", *names))

    def drain(self, names: Sequence[str], reason: str) -> Request:
        return Request("drain in Kubernetes", (TOOL, "drain", "--", reason, *names))

    def resume(self, names: Sequence[str]) -> Request:
        return Request("resume in Kubernetes", (TOOL, "resume", *names))

    def around_reboot(self, name: str) -> AroundReboot:
        drain = Command((TOOL, "drain", "--gently", FOR_REBOOT, name))
        resume = Command((TOOL, "resume", "--only", FOR_REBOOT, name))
        return AroundReboot(drain, resume, "kubernetes")


SLURM: Scheduler = _Slurm()
KUBERNETES: Scheduler = _Kubernetes()
