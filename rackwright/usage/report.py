"""Arranges the sums from files/sum_usage.py by user, group and GPU type."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from rackwright.model import Cluster
from rackwright.model.policy import Policy
from rackwright.model.units import HOUR

NO_GROUP = "(none)"


@dataclass(frozen=True)
class Row:
    """What one user, group or GPU type used."""

    name: str
    gpu_hours: float
    # The row's fraction of all GPU-hours.
    share: float
    # For a group, its fraction of all the shares in the policy.
    entitled: float | None
    # How many runs started within the period, and how long they waited on average.
    jobs: int
    mean_wait_seconds: int | None


@dataclass(frozen=True)
class Report:
    """The use of the GPUs in one period. ``days`` has the GPU-hours of each day."""

    cluster: str
    since: str
    until: str
    gpu_hours: float
    users: list[Row]
    groups: list[Row]
    gpu_types: list[Row]
    days: dict[str, float]

    @property
    def tables(self) -> dict[str, list[Row]]:
        return {"user": self.users, "group": self.groups, "GPU type": self.gpu_types}


def arrange(cluster: Cluster, sums: dict[str, Any]) -> Report:
    """Makes the report from the sums that the head sent."""
    total_seconds = sum(sums["days"].values())
    policy = cluster.section(Policy)
    shares = policy.accounts if policy.is_used else {}
    by_user = [(user, figures) for user, _, *figures in sums["users"]]
    by_group = [
        (_group_of(cluster, user, account), figures) for user, account, *figures in sums["users"]
    ]
    return Report(
        cluster=cluster.name,
        since=sums["since"],
        until=sums["until"],
        gpu_hours=_hours(total_seconds),
        users=_rows(by_user, total_seconds, shares={}),
        groups=_rows(by_group, total_seconds, shares),
        gpu_types=_rows(sums["types"].items(), total_seconds, shares={}),
        days={day: _hours(seconds) for day, seconds in sums["days"].items()},
    )


def _group_of(cluster: Cluster, user: str, account: str) -> str:
    """The Slurm account that was charged, or on a cluster without any, the user's first group."""
    person = cluster.people.get(user)
    return account or (person.groups[0] if person and person.groups else NO_GROUP)


def _rows(
    figures: Iterable[tuple[str, list[int]]], total_seconds: int, shares: dict[str, int]
) -> list[Row]:
    """Adds up each name's GPU-seconds, jobs and seconds of waiting. The largest user is first.

    A name in ``shares`` gets a row even if it used nothing.
    """
    gpu_seconds = Counter(dict.fromkeys(shares, 0))
    jobs: Counter[str] = Counter()
    waited: Counter[str] = Counter()
    for name, (seconds, job_count, wait) in figures:
        gpu_seconds[name] += seconds
        jobs[name] += job_count
        waited[name] += wait
    return [
        Row(
            name=name,
            gpu_hours=_hours(gpu_seconds[name]),
            share=round(gpu_seconds[name] / (total_seconds or 1), 4),
            entitled=round(shares[name] / sum(shares.values()), 4) if name in shares else None,
            jobs=jobs[name],
            mean_wait_seconds=waited[name] // jobs[name] if jobs[name] else None,
        )
        for name in sorted(gpu_seconds, key=lambda name: (-gpu_seconds[name], name))
    ]


def _hours(seconds: int) -> float:
    return round(seconds / HOUR, 4)
