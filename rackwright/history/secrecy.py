"""Keeps secrets out of the history, also those that an admin has put where none belongs."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, cast

import yaml

from rackwright.inventory import document
from rackwright.model.data import LOADER

# `check` refuses this tag, so an inventory with a gap cannot be deployed by mistake.
GAP = "!left-out-of-the-history secret"
_KEY_OR_LOGIN = re.compile(r"PRIVATE KEY|AGE-SECRET-KEY-|://[^/\s:@]+:[^/\s@]+@|https?://[^/\s@]+@")
_SECRET_NAME = r"(?i)(?:pass|password|passwd|passphrase|secret|token|api_?key)(?:_\w*key)?"
_ASSIGNMENT = re.compile(rf"""{_SECRET_NAME}["']?[ \t]*[=:][ \t]*\S""")
# A roster may have a column of passwords, which the inventory ignores. A title may come first.
_COLUMN = re.compile(r"(?im)^(?=.*[,;\t]).*(?:password|passwd|secret|token)")
_HEADER_CHARACTERS = 10_000
# A shorter password may be a word like "ubuntu". Cutting that from `os:` would only give it away.
_UNMISTAKABLE_LENGTH = 12
# The keys below these are people's and groups' names, which may end like "compass".
_NAMES_OF_PEOPLE = ("users", "admins", "groups", "policy", "user_folders")


@dataclass(frozen=True, repr=False)
class Secrecy:
    # The values in the encrypted store.
    known: Collection[str]
    # The texts under `files:` that not everybody on a node may read.
    private_texts: Collection[str] = ()

    def is_in_code(self, text: str) -> bool:
        """For a program, in which `password = ...` usually assigns something harmless."""
        return bool(_KEY_OR_LOGIN.search(text)) or any(value in text for value in self.known)

    def is_in(self, text: str) -> bool:
        return self.is_in_code(text) or bool(_ASSIGNMENT.search(text))

    def is_in_file(self, text: str) -> bool:
        return self.is_in(text) or bool(_COLUMN.search(text[:_HEADER_CHARACTERS]))

    def cut_from_message(self, text: str) -> str:
        lines = text.split("\n")
        return "\n".join("(left out: a secret)" if self.is_in(line) else line for line in lines)

    def cut_from_inventory(self, text: str) -> str:
        """The inventory with a gap for each value that holds a secret, and no comment that does."""
        secrets = set(self._secret_values(document.parse(text)[0], ()))
        pieces, position = [], 0
        for event in yaml.parse(text, LOADER):
            if not isinstance(event, yaml.ScalarEvent):
                continue
            start, end = cast(Any, event.start_mark).index, cast(Any, event.end_mark).index
            written = text[start:end]
            if event.value in secrets:
                # A block of text ends with its line breaks, which the next key needs.
                written = GAP + written[len(written.rstrip()) :]
            pieces += [self._cut_from_comments(text[position:start]), written]
            position = end
        return "".join([*pieces, self._cut_from_comments(text[position:])])

    def _secret_values(self, value: object, keys: tuple[str, ...]) -> Iterator[str]:
        if isinstance(value, dict):
            for key, item in value.items():
                yield from self._secret_values(item, (*keys, key))
        elif isinstance(value, list):
            for item in value:
                yield from self._secret_values(item, keys)
        elif isinstance(value, str) and value:
            is_named_so = keys[0] not in _NAMES_OF_PEOPLE and re.search(
                f"{_SECRET_NAME}$", keys[-1]
            )
            known = [s for s in self.known if keys[0] == "files" or len(s) >= _UNMISTAKABLE_LENGTH]
            if is_named_so or value in self.private_texts or Secrecy(known).is_in(value):
                yield value

    def _cut_from_comments(self, text: str) -> str:
        return re.sub("#.*", lambda found: "#" if self.is_in(found[0]) else found[0], text)
