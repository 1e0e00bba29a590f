"""The `accounts:` section, and the record of the uids that people have been given."""

import json
import re
import zlib
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Annotated

from rackwright.common.errors import BadValueError, quoted
from rackwright.model.values import Scalar, Section

# The record lies beside the inventory, under this name.
UIDS_FILE = "uids.json"
FORMAT = 1
# These lie above the uids that useradd hands out first, and below the gids that groups get.
DEFAULT_UIDS = range(20_000, 40_000)


def _parse_range(text: str) -> range:
    match = re.fullmatch(r"([1-9][0-9]{0,9}) ?[-\u2013] ?([1-9][0-9]{0,9})", text)
    if not match or not 1000 <= int(match[1]) <= int(match[2]) < 2**31:
        fix = "write the lowest and the highest, from 1000 up, like 20000-39999"
        raise BadValueError(f"{quoted(text)} is not a range of uids", fix)
    return range(int(match[1]), int(match[2]) + 1)


class Accounts(Section):
    """How uids are chosen for the people who are listed without one."""

    uids: Annotated[range, Scalar(_parse_range)] | None = None
    """The range from which uids are chosen, such as 20000-39999, which is the default. With `ldap:`
    it has to be given, and the directory must use none of it.
    """


@dataclass(frozen=True)
class UidRecord:
    """Every uid that somebody has had, so that none is ever chosen for another person."""

    # By login name. Those who have left stay in it.
    uids: dict[str, int] = field(default_factory=dict)
    # The uids that people had before the inventory gave them others.
    former: frozenset[int] = frozenset()

    @property
    def taken(self) -> set[int]:
        return {*self.uids.values(), *self.former}

    @property
    def text(self) -> str:
        """The record as uids.json has it."""
        stored = {"format": FORMAT, "former": sorted(self.former), "uids": self.uids}
        return json.dumps(stored, indent=2, sort_keys=True) + "\n"

    def updated(self, uids: dict[str, int]) -> "UidRecord":
        merged = self.uids | uids
        return UidRecord(merged, frozenset(self.taken - set(merged.values())))


def parse_record(text: str) -> UidRecord:
    """Reads the text of uids.json. Raises ValueError if it is not a record of this format."""
    stored = json.loads(text)
    match stored:
        case {"format": 1, "uids": dict(uids), "former": list(former)}:
            for number in (*uids.values(), *former):
                if type(number) is not int or not 1000 <= number < 2**31:
                    raise ValueError(f"{quoted(number)} is not a uid of 1000 or more")
            return UidRecord(uids, frozenset(former))
        case {"format": int(version)} if version > FORMAT:
            raise ValueError("a newer rackwright wrote it")
    raise ValueError("it should hold format, former and uids")


def free_uid(name: str, choices: range, taken: Container[int]) -> int | None:
    """The uid for a newcomer, or None if the range is used up.

    The search starts at a number that depends only on the name. So two checkouts that have not
    seen each other's newcomers still agree on nearly all of them.
    """
    start = zlib.crc32(name.encode())
    candidates = (choices[(start + step) % len(choices)] for step in range(len(choices)))
    return next((uid for uid in candidates if uid not in taken), None)
