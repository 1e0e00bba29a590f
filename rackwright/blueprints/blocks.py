"""Puts our marked lines into a file that others write to as well, and takes them out again."""

import re

from rackwright.rolekit.resources import Block

_BEGIN = "# BEGIN rackwright: edits up to END are overwritten\n"
_END = "# END rackwright\n"
_BLOCK = re.compile(f"{re.escape(_BEGIN)}.*?{re.escape(_END)}", re.DOTALL)
_SUPERSEDED = "# superseded by rackwright: "


def without_block(text: str) -> str:
    return re.sub(f"(?m)^{_SUPERSEDED}", "", _BLOCK.sub("", text))


def with_block(text: str, block: Block) -> str:
    others = without_block(text)
    if block.supersedes:
        others = re.sub(f"(?m)^(?={block.supersedes})", _SUPERSEDED, others)
    return _BEGIN + block.content + _END + others
