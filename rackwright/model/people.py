"""The `users:`, `admins:` and `groups:` sections."""

import base64
import binascii
import re
import zlib
from datetime import date
from typing import Annotated

from rackwright.common.errors import BadValueError, quoted
from rackwright.model.units import Quota
from rackwright.model.values import (
    AbsolutePath,
    Many,
    Scalar,
    Section,
    matching,
    parse_line,
    whole_number,
)

# Admins' homes lie on each node's own disk, so they can log in while storage is down.
LOCAL_HOMES = "/var/home"
# The inventory's SSH keys lie outside the homes. So sshd finds them while storage is down, and
# users keep their own authorized_keys.
KEYS = "/etc/ssh/rackwright_keys"

# It stands for a uid that was left out, until the loader has chosen one.
NO_UID = -1

AccountName = Annotated[
    str,
    matching(
        r"[a-z_][a-z0-9_.-]{0,31}",
        "a Unix account name",
        "use up to 32 lower-case letters, digits and _ . -, starting with a letter",
    ),
]
AccountId = Annotated[int, whole_number(1000, 2**31 - 1)]
Email = Annotated[
    str,
    matching(
        r"[A-Za-z0-9_][A-Za-z0-9_.+'=-]{0,63}@[A-Za-z0-9][A-Za-z0-9.-]{0,252}",
        "an email address",
        "write one address, like ada@example.org",
    ),
]


def parse_date(text: str) -> date:
    fix = "write it like 2027-03-31"
    written = re.sub(r"[ T]0?0:00(:00)?$", "", text)  # as spreadsheets write a date
    if match := re.fullmatch(r"(2[0-9]{3})[-/]([0-9]{1,2})[-/]([0-9]{1,2})", written):
        year, month, day = map(int, match.groups())
    elif match := re.fullmatch(r"([0-9]{1,2})([./])([0-9]{1,2})\2(2[0-9]{3})", written):
        day, month, year = int(match[1]), int(match[3]), int(match[4])
        # With dots the day comes first. With slashes either may, so the month is the smaller.
        if match[2] == "/":
            if day != month and max(day, month) <= 12:
                raise BadValueError(f"in {text}, either number could be the month", fix)
            month, day = sorted((month, day))
    else:
        raise BadValueError(f"{quoted(text)} is not a date", fix)
    try:
        return date(year, month, day)
    except ValueError:
        raise BadValueError(f"there is no day {text}", fix) from None


def _parse_public_key(text: str) -> str:
    fix = "paste the whole line of the .pub file, such as ~/.ssh/id_ed25519.pub"
    # The value stays out of these messages: it may be a private key.
    if "PRIVATE KEY" in text or text.startswith("PuTTY-User-Key-File"):
        raise BadValueError("this is a private key", f"replace that key pair, then {fix}")
    if "BEGIN SSH2 PUBLIC KEY" in text:
        raise BadValueError("this key is in SSH2 format", "convert it with ssh-keygen -i -f FILE")
    kind, _, rest = text.partition(" ")
    try:
        fields = _key_fields(base64.b64decode(rest.strip().partition(" ")[0], validate=True))
    except (binascii.Error, ValueError):
        fields = []
    fewest_fields = 2 if kind == "ssh-ed25519" else 3
    if len(fields) < fewest_fields or fields[0] != kind.encode():
        raise BadValueError("this is not a whole OpenSSH public key", fix)
    return parse_line(text)


def _key_fields(blob: bytes) -> list[bytes]:
    """Splits a decoded SSH public key into its fields, each of which follows its length."""
    fields: list[bytes] = []
    while blob:
        end = 4 + int.from_bytes(blob[:4], "big")
        if end > len(blob) or len(fields) > 8:
            raise ValueError("cut off")
        fields.append(blob[4:end])
        blob = blob[end:]
    return fields


def _parse_full_name(text: str) -> str:
    if ":" in text:
        raise BadValueError(f"{quoted(text)} holds a colon, which /etc/passwd forbids", "remove it")
    return parse_line(text)


PublicKey = Annotated[str, Scalar(_parse_public_key)]
LastDay = Annotated[date, Scalar(parse_date)]


class Person(Section):
    """The account of a user or an admin."""

    uid: AccountId = NO_UID
    """The account's numeric user id, 1000 or more. It is also the gid of the person's own group. If
    it is left out, one is chosen and kept in uids.json.
    """
    full_name: Annotated[str, Scalar(_parse_full_name)] = ""
    """The person's name as /etc/passwd has it, such as Ada Lovelace."""
    groups: Many[AccountName] = []
    """The groups that the person belongs to, such as [vision]. They do not have to be listed under
    the top-level `groups:`.
    """
    ssh_keys: Many[PublicKey] = []
    """The public SSH keys with which the person logs in. Each is the whole line of a .pub file."""
    shell: AbsolutePath = "/bin/bash"
    """The account's login shell. The default is /bin/bash."""
    email: Email | None = None
    """The person's email address, which gets the welcome and job mail."""
    expires: LastDay | None = None
    """The last day on which the account works, such as 2027-03-31. By default it lasts as long as
    the longest-lived of the person's groups.
    """

    @property
    def expiry_day(self) -> int | None:
        return expiry_day(self.expires)


class PosixGroup(Section):
    """A group of users, such as a lab or a class."""

    gid: AccountId | None = None
    """The group's numeric id, 1000 or more. By default it is derived from the name."""
    expires: LastDay | None = None
    """The last day on which the members' accounts work, such as 2027-03-31. A member who is also in
    a group that lasts longer keeps the account.
    """
    quota: Quota | None = None
    """How much each member may store in their home, such as 20 GiB. A member of several groups gets
    the largest quota.
    """


def expiry_day(last_day: date | None) -> int | None:
    """An expiry as /etc/shadow has it: the first day without access, counted from 1970."""
    return (last_day - date(1970, 1, 1)).days + 1 if last_day else None


def default_gid(group: str) -> int:
    """The gid of a group that the inventory gives none.

    It depends on the name alone, so adding or reordering groups never changes it.
    """
    return 40_000 + zlib.crc32(group.encode()) % 20_000
