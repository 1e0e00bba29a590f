"""The GPUs' health step, and the reset that clears a fatal Xid."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator

from . import cards

# The Xid errors after which a GPU needs a reset. A bug in a user's program gives others: 13, 31,
# 43, 45 and 68.
FATAL_XIDS = {
    46: "it stopped processing",
    48: "a double-bit ECC error",
    62: "its controller halted",
    64: "it could not remap bad memory",
    74: "an NVLink error",
    79: "it fell off the bus",
    95: "an uncontained memory error",
    110: "a security fault",
    119: "its firmware timed out",
    120: "a firmware error",
    140: "an unrecovered ECC error",
    143: "it failed to initialise",
    154: "the driver asks for recovery",
}
# This is matched at the start of a message, where no user's text can stand.
_XID = re.compile(r"NVRM: Xid \(PCI:(\w{4}:\w\w:\w\w)[.\d]*\): (\d+),(.*)")


def kernel_log() -> Iterator[tuple[int, str]]:
    """Each message that the kernel still holds, with its serial number."""
    log = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
    while True:
        try:
            fields, _, text = os.read(log, 8192).decode(errors="replace").partition(";")
        except BrokenPipeError:  # overwritten while we read
            continue
        except BlockingIOError:
            break
        yield int(fields.split(",")[1]), text
    os.close(log)


def note_xids(ignored: list[int]) -> None:
    """Records each card's first fatal Xid since its last reset.

    The record lies under /run, which outlasts the kernel's log but not a reboot.
    """
    for serial, text in kernel_log():
        match = _XID.match(text)
        if not match:
            continue
        xid = int(match[2])
        if xid not in FATAL_XIDS:
            continue
        if xid in ignored or (xid == 154 and not re.search(r" to .*(Reset|Reboot)", match[3])):
            continue
        bus = f"{match[1].lower()}.0"
        reset, note = cards.STATE / f"reset-{bus}", cards.STATE / f"xid-{bus}"
        if not note.exists() and serial > int(reset.read_text() if reset.exists() else -1):
            note.write_text(str(xid))


def faults() -> Iterator[str]:
    """A sentence for each thing that is wrong with the node's GPUs."""
    ignored, retired = cards.listed(cards.CONFIG / "ignored-xids.json"), cards.retired()
    note_xids(ignored)
    for note in sorted(cards.STATE.glob("xid-*")):
        bus, xid = note.name[4:], int(note.read_text() or 0)
        if xid and bus not in retired and xid not in ignored:
            yield f"GPU {bus} had Xid {xid}, {FATAL_XIDS[xid]}; run gpu-reset or reboot"

    question = "--query-gpu=uuid,pci.bus_id,pci.device_id,ecc.errors.uncorrected.volatile.total"
    # nvidia-smi writes 00000000:3B:00.0 for 0000:3b:00.0, and 0x20B010DE for the device 20b0.
    rows = [(bus[-12:].lower(), id[2:6].lower(), ecc) for _, bus, id, ecc in cards.query(question)]
    found = {bus: (pci_id, ecc) for bus, pci_id, ecc in rows if bus not in retired}
    wanted = cards.listed(cards.CONFIG / "gpus.json")
    for card in cards.offered():
        if card["bus"] not in found:
            yield f"GPU {card['bus']} is lost; {len(found)} of {len(wanted)} are left"
    if len(found) != len(wanted):
        yield f"the driver sees {len(found)} GPUs, not {len(wanted)}"
    for card in filter(lambda card: card["ids"], wanted):
        count = sum(pci_id in card["ids"] for pci_id, _ in found.values())
        if count < (expected := sum(other["model"] == card["model"] for other in wanted)):
            yield f"the driver sees {count} x {card['model']}, not {expected}"
    for bus, (_, ecc) in found.items():
        if ecc.isdigit() and int(ecc):
            yield f"GPU {bus} has uncorrectable ECC errors; run gpu-reset or reboot"


def check() -> int:
    """The health step: prints the first fault, if there is one, and then returns 1."""
    cards.STATE.mkdir(exist_ok=True)
    try:
        fault = next(faults(), None)
    except cards.SmiError as error:
        fault = str(error)
    if fault:
        print(fault[:160])
    return 1 if fault else 0


def reset() -> int:
    """The command gpu-reset: resets one card, and forgets the Xids that it has had."""
    buses = [card["bus"] for card in cards.offered()] + cards.retired()
    if len(sys.argv) != 2 or (bus := sys.argv[1].lower()) not in buses:
        sys.exit(f"usage: gpu-reset ADDRESS, with one of: {' '.join(buses)}")
    try:
        # The driver refuses while anything uses the card, so this ends no job.
        print(cards.smi("--gpu-reset", "-i", bus).strip())
    except cards.SmiError as error:
        sys.exit(f"{error}\nwait until no job runs here, or reboot the node")
    last = max((serial for serial, _ in kernel_log()), default=-1)
    (cards.STATE / f"reset-{bus}").write_text(str(last))
    (cards.STATE / f"xid-{bus}").unlink(missing_ok=True)
    # A reset also clears the card's MIG slices and limits.
    os.execvp("systemctl", ["systemctl", "restart", "rackwright-gpus"])
