"""Each budget against the use in its own period, whatever the report's window is."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rackwright.model import Cluster
from rackwright.model.policy import Policy
from rackwright.model.units import HOUR
from rackwright.usage.question import Selection


@dataclass(frozen=True)
class Budget:
    """A whole group's budget, or with ``user`` one member's."""

    group: str
    user: str | None
    per: str
    # The period's start, and the time up to which its use is counted.
    since: str
    until: str
    gpu_hours: float
    budget_gpu_hours: float
    # The fraction that is used. Borrowing can take it above 1.
    of_budget: float

    @property
    def left(self) -> float:
        return max(0, self.budget_gpu_hours - self.gpu_hours)


def standings(cluster: Cluster, periods: dict[str, Any], selection: Selection) -> Iterator[Budget]:
    """Each group's budget, then those of its members who have used any, the largest user first."""
    for group, limits in cluster.section(Policy).budgets.items():
        if not selection.has_group(group):
            continue
        period = periods[limits.per]
        seconds: Counter[str] = Counter()
        for user, account, used, *_ in period["users"]:
            if account == group:
                seconds[user] += used
        members = {user: used for user, used in seconds.most_common() if selection.has_user(user)}
        if selection.user is not None and not members:
            person = cluster.people.get(selection.user)
            if not (person and group in person.groups):
                continue
            members = {selection.user: 0}

        entries: list[tuple[str | None, int, float | None]] = [
            (None, seconds.total(), limits.gpu_hours),
            *((user, used, limits.gpu_hours_each) for user, used in members.items()),
        ]
        for member, used, hours in entries:
            if hours:
                yield Budget(
                    group=group,
                    user=member,
                    per=limits.per,
                    since=period["since"],
                    until=period["until"],
                    gpu_hours=round(used / HOUR, 4),
                    budget_gpu_hours=hours,
                    of_budget=round(used / HOUR / hours, 4),
                )
