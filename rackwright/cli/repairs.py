"""The repairs in `rackwright history`."""

from pathlib import Path
from typing import Any

from rackwright.cli.output import coloured, print_json, table
from rackwright.common.errors import RackwrightError, printable
from rackwright.common.times import for_people, iso
from rackwright.engine.channel import Channel
from rackwright.model.health import REPAIRS
from rackwright.servicing import records

Repair = dict[str, Any]
# roles/repair/node/repair/cases.py writes it.
FORMAT = 1


def read(head: Channel) -> list[Repair]:
    """The repairs that the head remembers. The newest comes first."""
    text = head.run("read the repairs", "sh", "-c", records.READ, REPAIRS)
    if not (stored := records.parsed(text, REPAIRS, FORMAT, "move it away")):
        return []
    cases = [case for case in [*stored["closed"], *stored["open"].values()] if case["number"]]
    return sorted(cases, key=lambda case: -case["number"])


def print_list(repairs: list[Repair]) -> None:
    rows = [("repair", "when", "node", "tried", "how it ended", "fault")]
    for one in reversed(repairs):
        tried, fault = ", ".join(_cures(one)) or "nothing", one["steps"][0][1]
        rows.append(
            (str(one["number"]), for_people(one["opened"]), one["node"], tried, _state(one), fault)
        )
    print("", *table(rows), sep="\n")
    print("\nAdd --repair N for its steps, and --out DIR for its bundle.")


def show(head: Channel, number: int, folder: Path | None, as_data: bool) -> None:
    if not (repair := next((one for one in read(head) if one["number"] == number), None)):
        cause = f"the history has no repair {number}"
        raise RackwrightError(cause, "`rackwright history` lists those that it has")
    bundle = _fetch_bundle(head, repair, folder) if folder else None
    if as_data:
        print_json({"ok": True, "repair": as_json(repair), "bundle": bundle and str(bundle)})
        return
    print(coloured(printable(f"repair {number} of {repair['node']}: {_state(repair)}"), "bold"))
    for moment, sentence in repair["steps"]:
        print(printable(f"  {for_people(moment)}  {sentence}"))
    if bundle:
        print(printable(f"wrote {bundle}"))


def as_json(repair: Repair) -> dict[str, Any]:
    return {
        "number": repair["number"],
        "node": repair["node"],
        "started": iso(repair["opened"]),
        "ended": repair["ended"] and iso(repair["ended"]),
        "faults": list(repair["faults"].values()),
        "cures": _cures(repair),
        "outcome": _state(repair),
        "has_bundle": bool(repair["bundle"]),
        "steps": [{"time": iso(moment), "text": text} for moment, text in repair["steps"]],
    }


def _fetch_bundle(head: Channel, repair: Repair, folder: Path) -> Path:
    if not (path := repair["bundle"]):
        evidence = f"{Path(REPAIRS).parent}/{repair['number']}"
        cause = f"repair {repair['number']} has no bundle, since its node was not handed over"
        raise RackwrightError(cause, f"any evidence is in {evidence} on the head")
    if head.run("find the bundle", "sh", "-c", 'test -e "$0" || echo gone', path):
        cause = f"the bundle of repair {repair['number']} is gone"
        raise RackwrightError(cause, "only the last 30 repairs keep theirs, and no backup does")
    folder.mkdir(parents=True, exist_ok=True)
    target = folder / f"repair-{Path(path).name}"
    with target.open("wb") as file:
        head.download(path, file)
    return target


def _cures(repair: Repair) -> list[str]:
    return [attempt["cure"] for attempt in repair["attempts"]]


def _state(repair: Repair) -> str:
    if repair["outcome"]:
        return str(repair["outcome"])
    return "needs an admin" if repair["is_handed_over"] else "under way"
