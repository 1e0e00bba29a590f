"""The `reservations:` section: nodes or GPUs that are kept for some people for a while."""

import re
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from typing import Annotated

from pydantic import ConfigDict, Field, RootModel

from rackwright.common.errors import BadValueError, quoted
from rackwright.model.people import AccountName, LastDay, parse_date
from rackwright.model.values import Count, Hostlist, Label, Line, Many, Scalar, Section, one_of

WEEK = timedelta(weeks=1)


def _parse_start(text: str) -> datetime:
    day, _, clock = text.replace("T", " ").partition(" ")
    if not (match := re.fullmatch(r" *([01]?[0-9]|2[0-3]):([0-5][0-9])(:00)?", clock or "0:00")):
        fix = "write it like 2027-02-10 09:00, in the head's time zone"
        raise BadValueError(f"{quoted(text)} is not a date and a time", fix)
    return datetime.combine(parse_date(day), time(int(match[1]), int(match[2])))


def _parse_end(text: str) -> datetime:
    return _parse_start(text) + timedelta(days=0 if ":" in text else 1)


class Reservation(Section):
    """Nodes or GPUs that only some people's jobs get for a while."""

    groups: Many[AccountName] = []
    """The groups whose members may use it."""
    users: Many[Line] = []
    """The users who may use it, besides those."""
    nodes: Hostlist | None = None
    """The nodes that it holds. Beside `gpus`, these are the nodes to choose from."""
    gpus: Count | None = None
    """How many GPUs it holds. By default they come from the partition that its people use."""
    start: Annotated[datetime, Scalar(_parse_start)] = Field(alias="from")
    """When it starts, such as 2027-02-10 09:00, in the head's time zone."""
    until: Annotated[datetime, Scalar(_parse_end)]
    """When it ends. A date without a time includes all of that day."""
    every: Annotated[str, one_of("interval", ("week",))] | None = None
    """With `week`, it comes again at the same time each week."""
    last: LastDay | None = None
    """The last day on which a weekly one starts. By default it goes on."""

    @property
    def final_end(self) -> datetime:
        """When it ends for the last time."""
        if not self.every:
            return self.until
        if not self.last:
            return datetime.max
        return self.until + WEEK * max(0, (self.last - self.start.date()).days // 7)

    def is_past(self) -> bool:
        # A day's margin covers the time zones of the head and of the admin.
        return self.final_end.date() < date.today() - timedelta(days=1)

    def first_overlap(self, other: "Reservation") -> datetime | None:
        """The first moment at which both hold."""
        # Weekly ones meet within a week of the later start, or never.
        since = max(self.start, other.start)
        for start, end in self._times_from(since):
            for other_start, other_end in other._times_from(since):
                if start < other_end and other_start < end:
                    return max(start, other_start)
        return None

    def _times_from(self, since: datetime) -> Iterator[tuple[datetime, datetime]]:
        """The start and the end of its next two times."""
        skipped = max(0, (since - self.until) // WEEK + 1) if self.every else 0
        for weeks in (skipped, skipped + 1):
            if (end := self.until + WEEK * weeks) <= self.final_end:
                yield self.start + WEEK * weeks, end


class Reservations(RootModel[dict[Label, Reservation]]):
    """Nodes or GPUs that are kept for a class or a deadline, by name."""

    model_config = ConfigDict(frozen=True, defer_build=True)
    root: dict[Label, Reservation] = {}
