"""Compares the text of files."""

import difflib
import re

from rackwright.common.errors import printable

_CREDENTIAL = re.compile(r"(?i)((?:pass|password|passwd|secret|token)\s*[=:]\s*)\S.*")


def unified_diff(old: str, new: str) -> str:
    """The diff, with passwords masked: the old file may hold someone else's."""
    diff = difflib.unified_diff(old.splitlines(), new.splitlines(), n=1, lineterm="")
    lines = list(diff)[2:]  # without the two lines that name the files
    return "\n".join(printable(_CREDENTIAL.sub(r"\1<hidden>", line)) for line in lines)


def differs_beyond_comments(old: str, new: str) -> bool:
    def settings(text: str) -> list[str]:
        return [line for raw in text.splitlines() if (line := raw.partition("#")[0].strip())]

    return settings(old) != settings(new)
