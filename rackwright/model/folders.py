"""The `user_folders:` and `shared_folders:` sections."""

from rackwright.model.people import AccountName
from rackwright.model.units import Quota
from rackwright.model.values import Flag, Many, Section


class UserFolders(Section):
    """A private folder for each user, at PATH/NAME."""

    quota: Quota | None = None
    """How much each user may store in their folder here, such as 500 GiB or unlimited. By default
    no quota is set.
    """
    quotas: dict[AccountName, Quota] = {}
    """The quotas of the users who get another than `quota`, such as {ada: 2 TiB}."""


class SharedFolder(Section):
    """A dataset or a project's folder."""

    group: AccountName
    """The group that owns the folder. Its members may write there."""
    writers: Many[AccountName] = []
    """The other groups whose members may write in the folder."""
    readers: Many[AccountName] = []
    """The groups whose members may read the folder, but not write in it."""
    public: Flag = False
    """Whether every user may read the folder. The default is false."""
    quota: Quota | None = None
    """How much the whole folder may hold, such as 10 TiB or unlimited. By default no quota is set.
    """
