"""The GPUs' health step, and the list of their faults that repair goes by."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Iterator

from . import cards, signs, xids
from .cards import Fault

# The repair gives a health step 60 seconds.
STEP_SECONDS = 50.0


def faults(with_slow_readings: bool) -> list[Fault]:
    """Everything that is wrong with the node's GPUs."""
    # This waits for a reset that is under way, during which the cards must be left alone.
    with cards.locked("gpu-reset", shared=True):
        deadline = time.monotonic() + STEP_SECONDS
        found = list(xids.faults())
        try:
            found += _card_faults()
        except cards.SmiError as error:
            found.append(Fault("", str(error), "reboot", kills_jobs=True))
        else:
            if with_slow_readings:
                signs.update(deadline)
        return found + list(signs.faults())


def check() -> int:
    """The health step: prints the first fault, if there is one, and then returns 1."""
    found = faults(with_slow_readings="--before-job" not in sys.argv)
    if found:
        print(found[0].text[:160])
    elif not {"--before-job", "--watch"} & set(sys.argv):
        for note in signs.unchecked():
            print(f"not checked: {note}")
    return 1 if found else 0


def report() -> int:
    """The program gpu-faults: prints each fault and its cure as JSON."""
    found = [] if "gpus" in cards.settings().skip else faults(with_slow_readings=True)
    print(json.dumps([fault._asdict() for fault in found]))
    return 0


def _card_faults() -> Iterator[Fault]:
    """What one quick query shows: cards that are missing or wrong, and ECC errors."""
    retired = cards.retired()
    question = "--query-gpu=uuid,pci.bus_id,pci.device_id,ecc.errors.uncorrected.volatile.total"
    # nvidia-smi writes 00000000:3B:00.0 for 0000:3b:00.0, and 0x20B010DE for the device 20b0.
    rows = [(bus[-12:].lower(), id[2:6].lower(), ecc) for _, bus, id, ecc in cards.query(question)]
    found = {bus: (pci_id, ecc) for bus, pci_id, ecc in rows if bus not in retired}
    wanted = cards.listed(cards.CONFIG / "gpus.json")
    for bus in (card["bus"] for card in cards.offered()):
        if bus not in found:
            text = f"GPU {bus} is lost; {len(found)} of {len(wanted)} are left"
            yield Fault(bus, text, "reboot", kills_jobs=True)
    # A reboot can bring a card back, but it takes a person to remove one or to change its model.
    cure = "reboot" if len(found) < len(wanted) else "part"
    if len(found) != len(wanted):
        yield Fault("", f"the driver sees {len(found)} GPUs, not {len(wanted)}", cure)
    for model, ids in {card["model"]: card["ids"] for card in wanted if card["ids"]}.items():
        count = sum(pci_id in ids for pci_id, _ in found.values())
        if count < (expected := sum(card["model"] == model for card in wanted)):
            yield Fault("", f"the driver sees {count} x {model}, not {expected}", cure)
    for bus, (_, ecc) in found.items():
        if ecc.isdigit() and int(ecc):
            text = f"GPU {bus} has uncorrectable ECC errors; run gpu-reset or reboot"
            yield Fault(bus, text, "reset", kills_jobs=True)
        elif "requires reset" in ecc:
            yield Fault(bus, f"GPU {bus} asks for a reset; run gpu-reset or reboot", "reset")
