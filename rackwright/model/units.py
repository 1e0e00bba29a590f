"""Durations and sizes, in the spellings that people and Slurm use."""

import re
from fractions import Fraction
from typing import Annotated

from rackwright.common.errors import BadValueError, quoted
from rackwright.model.values import Scalar

UNLIMITED = 2**62
MINUTE, HOUR, DAY = 60, 3600, 86_400
GIB = 1024  # sizes are counted in MiB, as Slurm counts them

_SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), MINUTE),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), HOUR),
    **dict.fromkeys(("d", "day", "days"), DAY),
    **dict.fromkeys(("w", "week", "weeks"), 7 * DAY),
}
_AMOUNT = r"[0-9]{1,9}(?:\.[0-9]{1,6})?"
_SPAN = re.compile(rf"({_AMOUNT})\s*([a-z]+)\s*")
_WITH_DAYS = re.compile(r"([0-9]{1,5})-([0-9]{1,2})(?::([0-5]?[0-9]))?(?::([0-5]?[0-9]))?")
# The empty group stands for the days, so that both patterns have the same four groups.
_CLOCK = re.compile(r"()([0-9]{1,6}):([0-5]?[0-9]):([0-5]?[0-9])")
_SIZE = re.compile(rf"({_AMOUNT})\s*([mgtp])(?:i?b|i)?")


def parse_duration(text: str) -> int:
    """Reads a length of time, such as 72h or 3-00:00:00. Returns seconds, or UNLIMITED."""
    fix = "write it like 30m, 72h, 14d, 72:00:00, 3-00:00:00 or unlimited"
    folded = text.lower()
    if folded in ("unlimited", "infinite"):
        return UNLIMITED
    if re.fullmatch(r"[0-9]+(:[0-9]+)?", folded):
        raise BadValueError(f"{quoted(text)} could mean hours, minutes or seconds", fix)
    spans = _SPAN.findall(folded[:100])
    if clock := _WITH_DAYS.fullmatch(folded) or _CLOCK.fullmatch(folded):
        parts = zip(clock.groups(), (DAY, HOUR, MINUTE, 1), strict=True)
        seconds = sum(int(amount or 0) * unit for amount, unit in parts)
    elif (
        spans and not _SPAN.sub("", folded, count=5) and all(unit in _SECONDS for _, unit in spans)
    ):
        seconds = int(sum(Fraction(amount) * _SECONDS[unit] for amount, unit in spans))
    else:
        raise BadValueError(f"{quoted(text)} is not a length of time", fix)
    if not 0 < seconds <= 365 * DAY:
        raise BadValueError(f"{quoted(text)} is not between a second and 365 days", fix)
    return seconds


def slurm_time(seconds: int) -> str:
    """A number of seconds as Slurm writes it, such as 3-00:00:00."""
    if seconds == UNLIMITED:
        return "UNLIMITED"
    days, hours = seconds // DAY, seconds % DAY // HOUR
    clock = f"{hours:02}:{seconds % HOUR // MINUTE:02}:{seconds % MINUTE:02}"
    return f"{days}-{clock}" if days else clock


def parse_size(text: str) -> int:
    """Reads a size, and returns MiB. G, GB and GiB all mean 1024 MiB, as on a memory module."""
    fix = "write it like 512G, 512 GiB or 1.5 TiB"
    if re.fullmatch(_AMOUNT, text):
        raise BadValueError(f"{text} has no unit", fix)
    match = _SIZE.fullmatch(text.lower())
    if not match:
        raise BadValueError(f"{quoted(text)} is not a size", fix)
    if re.fullmatch(r"[1-9][0-9]{0,2}\.[0-9]{3}", match[1]):
        raise BadValueError(f"the point in {quoted(text)} could separate thousands", fix)
    size = int(Fraction(match[1]) * 1024 ** "mgtp".index(match[2]))
    if size < 1:
        raise BadValueError(f"{quoted(text)} is less than 1 MiB", fix)
    return size


# YAML 1.1 editors see 72:00:00 as a number, so the schema has to admit one.
Duration = Annotated[
    int, Scalar(parse_duration, type=["string", "integer"], examples=["72h", "3-00:00:00"])
]
Size = Annotated[int, Scalar(parse_size, type="string", examples=["512 GiB", "2T"])]


def _with_unit(unit: str, low: int, high: int) -> Scalar:
    """A field type for a whole number with a unit after it, such as 300 W."""

    def parse(text: str) -> int:
        match = re.fullmatch(rf"([1-9][0-9]{{0,5}}) ?{unit}", text, re.IGNORECASE)
        if not match or not low <= int(match[1]) <= high:
            raise BadValueError(
                f"{quoted(text)} is not between {low} {unit} and {high} {unit}",
                f"write a whole number and {unit}",
            )
        return int(match[1])

    return Scalar(parse)


Watts = Annotated[int, _with_unit("W", 10, 3000)]
Megahertz = Annotated[int, _with_unit("MHz", 100, 5000)]
# A quota in MiB. 0 means no limit, as it does to XFS and to CephFS.
Quota = Annotated[
    int,
    Scalar(
        lambda text: 0 if text.lower() == "unlimited" else parse_size(text),
        examples=["500 GiB", "unlimited"],
        type="string",
    ),
]


def seconds_from_now(text: str) -> int | None:
    """A distance in time such as 2h, where a date may stand too. None if it is anything else."""
    # With a dash or a colon it is a date or a time of day, although Slurm writes durations so.
    if {"-", ":"} & set(text):
        return None
    try:
        seconds = parse_duration(text)
    except BadValueError:
        return None
    return None if seconds == UNLIMITED else seconds
