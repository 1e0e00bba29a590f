"""Numbers and lists, as a sentence gives them."""

from collections.abc import Sequence

from rackwright.model.units import DAY, GIB, HOUR, MINUTE, UNLIMITED


def span(seconds: int) -> str:
    """A duration in the largest unit that fits it exactly, such as "3 hours"."""
    if seconds == UNLIMITED:
        return "any length of time"
    units = ((DAY, "day"), (HOUR, "hour"), (MINUTE, "minute"), (1, "second"))
    length, name = next(unit for unit in units if seconds % unit[0] == 0)
    return count(seconds // length, name)


def size(mebibytes: int) -> str:
    """A size to four digits, such as "1.5 TiB"."""
    units = ((GIB * GIB, "TiB"), (GIB, "GiB"))
    unit, name = next((unit for unit in units if mebibytes >= unit[0]), (1, "MiB"))
    return f"{mebibytes / unit:.4g} {name}"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def first_ten(names: Sequence[str]) -> str:
    """A list for a message, which ends in "..." if it is longer."""
    return ", ".join(names[:10]) + (", ..." if len(names) > 10 else "")
