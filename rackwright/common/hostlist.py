"""Slurm hostlists. Expansion keeps order and repeats, because names pair with addresses."""

import itertools
import math
import re
from collections.abc import Iterable

from rackwright.common.errors import BadValueError, quoted

MAX_HOSTS = 50_000

_PATTERN = re.compile(r"(?:[^\[\],\s]|\[[^\[\]]*\])++")
_BRACKET = re.compile(r"\[([^\[\]]*)\]")
_RANGE = re.compile(r"\s*([0-9]{1,9})(?:-([0-9]{1,9}))?\s*")
_NUMBERED = re.compile(r"(.*?)([0-9]{1,9})")
_FIX = "write it like gpu[01-07], gpu[1,3-5] or head,login"


def count(hostlist: str) -> int:
    """How many names the list holds, without expanding it."""
    total = 0
    for pattern in _patterns(hostlist):
        total += math.prod(
            sum(len(numbers) for numbers, _ in _ranges(body)) for body in _BRACKET.findall(pattern)
        )
    return total


def expand(hostlist: str) -> list[str]:
    """The names in a hostlist: gpu[01-02] gives gpu01 and gpu02."""
    if count(hostlist) > MAX_HOSTS:
        raise BadValueError(
            f"{quoted(hostlist)} is past the limit of {MAX_HOSTS:,} nodes", "narrow the range"
        )
    names: list[str] = []
    for pattern in _patterns(hostlist):
        # Splitting gives text and the insides of brackets in turn, and starts with text.
        pieces = []
        for index, piece in enumerate(_BRACKET.split(pattern)):
            if index % 2 == 0:
                pieces.append([piece])
            else:
                ranges = _ranges(piece)
                pieces.append([f"{n:0{width}}" for numbers, width in ranges for n in numbers])
        names += map("".join, itertools.product(*pieces))
    return names


def compress(names: Iterable[str]) -> str:
    """A hostlist that expands to exactly these names, in this order."""
    parts = []
    for prefix, run in itertools.groupby(map(_split_number, names), key=lambda pair: pair[0]):
        for numbered, group in itertools.groupby((digits for _, digits in run), key=bool):
            numbers = list(group)
            if numbered and len(numbers) > 1:
                parts.append(f"{prefix}[{_compress_numbers(numbers)}]")
            else:
                parts += [prefix + digits for digits in numbers]
    return ",".join(parts)


def _patterns(hostlist: str) -> list[str]:
    """Splits a hostlist at the commas and spaces outside brackets, and checks each part."""
    # Counting first keeps the scan linear on a text of nothing but opening brackets.
    if hostlist.count("[") != hostlist.count("]") or _PATTERN.sub("", hostlist).strip(", \t\n"):
        raise BadValueError(f"the brackets in {quoted(hostlist)} do not pair up", _FIX)
    patterns = _PATTERN.findall(hostlist)
    if not patterns:
        raise BadValueError("the list of hosts is empty", _FIX)
    if any(pattern.count("[") > 4 or len(_BRACKET.sub("", pattern)) > 253 for pattern in patterns):
        raise BadValueError(f"a name in {quoted(hostlist)} is too long for a host", _FIX)
    return patterns


def _ranges(body: str) -> list[tuple[range, int]]:
    """The ranges inside one pair of brackets, each with the width to pad its numbers to."""
    ranges = []
    for item in body.split(","):
        match = _RANGE.fullmatch(item)
        if not match:
            raise BadValueError(f"{quoted(item)} in brackets is not a number or a range", _FIX)
        first, last = match[1], match[2] or match[1]
        if int(first) > int(last):
            raise BadValueError(f"the range {first}-{last} runs backwards", f"write {last}-{first}")
        ranges.append((range(int(first), int(last) + 1), len(first)))
    return ranges


def _split_number(name: str) -> tuple[str, str]:
    """Splits gpu07 into "gpu" and "07". The second is empty if the name ends in no digit."""
    match = _NUMBERED.fullmatch(name)
    return (match[1], match[2]) if match else (name, "")


def _compress_numbers(numbers: list[str]) -> str:
    """What goes inside the brackets: 01, 02, 03 and 07 give 01-03,07."""
    spans = [[numbers[0], numbers[0]]]
    for digits in numbers[1:]:
        first, last = spans[-1]
        if digits == f"{int(last) + 1:0{len(first)}}":
            spans[-1][1] = digits
        else:
            spans.append([digits, digits])
    return ",".join(first if first == last else f"{first}-{last}" for first, last in spans)
