"""Judges the timer's readings over time, and keeps the verdict for the check before a job.

No table says how many links or lanes a card should have. Each is held to the best that it has
shown in its slot, so unused links and narrow slots are no fault.
"""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import Any

from . import cards, readings
from .readings import Reading

# In how many readings a sign has to show, out of one fewer than twice as many.
_NEEDED = {"row-remapping": 1, "nvlink": 3, "pcie-width": 3, "slowdown": 5, "unreadable": 3}
# Readings that follow each other faster count as one, and older ones no longer count.
_SPACING_SECONDS, _MEMORY_SECONDS = 20, 1800
# These show only under load. A drained node has none, so looking well does not clear them.
_STANDING = ("pcie-width", "slowdown")
_VERDICTS = "gpu-signs.json"
_BASELINES = "gpu-baselines.json"

# A sign's name, and the rest of the sentence with its cure, or None if the card is well.
Finding = tuple[str, "tuple[str, str] | None"]


def faults() -> Iterator[cards.Fault]:
    """The verdict of the last readings. This asks the cards nothing."""
    skip, retired = cards.settings().skip, cards.retired()
    for bus, signs in sorted(cards.stored(cards.STATE / _VERDICTS).items()):
        for name, sign in signs.items():
            if sign["fault"] and name not in skip and bus not in retired:
                text, cure = sign["fault"]
                yield cards.Fault(bus, f"GPU {bus} {text}", cure)


def update() -> None:
    """Takes a reading of each card, and revises the verdict and the baselines."""
    with cards.locked("gpu-signs"):
        found = _read()
        verdicts = cards.stored(cards.STATE / _VERDICTS)
        before = cards.stored(cards.LASTING_STATE / _BASELINES)
        baselines = _raised(before, found)
        for bus, expected in _links_expected(found, baselines).items():
            signs, baseline = verdicts.setdefault(bus, {}), baselines[bus]
            for name, fault in _findings(found[bus], baseline["width"], expected):
                # Links that were down before a reboot, and still are, need no new proof.
                is_known = name == "nvlink" and baseline["links_were_down"]
                sign = signs.setdefault(name, {"seen": [], "fault": None})
                _count(name, sign, fault, 1 if is_known else _NEEDED[name])
                if name == "nvlink":
                    baseline["links_were_down"] = bool(sign["fault"])
        cards.store(cards.STATE / _VERDICTS, verdicts)
        if baselines != before:
            # A full disk is no fault of a GPU. The next reading tries again.
            with contextlib.suppress(OSError):
                cards.store(cards.LASTING_STATE / _BASELINES, baselines)


def linked_cards() -> set[str]:
    """The addresses of the cards in service that have had an NVLink up."""
    baselines = cards.stored(cards.LASTING_STATE / _BASELINES)
    return {card["bus"] for card in cards.offered() if baselines.get(card["bus"], {}).get("links")}


def accept() -> int:
    """The command gpu-accept: takes a card's links as they are, and lifts its standing faults."""
    buses = [card["bus"] for card in cards.offered()]
    if len(sys.argv) != 2 or (choice := sys.argv[1].lower()) not in (*buses, "all"):
        sys.exit(f"usage: gpu-accept ADDRESS, with one of: {' '.join(buses)} all")
    with cards.locked("gpu-signs"):
        verdicts = cards.stored(cards.STATE / _VERDICTS)
        baselines = cards.stored(cards.LASTING_STATE / _BASELINES)
        for bus in buses if choice == "all" else [choice]:
            if bus in baselines:
                baselines[bus].update(width=0, links=0, links_were_down=False, is_accepted=True)
            for name in ("nvlink", *_STANDING):
                if fault := verdicts.get(bus, {}).pop(name, {}).get("fault"):
                    print(f"cleared: GPU {bus} {fault[0].partition(';')[0]}")
        cards.store(cards.LASTING_STATE / _BASELINES, baselines)
        cards.store(cards.STATE / _VERDICTS, verdicts)
    print("the next readings become the baseline")
    return 0


def _read() -> dict[str, Reading]:
    """A reading of each card in service, by its address."""
    missing = Reading(failure="nvidia-smi leaves it out")
    try:
        found = readings.take(cards.settings().skip)
    except cards.SmiError as error:
        found, missing = {}, Reading(failure=str(error))
    return {card["bus"]: found.get(card["uuid"], missing) for card in cards.offered()}


