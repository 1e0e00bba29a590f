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
# The next deploy lifts the one, and the node's health check lifts the other.
LIFTED_UNASKED = (FOR_REBOOT, FOR_HEALTH)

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
