"""One deploy, as the history holds it."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from rackwright.common.times import for_people
from rackwright.inventory.text import text_in

# How a deploy ended. Scripts read these words in the JSON output.
CHANGED, UNCHANGED, FAILED, UNFINISHED = "changed", "unchanged", "failed", "unfinished"
# The stored texts, by their SHA-256.
Contents = Mapping[str, bytes]


class KeptFile(NamedTuple):
    """One file of an inventory, at one moment."""

    sha256: str
    # The SHA-256 of what the history stores, which differs if a secret was cut out.
    # It is empty if the file was left out.
    stored: str
    # The name of this content in git, or empty if git is not installed.
    git_id: str = ""


@dataclass(frozen=True)
class Deploy:
    who: str
    command: str
    # The machine and the folder that it was run from.
    checkout: str
    commit: str | None
    has_uncommitted_edits: bool
    # By their paths from the inventory's folder. The inventory itself comes first.
    files: dict[str, KeptFile]
    # What --limit and --only narrowed it to.
    limit: str | None = None
    only: list[str] | None = None
    outcome: str = UNFINISHED
    changes: int = 0
    # The head gives these, so that they never depend on an admin's clock.
    number: int = 0
    started: float = 0
    ended: float | None = None

    @classmethod
    def from_reply(cls, reply: dict[str, Any]) -> "Deploy":
        known = {field.name: reply[field.name] for field in dataclasses.fields(cls)}
        known["files"] = {name: KeptFile(*kept) for name, kept in reply["files"].items()}
        return cls(**known)

    @property
    def facts(self) -> dict[str, Any]:
        """What the admin's machine has to tell the head."""
        given_by_the_head = ("number", "started", "ended")
        return {key: value for key, value in vars(self).items() if key not in given_by_the_head}

    @property
    def when(self) -> str:
        return for_people(self.started)

    @property
    def title(self) -> str:
        return f"deploy {self.number} by {self.who} ({self.when})"

    @property
    def reached_everything(self) -> bool:
        return self.outcome in (CHANGED, UNCHANGED) and not (self.limit or self.only)

    def has_the_files_of(self, other: "Deploy") -> bool:
        return all(self.has_the_same(name, other) for name in {*self.files, *other.files})

    def has_the_same(self, name: str, other: "Deploy") -> bool:
        ours, theirs = self.files.get(name), other.files.get(name)
        return bool(ours and theirs and ours.sha256 == theirs.sha256)

    def lines_of(self, name: str, contents: Contents) -> list[str] | None:
        """A file's lines, or None if it was left out or is not text."""
        if (kept := self.files.get(name)) is None:
            return []
        data = contents.get(kept.stored)
        text = None if data is None else text_in(data)
        return None if text is None else text.splitlines()
