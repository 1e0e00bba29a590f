"""The timer's readings of the GPUs: links, slowdowns and row remapping, from any driver."""

from __future__ import annotations

import re
from typing import NamedTuple

from . import cards

# Drivers from 535 on say clocks_event_reasons, but still know this name.
_REASON = "clocks_throttle_reasons."
# The general reason comes last, because it is active whenever one of the others is.
_SLOWDOWNS = {
    f"{_REASON}hw_thermal_slowdown": "thermal slowdown",
    f"{_REASON}hw_power_brake_slowdown": "power brake",
    f"{_REASON}hw_slowdown": "hardware slowdown",
}
_WIDTH, _IDLE = "pcie.link.width.current", f"{_REASON}gpu_idle"
FIELDS = ("pstate", "utilization.gpu", "mig.mode.current", _WIDTH, _IDLE, *_SLOWDOWNS)
_REMAPPING = "--query-remapped-rows=gpu_uuid,remapped_rows.pending,remapped_rows.failure"
_BUSY_PERCENT = 30
# nvidia-smi's exit statuses for a field that it, the card, a hypervisor or the library lacks.
_UNSUPPORTED = (2, 3, 4, 13)
# A value that could not be read. One that the card does not have is [N/A] or [Not Supported].
_FAILED = re.compile(r"Unknown Error|requires reset|is lost|ERR!", re.IGNORECASE)


class Reading(NamedTuple):
    """One card at one moment. None stands for a value that it does not have, or did not give."""

    is_busy: bool = False
    has_mig_on: bool = False
    width: int | None = None
    slowdown: str | None = None  # empty while there is none
    remapping: str | None = None  # "failed", "pending", or empty
    links: int | None = None  # how many NVLinks are up
    failure: str = ""  # why a value was not given


def take(skip: tuple[str, ...]) -> dict[str, Reading]:
    """A reading of each card, by its UUID. Raises SmiError if nvidia-smi fails."""
    remapping = {} if "row-remapping" in skip else _remapping()
    links = {} if "nvlink" in skip else active_links()
    return {
        uuid: _reading(values, remapping.get(uuid, []), links.get(uuid), skip)
        for uuid, values in _fields().items()
    }


def active_links() -> dict[str, int]:
    """How many NVLinks each card has up, by its UUID. A card that does not say is left out."""
    # A broken card that is retired could make a query of all cards fail.
    choices = [("-i", card["uuid"]) for card in cards.offered()] if cards.retired() else [()]
    text = ""
    for choice in choices:
        try:
            text += cards.smi("nvlink", "-s", *choice)
        except cards.SmiError as error:
            if not error.status:
                raise
            # One card without NVLink may set the exit status, while the others have answered.
            text += error.output
    return parse_links(text)


def parse_links(text: str) -> dict[str, int]:
    counts = {}
    for uuid, part in re.findall(r"\(UUID: (GPU-[\w-]+)\)(.*?)(?=^GPU \d|\Z)", text, re.S | re.M):
        states = re.findall(r"(?m)^\s*Link \d+: (.*)", part)
        if _FAILED.search(part):
            continue
        if states or "all links are inactive" in part.lower():
            # Whatever is not called inactive is up, such as a link that sleeps to save power.
            counts[uuid] = sum("inactive" not in state.lower() for state in states)
    return counts


def _fields() -> dict[str, dict[str, str]]:
    """Each card's values of those FIELDS that this driver knows."""
    fields = list(FIELDS)
    while True:
        try:
            rows = cards.query(f"--query-gpu=uuid,{','.join(fields)}")
        except cards.SmiError as error:
            unknown = re.search(r'Field "(.*)" is not a valid field', error.output)
            if not unknown or unknown[1] not in fields:
                raise
            fields.remove(unknown[1])
        else:
            return {uuid: dict(zip(fields, values)) for uuid, *values in rows}


def _remapping() -> dict[str, list[str]]:
    try:
        return {uuid: values for uuid, *values in cards.query(_REMAPPING)}
    except cards.SmiError as error:
        # For an option that it does not know, it exits with 255, as it does for any failure.
        if error.status in _UNSUPPORTED or "is not recognized" in error.output:
            return {}
        raise


def _reading(
    values: dict[str, str], remapping: list[str], links: int | None, skip: tuple[str, ...]
) -> Reading:
    width = "" if "pcie-width" in skip else values.get(_WIDTH, "")
    reasons = {} if "slowdown" in skip else {name: values.get(name, "") for name in _SLOWDOWNS}
    active = [_SLOWDOWNS[name] for name, state in reasons.items() if state == "Active"]
    failed = [value for value in (width, *reasons.values(), *remapping) if _FAILED.search(value)]
    return Reading(
        is_busy=_is_busy(values),
        has_mig_on=values.get("mig.mode.current") == "Enabled",
        width=int(width) if width.isdigit() and int(width) else None,
        slowdown=active[0] if active else ("" if "Not Active" in reasons.values() else None),
        remapping=_remapping_state(remapping),
        links=links,
        failure=f"nvidia-smi says {failed[0]}" if failed else "",
    )


def _is_busy(values: dict[str, str]) -> bool:
    # A card narrows its link only in the slower states. GeForce cards compute in P2.
    if values.get("pstate") not in ("P0", "P1", "P2"):
        return False
    percent = values.get("utilization.gpu", "")
    # With MIG there is no percentage.
    return int(percent) >= _BUSY_PERCENT if percent.isdigit() else values.get(_IDLE) == "Not Active"


def _remapping_state(flags: list[str]) -> str | None:
    # Some drivers write Yes and No, and others 1 and 0.
    if len(flags) != 2 or not set(flags) <= {"Yes", "No", "1", "0"}:
        return None
    is_pending, has_failed = (flag in ("Yes", "1") for flag in flags)
    if has_failed:
        return "failed"
    return "pending" if is_pending else ""
