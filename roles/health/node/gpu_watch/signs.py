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

# In how many readings a sign has to show, and out of how many. A slowdown is judged only once
# there are all 20, which is ten minutes of load.
_NEEDED = {
    "row-remapping": (1, 1),
    "nvlink": (3, 5),
    "pcie-width": (3, 5),
    "slowdown": (11, 20),
    "unreadable": (3, 5),
}
# Readings that follow each other faster than the timer's count as one, so that a count stands
# for a time however often the check runs. Older ones no longer count.
_SPACING_SECONDS, _MEMORY_SECONDS = 30, 3600
# These show only under load, so it takes this many clean readings under load to clear them.
_STANDING, _CLEAN_READINGS = ("pcie-width", "slowdown"), 5
_VERDICTS = "gpu-signs.json"
_BASELINES = "gpu-baselines.json"

# A sign's name, and the rest of the sentence with its cure, or None if the card is well. A check
# whose reading fails has the sign "unreadable CHECK".
Finding = tuple[str, "tuple[str, str] | None"]


def faults() -> Iterator[cards.Fault]:
    """The verdict of the last readings. This asks the cards nothing."""
    for bus, _, sign in _signs():
        if sign["fault"]:
            text, cure = sign["fault"]
            yield cards.Fault(bus, f"GPU {bus} {text}", cure)


def unchecked() -> Iterator[str]:
    """The readings that failed the last time, whether or not that is a fault."""
    for bus, check, sign in _signs():
        if sign.get("failure"):
            yield f"{check} of GPU {bus}: {sign['failure']}"


def update(deadline: float | None = None) -> None:
    """Takes a reading of each card, and revises the verdict and the baselines."""
    # The lock is taken afterwards, so that no check has to wait for another's nvidia-smi.
    taken = readings.take(cards.settings().skip, deadline)
    found = {card["bus"]: taken[card["uuid"]] for card in cards.offered() if card["uuid"] in taken}
    with cards.locked("gpu-signs"):
        verdicts = cards.stored(cards.STATE / _VERDICTS)
        before = cards.stored(cards.LASTING_STATE / _BASELINES)
        baselines = _raised(before, found)
        for bus, expected in _links_expected(found, baselines).items():
            signs, baseline = verdicts.setdefault(bus, {}), baselines[bus]
            reading = found[bus]
            for name, fault in _findings(reading, baseline["width"], expected):
                # Links that were down before a reboot, and still are, need no new proof.
                is_known = name == "nvlink" and baseline["links_were_down"]
                _count(name, _sign(signs, name), fault, is_known)
                if name == "nvlink":
                    baseline["links_were_down"] = bool(signs[name]["fault"])
            _count_failures(signs, reading, baseline["worked"], expected)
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


def _signs() -> Iterator[tuple[str, str, dict[str, Any]]]:
    """The address, the check and the record of each sign that counts."""
    skip, retired = cards.settings().skip, cards.retired()
    for bus, signs in sorted(cards.stored(cards.STATE / _VERDICTS).items()):
        for name, sign in signs.items():
            if (check := name.split()[-1]) not in skip and bus not in retired:
                yield bus, check, sign


def _sign(signs: dict[str, Any], name: str) -> dict[str, Any]:
    sign: dict[str, Any] = signs.setdefault(name, {"seen": [], "fault": None})
    return sign


def _raised(before: dict[str, Any], found: dict[str, Reading]) -> dict[str, Any]:
    """The baselines, raised to what the cards show now."""
    uuids = {card["bus"]: card["uuid"] for card in cards.offered()}
    # Links go down by design when a peer is swapped, retired, taken out or put into MIG mode.
    peers = sorted(uuids[bus] for bus, reading in found.items() if not reading.has_mig_on)
    is_complete = all(reading.has_mig_on is not None for reading in found.values())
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
        values = {
            "row-remapping": reading.remapping,
            "pcie-width": reading.width,
            "slowdown": reading.slowdown,
        }
        failed = dict(reading.failures)
        worked = {name for name in values if values[name] is not None and name not in failed}
        baseline["worked"] = sorted(worked.union(baseline.get("worked", [])))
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
    if reading.remapping is not None:
        faults = {
            "failed": ("could not remap a bad row of its memory; replace the card", "part"),
            "pending": ("has a row remapping pending; run gpu-reset or reboot", "reset"),
        }
        yield "row-remapping", faults.get(reading.remapping)
    # A card that does not say whether MIG is on may have its links down by design.
    if reading.has_mig_on is not None and reading.links is not None:
        text = f"has {reading.links} of its {links} NVLinks up; run gpu-reset, or gpu-accept"
        yield "nvlink", (text, "reset") if reading.links < links else None
    elif not links and "nvlink" not in dict(reading.failures):
        yield "nvlink", None
    if reading.is_busy and reading.width is not None:
        text = f"has a PCIe link of x{reading.width}, and had x{best_width}; reboot, or gpu-accept"
        yield "pcie-width", (text, "reboot") if reading.width < best_width else None
    if reading.is_busy and reading.slowdown is not None:
        text = f"is held back by {reading.slowdown}; see to its cooling and power, then gpu-accept"
        yield "slowdown", (text, "part") if reading.slowdown else None


def _count_failures(signs: dict[str, Any], reading: Reading, worked: list[str], links: int) -> None:
    """A reading that fails is a fault if it once worked on this card, or if the card is broken."""
    failures = dict(reading.failures)
    if links and reading.links is None:
        failures.setdefault("nvlink", "nvidia-smi no longer lists its NVLinks")
    for check in readings.CHECKS:
        sign = _sign(signs, f"unreadable {check}")
        failure = sign["failure"] = failures.get(check, "")
        if failure == readings.LATE:
            continue
        has_worked = bool(links) if check == "nvlink" else check in worked
        is_fault = failure and (has_worked or readings.BROKEN.search(failure))
        fault = (f"cannot be read by the check {check}: {failure}", "reset")
        _count("unreadable", sign, fault if is_fault else None)


def _count(
    name: str, sign: dict[str, Any], fault: tuple[str, str] | None, is_known: bool = False
) -> None:
    """Adds a finding to a sign's record, and gives the verdict once there are enough."""
    now, (needed, window) = time.monotonic(), _NEEDED[name]
    seen = [entry for entry in sign["seen"] if now - entry[0] < _MEMORY_SECONDS]
    if not seen or now - seen[-1][0] >= _SPACING_SECONDS:
        seen.append([now, bool(fault)])
    sign["seen"] = seen[-window:]
    showed = [has_shown for _, has_shown in sign["seen"]]
    if sign["fault"] and name in _STANDING:
        if not fault and showed[-_CLEAN_READINGS:] == [False] * _CLEAN_READINGS:
            # The old readings go too, or one blip would bring the fault back.
            sign.update(seen=[], fault=None)
        return
    is_proven = sum(showed) >= needed and (name != "slowdown" or len(showed) == window)
    sign["fault"] = fault if needed == 1 or is_known or is_proven or sign["fault"] else None
