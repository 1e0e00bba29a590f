"""The timer's readings of the GPUs: links, slowdowns and row remapping, from any driver."""

from __future__ import annotations

import contextlib
import re
from typing import NamedTuple

from . import cards

# Drivers from 535 on say clocks_event_reasons, but still know this name.
_REASON = "clocks_throttle_reasons."
# The general hw_slowdown is left out, because a change of performance state sets it too.
_SLOWDOWNS = {
    f"{_REASON}hw_thermal_slowdown": "thermal slowdown",
    f"{_REASON}hw_power_brake_slowdown": "power brake",
}
_WIDTH, _IDLE = "pcie.link.width.current", f"{_REASON}gpu_idle"
FIELDS = ("pstate", "utilization.gpu", "mig.mode.current", _WIDTH, _IDLE, *_SLOWDOWNS)
_REMAPPING = "--query-remapped-rows=gpu_uuid,remapped_rows.pending,remapped_rows.failure"
_BUSY_PERCENT = 30
# nvidia-smi's exit statuses for a field that it, the card, a hypervisor or the library lacks.
_UNSUPPORTED = (2, 3, 4, 13)
# What nvidia-smi says of a card that is broken, whatever it was asked.
BROKEN = re.compile(r"requires reset|is lost", re.IGNORECASE)
# A value that could not be read. One that the card does not have is [N/A] or [Not Supported].
_FAILED = re.compile(rf"Unknown Error|ERR!|{BROKEN.pattern}", re.IGNORECASE)
CHECKS = ("row-remapping", "nvlink", "pcie-width", "slowdown")
LATE = "nvidia-smi is too slow to be asked"

# Each question fills its values into the readings, and gives the failures by UUID and check.
_Failures = dict[tuple[str, str], str]


class Reading(NamedTuple):
    """One card at one moment. None stands for a value that it does not have, or did not give."""

    is_busy: bool = False
    has_mig_on: bool | None = None
    width: int | None = None
    slowdown: str | None = None  # empty while there is none
    remapping: str | None = None  # "failed", "pending", or empty
    links: int | None = None  # how many NVLinks are up
    failures: tuple[tuple[str, str], ...] = ()  # each check that got no value, and why


def take(skip: tuple[str, ...], deadline: float | None = None) -> dict[str, Reading]:
    """A reading of each card in service, by its UUID. What the deadline cuts off is LATE."""
    uuids = [card["uuid"] for card in cards.offered()]
    found = dict.fromkeys(uuids, Reading())
    failures = {uuid: dict.fromkeys(CHECKS, LATE) for uuid in uuids}
    questions = (
        (_read_fields, ("pcie-width", "slowdown")),
        (_read_remapping, ("row-remapping",)),
        (_read_links, ("nvlink",)),
    )
    with contextlib.suppress(cards.OutOfTimeError):
        for read, checks in questions:
            # The fields also tell of MIG, which the links are judged by.
            if read is not _read_fields and checks[0] in skip:
                continue
            try:
                failed = read(found, deadline)
            except cards.SmiError as error:
                for uuid in uuids:
                    failures[uuid].update(dict.fromkeys(checks, str(error)))
                # After a hang the other questions would fail too, and blame the wrong check.
                if not error.status:
                    break
            else:
                for uuid in uuids:
                    failures[uuid].update({name: failed.get((uuid, name), "") for name in checks})
    return {
        uuid: found[uuid]._replace(
            failures=tuple(
                pair for pair in failures[uuid].items() if pair[1] and pair[0] not in skip
            )
        )
        for uuid in uuids
    }


def active_links() -> dict[str, int]:
    """How many NVLinks each card has up, by its UUID. A card that does not say is left out."""
    return parse_links(_link_status(None)[0])


