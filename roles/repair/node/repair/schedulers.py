"""On the head: what a repair needs of a scheduler. slurm.py and kubernetes.py each provide it."""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol

from .facts import Drain, Seen
from .rounds import StepError

# A scheduler takes a while to end a job at its time limit.
_OVERRUN_SECONDS = 300
# How each of our kinds of drain begins, by its name in `Drain`.
Prefixes = dict[str, str]


class Job(NamedTuple):
    id: str
    user: str
    state: str
    start: float
    # These two are infinite while there is none.
    end: float
    limit: float
    # Its own node has reported its end, so it cannot be running on behind a cut cable.
    is_over: bool

    @property
    def may_run_until(self) -> float:
        return 0 if self.is_over else self.start + self.limit + _OVERRUN_SECONDS


class Scheduler(Protocol):
    def nodes(self, prefixes: Prefixes) -> dict[str, Seen]:
        """Every node that it may give a job."""

    def drain(self, node: str, reason: str) -> None: ...

    def run_job(self, node: str, facts: dict[str, Any], prefixes: Prefixes) -> str:
        """Runs the test job while all others are kept off. If it passes, our drain is gone.

        Returns a remark on what it could not try.
        """

    def jobs_on(self, node: str, since: float) -> list[Job]:
        """At least the jobs that were on a node since then."""

    def seconds_to_miss_a_node(self) -> int:
        """How long a node can have been gone while the scheduler still takes it for present."""


def by_reason(reason: str, prefixes: Prefixes) -> Drain:
    """Whose a drain with this reason is."""
    ours = (Drain[kind] for kind, prefix in prefixes.items() if reason.startswith(prefix))
    return next(ours, Drain.SOMEBODY_ELSE)


def yield_to_an_admin(seen: Seen) -> None:
    """A test job takes minutes, so this is asked before it lifts a drain, and after its end."""
    if seen.drain is Drain.SOMEBODY_ELSE:
        raise StepError("an admin has drained the node")
