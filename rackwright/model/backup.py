"""The `backup:` section."""

from rackwright.model.units import DAY, Duration
from rackwright.model.values import Count, DataPath, Section


class Backup(Section):
    to: DataPath | None = None
    """A folder on a mount that the head does not serve. There is no schedule without it."""
    every: Duration = DAY
    keep: Count = 14
    """How many backups stay. The oldest go first."""