def parse_links(text: str) -> dict[str, int]:
    counts = {}
    for uuid, part in _by_card(text).items():
        states = re.findall(r"(?m)^\s*Link \d+: (.*)", part)
        if _FAILED.search(part):
            continue
        if states or "all links are inactive" in part.lower():
            # Whatever is not called inactive is up, such as a link that sleeps to save power.
            counts[uuid] = sum("inactive" not in state.lower() for state in states)
    return counts


def _read_fields(found: dict[str, Reading], deadline: float | None) -> _Failures:
    rows, failed = _fields(deadline), {}
    for uuid in found:
        values = rows.get(uuid, {})
        width, mig = values.get(_WIDTH, ""), values.get("mig.mode.current", "")
        reasons = {name: values.get(name, "") for name in _SLOWDOWNS}
        active = [_SLOWDOWNS[name] for name, state in reasons.items() if state == "Active"]
        found[uuid] = found[uuid]._replace(
            is_busy=_is_busy(values),
            has_mig_on=mig == "Enabled" if values and not BROKEN.search(mig) else None,
            width=int(width) if width.isdigit() and int(width) else None,
            slowdown=active[0] if active else ("" if "Not Active" in reasons.values() else None),
        )
        for name, said in (("pcie-width", [width]), ("slowdown", list(reasons.values()))):
            failed[uuid, name] = _failure(said) if values else "nvidia-smi leaves it out"
    return failed


def _read_remapping(found: dict[str, Reading], deadline: float | None) -> _Failures:
    try:
        rows = {uuid: values for uuid, *values in cards.query(_REMAPPING, deadline)}
    except cards.SmiError as error:
        # For an option that it does not know, it exits with 255, as it does for any failure.
        if error.status in _UNSUPPORTED or "is not recognized" in error.output:
            return {}
        raise
    for uuid in found:
        found[uuid] = found[uuid]._replace(remapping=_remapping_state(rows.get(uuid, [])))
    return {(uuid, "row-remapping"): _failure(values) for uuid, values in rows.items()}


def _read_links(found: dict[str, Reading], deadline: float | None) -> _Failures:
    text, error = _link_status(deadline)
    counts, parts = parse_links(text), _by_card(text)
    for uuid in found:
        found[uuid] = found[uuid]._replace(links=counts.get(uuid))
    return {
        (uuid, "nvlink"): _failure(parts.get(uuid, "").splitlines()) or error
        for uuid in found
        if uuid not in counts
    }


def _link_status(deadline: float | None) -> tuple[str, str]:
    """What nvidia-smi prints of the links, and its error, if that is not merely a lack of them."""
    # A broken card that is retired could make a query of all cards fail.
    choices = [("-i", card["uuid"]) for card in cards.offered()] if cards.retired() else [()]
    text = failure = ""
    for choice in choices:
        try:
            text += cards.smi("nvlink", "-s", *choice, deadline=deadline)
        except cards.SmiError as error:
            if not error.status:
                raise
            # One card without NVLink may set the exit status, while the others have answered.
            text += error.output
            if error.status not in _UNSUPPORTED:
                failure = str(error)
    return text, failure


def _by_card(text: str) -> dict[str, str]:
    return dict(re.findall(r"\(UUID: (GPU-[\w-]+)\)(.*?)(?=^GPU \d|\Z)", text, re.S | re.M))


def _fields(deadline: float | None) -> dict[str, dict[str, str]]:
    """Each card's values of those FIELDS that this driver knows."""
    fields = list(FIELDS)
    while True:
        try:
            rows = cards.query(f"--query-gpu=uuid,{','.join(fields)}", deadline)
        except cards.SmiError as error:
            unknown = re.search(r'Field "(.*)" is not a valid field', error.output)
            if not unknown or unknown[1] not in fields:
                raise
            fields.remove(unknown[1])
        else:
            return {uuid: dict(zip(fields, values)) for uuid, *values in rows}


def _failure(values: list[str]) -> str:
    failed = [value.strip() for value in values if _FAILED.search(value)]
    return f"nvidia-smi says {failed[0]}" if failed else ""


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