def _raised(before: dict[str, Any], found: dict[str, Reading]) -> dict[str, Any]:
    """The baselines, raised to what the cards show now."""
    uuids = {card["bus"]: card["uuid"] for card in cards.offered()}
    # Links go down by design when a peer is swapped, retired, taken out or put into MIG mode.
    peers = sorted(uuids[bus] for bus, reading in found.items() if not reading.has_mig_on)
    is_complete = not any(reading.failure for reading in found.values())
    # Early in a boot no card is on offer yet, which must not cost the baselines.
    baselines = dict(before)
    for bus, reading in found.items():
        baseline = dict(before.get(bus, {}))
        if baseline.get("uuid") != uuids[bus]:
            baseline = {"uuid": uuids[bus], "width": 0, "links": 0, "links_were_down": False}
        if is_complete and baseline.get("peers") != peers:
            baseline.update(peers=peers, links=0, links_were_down=False)
        baseline["width"] = max(baseline["width"], reading.width or 0)
        baseline["links"] = max(baseline["links"], reading.links or 0)
        baselines[bus] = baseline
    return baselines


def _links_expected(found: dict[str, Reading], baselines: dict[str, Any]) -> dict[str, int]:
    """How many NVLinks each card should have up. It is 0 where they cannot be judged."""
    settings = cards.settings()
    # Fabric Manager brings the links to the switches up, and has a check of its own. Without
    # switches, some links lead to a retired card, which may die at any time.
    is_excused = (
        not cards.is_running(cards.FABRIC_MANAGER) if settings.nvswitch else bool(cards.retired())
    )
    expected = dict.fromkeys(found, 0)
    if is_excused or "nvlink" in settings.skip:
        return expected
    own = {bus: baselines[bus]["links"] for bus in found if not found[bus].has_mig_on}
    expected.update(own)
    # On a board with switches all cards are wired alike, which shows a link that was never up.
    models = {card["model"] for card in cards.listed(cards.CONFIG / "gpus.json")}
    if settings.nvswitch and len(models) == 1:
        for bus in own:
            if found[bus].links is not None and not baselines[bus].get("is_accepted"):
                expected[bus] = max(own.values())
    return expected


def _findings(reading: Reading, best_width: int, links: int) -> Iterator[Finding]:
    """What one reading says of each sign. It is silent on a sign that it cannot judge."""
    failure = reading.failure
    if reading.remapping is not None:
        faults = {
            "failed": ("could not remap a bad row of its memory; replace the card", "part"),
            "pending": ("has a row remapping pending; run gpu-reset or reboot", "reset"),
        }
        yield "row-remapping", faults.get(reading.remapping)
    if links and reading.links is None:
        failure = failure or "nvidia-smi no longer lists its NVLinks"
    elif (reading.links or 0) < links:
        text = f"has {reading.links} of its {links} NVLinks up; run gpu-reset, or gpu-accept"
        yield "nvlink", (text, "reset")
    elif not failure:
        yield "nvlink", None
    if reading.is_busy and reading.width is not None:
        text = f"has a PCIe link of x{reading.width}, and had x{best_width}; reboot, or gpu-accept"
        yield "pcie-width", (text, "reboot") if reading.width < best_width else None
    if reading.is_busy and reading.slowdown is not None:
        text = f"is held back by {reading.slowdown}; see to its cooling and power, then gpu-accept"
        yield "slowdown", (text, "part") if reading.slowdown else None
    yield "unreadable", (f"cannot be read: {failure}", "reset") if failure else None


def _count(name: str, sign: dict[str, Any], fault: tuple[str, str] | None, needed: int) -> None:
    """Adds a finding to a sign's record, and gives the verdict once there are enough."""
    now = time.monotonic()
    seen = [entry for entry in sign["seen"] if now - entry[0] < _MEMORY_SECONDS]
    if not seen or now - seen[-1][0] >= _SPACING_SECONDS:
        seen.append([now, bool(fault)])
    sign["seen"] = seen[1 - 2 * _NEEDED[name] :]
    if sign["fault"] and name in _STANDING:
        return
    is_proven = needed == 1 or sum(showed for _, showed in sign["seen"]) >= needed
    sign["fault"] = fault if is_proven or sign["fault"] else None
