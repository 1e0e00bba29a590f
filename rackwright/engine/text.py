"""Compares the text of files."""

import difflib
import re

from rackwright.common.errors import printable

_CREDENTIAL = re.compile(r"(?i)((?:pass|password|passwd|secret|token)\s*[=:]\s*)\S.*")


def unified_diff(old: str, new: str) -> str:
    """A file that we are about to replace may hold someone else's password, so those are masked."""
    lines = list(difflib.unified_diff(old.splitlines(), new.splitlines(), n=1, lineterm=""))[2:]
    return "\n".join(printable(_CREDENTIAL.sub(r"\1<hidden>", line)) for line in lines)


def differs_beyond_comments(old: str, new: str) -> bool:
    def settings(text: str) -> list[str]:
        return [line for raw in text.splitlines() if (line := raw.partition("#")[0].strip())]

    return settings(old) != settings(new)
