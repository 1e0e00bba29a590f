"""The `backup:` section."""

import re
from typing import Annotated, Self

from pydantic import model_validator

from rackwright.common.errors import BadValueError, quoted
from rackwright.model.people import PublicKey
from rackwright.model.units import DAY, Duration
from rackwright.model.values import Count, DataPath, Scalar, Section, parse_data_path

_REMOTE = re.compile(r"\w[\w.-]*@[A-Za-z0-9][A-Za-z0-9.-]*:[\w./][\w./+-]*", re.ASCII)


def _parse_place(text: str) -> str:
    if text.startswith("/"):
        return parse_data_path(text)
    if not _REMOTE.fullmatch(text):
        fix = "write it like /nas/backups or backup@vault.example.org:/srv/backups"
        raise BadValueError(f"{quoted(text)} is neither a folder nor USER@HOST:FOLDER", fix)
    return text


class Backup(Section):
    """Scheduled backups of the head's state: where they go, how often, and how many stay."""

    to: Annotated[str, Scalar(_parse_place)] | None = None
    """Where the backups go: a folder on a mount that the head does not serve, a folder on `disk`,
    or USER@HOST:FOLDER on an SSH host. Without it, no backups are scheduled.
    """
    disk: DataPath | None = None
    """The mount point of a separate disk of the head's that holds the folder `to`. The site mounts
    that disk itself.
    """
    host_key: PublicKey | None = None
    """The public key of the SSH host that takes the backups, such as the line in its
    /etc/ssh/ssh_host_ed25519_key.pub.
    """
    port: Count = 22
    """The port of the SSH host that takes the backups. The default is 22."""
    every: Duration = DAY
    """The time between two backups, such as 6h. The default is 1d."""
    keep: Count = 14
    """How many backups are kept. The oldest are deleted first. The default is 14."""

    @property
    def is_remote(self) -> bool:
        """Whether the backups go to an SSH host."""
        return bool(self.to and not self.to.startswith("/"))

    @property
    def is_on_a_mount(self) -> bool:
        """Whether the backups go to shared storage, which other nodes can read too."""
        return bool(self.to) and not (self.is_remote or self.disk)

    @model_validator(mode="after")
    def _keys_fit_the_place(self) -> Self:
        if self.is_remote and not self.host_key:
            fix = "add host_key: with the line in that host's /etc/ssh/ssh_host_ed25519_key.pub"
            raise BadValueError("the head has to know the SSH host's key", fix)
        misplaced = {"disk"} if self.is_remote else {"host_key", "port"}
        if self.to and (extra := sorted(misplaced & self.model_fields_set)):
            raise BadValueError(f"backups to {self.to} take no {extra[0]}", f"delete {extra[0]}:")
        return self
