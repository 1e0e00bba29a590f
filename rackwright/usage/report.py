"""Arranges the sums from files/sum_usage.py by user, group and GPU type."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from rackwright.model import Cluster
from rackwright.model.policy import Policy
from rackwright.model.units import HOUR

NO_GROUP = "(none)"


@dataclass(frozen=True)
class Row:
    name: str
    gpu_hours: float
    # Fractions: of all GPU-hours, and for a group, of all shares in the policy.
    share: float
    entitled: float | None
    # Runs that started within the window, and the mean of their waits.
    jobs: int
    mean_wait_seconds: int | None


@dataclass(frozen=True)
class Report:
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
    total, policy = sum(sums["days"].values()), cluster.section(Policy)
    shares = policy.accounts if policy.is_used else {}

    def group_of(user: str, account: str) -> str:
        """The account that was charged, or where there are none, the user's first group."""
        person = cluster.people.get(user)
        return account or (person.groups[0] if person and person.groups else NO_GROUP)

    def rows(figures: Iterable[tuple[str, list[int]]], shares: dict[str, int]) -> list[Row]:
        added = {name: [0, 0, 0] for name in shares}
        for name, numbers in figures:
            added[name] = [a + b for a, b in zip(added.get(name, (0, 0, 0)), numbers, strict=True)]
        return [
            Row(
                name,
                _hours(seconds),
                round(seconds / (total or 1), 4),
                round(shares[name] / sum(shares.values()), 4) if name in shares else None,
                jobs,
                waited // jobs if jobs else None,
            )
            for name, (seconds, jobs, waited) in sorted(added.items(), key=lambda p: (-p[1][0], p))
        ]

    return Report(
        cluster.name,
        sums["since"],
        sums["until"],
        _hours(total),
        rows(((user, rest) for user, _, *rest in sums["users"]), {}),
        rows(((group_of(user, account), rest) for user, account, *rest in sums["users"]), shares),
        rows(sums["types"].items(), {}),
        {day: _hours(seconds) for day, seconds in sums["days"].items()},
    )


def _hours(seconds: int) -> float:
    return round(seconds / HOUR, 4)
