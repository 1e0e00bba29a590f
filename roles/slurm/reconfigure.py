"""Which changes to slurm.conf a running controller can take without any restart."""

import re

# Only the controller reads these, and every release reads them again at a reconfigure.
_LIGHT = re.compile(
    r"(PartitionName|PriorityWeight\w+|PriorityDecayHalfLife|PriorityMaxAge"
    r"|(Def|Max)Mem\w+|MinJobAge|OverTimeLimit)="
)


def reloads(old: str, new: str) -> tuple[str, ...] | None:
    heavy = ([line for line in text.splitlines() if not _LIGHT.match(line)] for text in (old, new))
    return ("slurmctld",) if next(heavy) == next(heavy) else None
