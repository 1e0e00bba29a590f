"""Edits and compares the text of files."""

import difflib
import re

from rackwright.errors import printable as printable
from rackwright.resources import Block

_BEGIN = "# BEGIN rackwright: edits up to END are overwritten\n"
_END = "# END rackwright\n"
_BLOCK = re.compile(f"{re.escape(_BEGIN)}.*?{re.escape(_END)}", re.DOTALL)
_SUPERSEDED = "# superseded by rackwright: "
_CREDENTIAL = re.compile(r"(?i)((?:pass|password|passwd|secret|token)\s*[=:]\s*)\S.*")


def without_block(text: str) -> str:
    return re.sub(f"(?m)^{_SUPERSEDED}", "", _BLOCK.sub("", text))


def with_block(text: str, block: Block) -> str:
    others = without_block(text)
    if block.supersedes:
        others = re.sub(f"(?m)^(?={block.supersedes})", _SUPERSEDED, others)
    return _BEGIN + block.content + _END + others


def unified_diff(old: str, new: str) -> str:
    """A file that we are about to replace may hold someone else's password, so those are masked."""
    lines = list(difflib.unified_diff(old.splitlines(), new.splitlines(), n=1, lineterm=""))[2:]
    return "\n".join(printable(_CREDENTIAL.sub(r"\1<hidden>", line)) for line in lines)


def differs_beyond_comments(old: str, new: str) -> bool:
    def settings(text: str) -> list[str]:
        return [line for raw in text.splitlines() if (line := raw.partition("#")[0].strip())]

    return settings(old) != settings(new)
