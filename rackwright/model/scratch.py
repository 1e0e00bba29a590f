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
    """Scratch space on the compute nodes, and when old files in it are deleted."""

    path: DataPath = "/scratch"
    """The scratch folder on each compute node's own disk. Each job gets PATH/jobs/ID. The default
    is /scratch.
    """
    private_tmp: Flag = True
    """Whether each job gets a /tmp and a /dev/shm of its own. The default is true."""
    user_area: DataPath | None = None
    """A folder in which each user gets scratch space that outlasts their jobs, as $USER_SCRATCH. By
    default there is none, or PATH/users if a purge is set.
    """
    purge_after: Duration | None = None
    """How long a file in the user area may go unused before it is deleted, such as 30d. By default
    no file is deleted for its age.
    """
    purge_above: Percent | None = None
    """How full the user area's disk may get, such as 90%. Above that, the files that have been
    unused longest are deleted. By default there is no such purge.
    """
    purge_down_to: Percent | None = None
    """How full the disk is left by a purge that `purge_above` started, such as 70%. The default is
    three quarters of `purge_above`.
    """
    keep_newer_than: Duration = DAY
    """How long after its last use a file is safe from a purge, even on a full disk. The default is
    1d.
    """
    warn_before: Duration = 3 * DAY
    """How long a file's owner is warned before a purge may delete the file. The default is 3d."""
    exempt: Many[Exemption] = []
    """The paths within the user area that are never purged, such as [ada, '*/envs']. A * stands for
    any part of one name.
    """

    @property
    def jobs(self) -> str:
        """The folder that holds each job's scratch folder."""
        return f"{self.path}/jobs"

    @property
    def is_purged(self) -> bool:
        return bool(self.purge_after or self.purge_above)

    @property
    def users(self) -> str | None:
        """The user area, or None if there is none."""
        return self.user_area or (f"{self.path}/users" if self.is_purged else None)

    @property
    def low_mark(self) -> int:
        """How full the disk is left by a purge for space, in percent."""
        return self.purge_down_to or (self.purge_above or 0) * 3 // 4
