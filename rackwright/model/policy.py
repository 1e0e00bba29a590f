"""The `policy:` section: who gets the GPUs."""

import re
from typing import Annotated

from rackwright.common.errors import BadValueError, quoted
from rackwright.model.people import AccountName
from rackwright.model.units import HOUR, MINUTE, Duration
from rackwright.model.values import Count, Flag, Hostlist, Label, Scalar, Section

# The Slurm account of users whose groups have no share.
OTHERS = "others"


def _parse_weight(text: str) -> float:
    if not re.fullmatch(r"[0-9]{1,3}(\.[0-9]{1,2})?", text) or not float(text):
        raise BadValueError(f"{quoted(text)} is not a weight", "write a number from 0.01 to 999")
    return float(text)


class InteractiveLane(Section):
    max_time: Duration = 2 * HOUR
    gpus: Count = 1


class Policy(Section):
    shares: dict[AccountName, Count] = {}
    """By group. Everybody else is in `others`, whose share is 1 unless it is listed."""
    guaranteed_gpus: Count | None = None
    """What each user can hold without being preempted."""
    borrowing: Flag = True
    """Idle GPUs may be used beyond the guarantee, until somebody needs them."""
    grace: Duration = 5 * MINUTE
    """Between a borrowing job's signal and its end."""
    owners: dict[AccountName, Hostlist] = {}
    """The nodes that each group paid for."""
    interactive: InteractiveLane | None = None
    """One short job for each user that goes ahead of the queue; {} is enough."""
    gpu_weights: dict[Label, Annotated[float, Scalar(_parse_weight, type="number")]] = {}
    """What an hour on each GPU type counts in fair share. Others count 1."""

    @property
    def is_used(self) -> bool:
        return bool(self.model_fields_set)

    @property
    def lends(self) -> bool:
        return bool(self.guaranteed_gpus and self.borrowing)

    @property
    def accounts(self) -> dict[str, int]:
        return dict.fromkeys([*self.shares, *self.owners, OTHERS], 1) | self.shares

    def account_of(self, groups: list[str]) -> str:
        """The one that a member of these groups is charged to by default."""
        return next((group for group in groups if group in self.accounts), OTHERS)

    @property
    def owned_partitions(self) -> dict[str, str]:
        """The owning group, by partition."""
        return {f"{group}-owned": group for group in self.owners}
