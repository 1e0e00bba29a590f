"""MIG profiles, and whether a layout fits a card."""

from dataclasses import dataclass

from rackwright.common.errors import BadValueError, suggest
from rackwright.model.catalogue import Card
from rackwright.model.data import read_table

_GEOMETRIES = read_table(__file__, "mig.yaml")


@dataclass(frozen=True)
class Profile:
    """A MIG profile: the driver's id, the memory slots that it takes, and where it may start."""

    name: str
    id: int
    slots: int
    starts: list[int]

    @property
    def slices(self) -> int:
        return int(self.name[0])


def gres_type(card: Card, profile: str) -> str:
    """The GRES type of a MIG slice, such as a100_3g.

    Slurm keeps a slice only if this is part of the name that it detects: the card's name up to the
    first dash, then the profile. The profile's memory is left out, because drivers disagree on it:
    3g.40gb or 3g.39gb.
    """
    return f"{card.name.lower().partition('-')[0].replace(' ', '_')}_{profile.partition('.')[0]}"


def place(card: Card, layout: list[str]) -> list[tuple[int, int]]:
    """Lays MIG profiles out on a card, and returns each instance's profile id and first slot.

    Raises BadValueError if they do not fit.
    """
    geometry, *names = card.mig.split()
    rows = zip(names, _GEOMETRIES[geometry]["profiles"], strict=True)
    profiles = {name: Profile(name, **row) for name, row in rows}
    if unknown := [name for name in layout if name not in profiles]:
        raise BadValueError(
            f"{card.model} has no MIG profile {unknown[0]}",
            f"{suggest(unknown[0], names)} It has {', '.join(names)}",
        )
    wanted = sorted((profiles[name] for name in layout), key=lambda p: (-p.slots, len(p.starts)))
    slices = _GEOMETRIES[geometry]["slices"]
    placed = _fit(wanted, frozenset()) if sum(p.slices for p in wanted) <= slices else None
    if placed is None:
        raise BadValueError(
            f"the MIG layout {', '.join(layout[:8])} does not fit one {card.model}",
            f"use at most {slices}g of compute and {card.memory}B of memory",
        )
    return placed


def _fit(wanted: list[Profile], taken: frozenset[int]) -> list[tuple[int, int]] | None:
    """Places the profiles in the free slots, trying every start. Returns None if it cannot."""
    if not wanted:
        return []
    for start in wanted[0].starts:
        slots = frozenset(range(start, start + wanted[0].slots))
        if not slots & taken and (rest := _fit(wanted[1:], taken | slots)) is not None:
            return [(wanted[0].id, start), *rest]
    return None
