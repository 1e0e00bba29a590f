"""The `user_folders:` and `shared_folders:` sections."""

from typing import Annotated

from rackwright.model.people import AccountName
from rackwright.model.units import parse_size
from rackwright.model.values import Flag, Many, Scalar, Section

# MiB. 0 is no limit, as it is to XFS and to CephFS.
Quota = Annotated[
    int,
    Scalar(
        lambda text: 0 if text.lower() == "unlimited" else parse_size(text),
        examples=["500 GiB", "unlimited"],
        type="string",
    ),
]


class UserFolders(Section):
    """A private folder for each user, at PATH/NAME."""

    quota: Quota | None = None
    quotas: dict[AccountName, Quota] = {}
    """For users whose quota differs."""


class SharedFolder(Section):
    """A dataset or a project's folder."""

    group: AccountName
    """Owns the folder, and may write."""
    writers: Many[AccountName] = []
    """Other groups that may write."""
    readers: Many[AccountName] = []
    """Groups that may only read."""
    public: Flag = False
    """Everybody may read."""
    quota: Quota | None = None
