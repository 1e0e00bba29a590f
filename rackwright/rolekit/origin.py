"""Remembers the line of a role that made a resource or a contribution, for `rackwright explain`."""

import sys
from types import FrameType
from typing import NamedTuple


class SourceLine(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Declared:
    """A base for dataclasses. The origin is not a field, so it never makes two of them unequal."""

    origin = SourceLine("", 0)

    def __post_init__(self) -> None:
        # `inspect` and `traceback` would read the source, which is too slow for every resource.
        frame = sys._getframe(2)
        while frame.f_back and _is_helper(frame):
            frame = frame.f_back
        object.__setattr__(self, "origin", SourceLine(frame.f_code.co_filename, frame.f_lineno))


def _is_helper(frame: FrameType) -> bool:
    module: str = frame.f_globals.get("__name__", "")
    return module.startswith(("rackwright.rolekit.", "dataclasses"))
