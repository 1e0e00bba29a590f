"""The `scratch:` section."""

import re
from typing import Annotated

from rackwright.common.errors import BadValueError, quoted
from rackwright.model.units import DAY, Duration
from rackwright.model.values import DataPath, Flag, Many, Scalar, Section, matching


def _parse_percent(text: str) -> int:
    if not (match := re.fullmatch(r"([1-9][0-9]?) ?%", text)):
        raise BadValueError(f"{quoted(text)} is not between 1% and 99%", "write it like 90%")
    return int(match[1])


Percent = Annotated[int, Scalar(_parse_percent, type="string", examples=["90%"])]
Exemption = Annotated[
    str,
    matching(
        r"(?!(.*/)?\.\.?(/|$))[^/\n?\[\]]+(/[^/\n?\[\]]+)*",
        "a path within the user area",
        "write it like ada or '*/envs', with no / at either end; * is the only wildcard",
    ),
]


class Scratch(Section):
    path: DataPath = "/scratch"
    """On each compute node's own disk. Jobs get PATH/jobs/ID."""
    private_tmp: Flag = True
    """Each job gets a /tmp and a /dev/shm of its own."""
    user_area: DataPath | None = None
    """Holds a folder for each user, which outlasts jobs. With a purge, PATH/users by default."""
    purge_after: Duration | None = None
    """Delete files in the user area that have not been used for this long."""
    purge_above: Percent | None = None
    """When the disk is fuller than this, delete the files that have been unused longest."""
    purge_down_to: Percent | None = None
    """Defaults to three quarters of purge_above."""
    keep_newer_than: Duration = DAY
    """Even on a full disk."""
    warn_before: Duration = 3 * DAY
    """No file is deleted until its owner has been warned for this long."""
    exempt: Many[Exemption] = []
    """Never purged: paths within the user area, such as ada or '*/envs'."""

    @property
    def jobs(self) -> str:
        return f"{self.path}/jobs"

    @property
    def is_purged(self) -> bool:
        return bool(self.purge_after or self.purge_above)

    @property
    def users(self) -> str | None:
        return self.user_area or (f"{self.path}/users" if self.is_purged else None)

    @property
    def low_mark(self) -> int:
        return self.purge_down_to or (self.purge_above or 0) * 3 // 4
