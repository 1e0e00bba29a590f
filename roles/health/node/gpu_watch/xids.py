"""Finds fatal Xid errors in the kernel's log, and remembers them until a reset or a reboot."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from . import cards

# Blackwell's NVLink errors. Each says in its text whether it is fatal.
_NVLINK_XIDS = range(144, 151)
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
    **dict.fromkeys(_NVLINK_XIDS, "a fatal NVLink error"),
    154: "the driver asks for recovery",
}
# This is matched at the start of a message, where no user's text can stand. With MIG, the
# instance follows the address.
_XID = re.compile(r"NVRM: Xid \(PCI:(\w{4}:\w\w:\w\w)[.\d]*(?: GPU-C?I:\d+)*\): (\d+),(.*)")
# This is longer than a process's name can be, so a user cannot put it into the message.
_FATAL_LINK = re.compile(r"(\S+)\s+Fatal\s+XC\d\s+i\d+\s+Link\s+-?\d+\s+\((0x[0-9a-fA-F]+)")
# NVIDIA's catalogue asks for no action when a link goes down for these causes, which lie in
# software or in the host. The cause is in bits 20 to 25 of the first number.
_HARMLESS_LINK_EVENTS = (0b100110, 0b101000)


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


def cure_for(xid: int, text: str) -> str | None:
    """What NVIDIA prescribes after this Xid, or None if the card can go on."""
    if xid == 154:
        action = re.search(r" to .*(Reset|Reboot)", text)
        return action[1].lower() if action else None
    if xid in _NVLINK_XIDS:
        fatal = _FATAL_LINK.search(text)
        if not fatal:
            return None
        is_link_event = xid == 149 and fatal[1].startswith("NETIR_LINK_")
        if is_link_event and (int(fatal[2], 16) >> 20 & 0b111111) in _HARMLESS_LINK_EVENTS:
            return None
    if xid == 79:
        return "reboot"
    return "reset" if xid in FATAL_XIDS else None


def faults() -> Iterator[cards.Fault]:
    """The first fatal Xid of each card in service since its last reset."""
    ignored, retired = cards.listed(cards.CONFIG / "ignored-xids.json"), cards.retired()
    _note(ignored)
    for note in sorted(cards.STATE.glob("xid-*")):
        bus, xid = note.name[4:], int(note.read_text() or 0)
        if xid and bus not in retired and xid not in ignored:
            needs_reboot = xid == 79 or (cards.STATE / f"needs-reboot-{bus}").exists()
            text = f"GPU {bus} had Xid {xid}, {FATAL_XIDS[xid]}; run gpu-reset or reboot"
            yield cards.Fault(bus, text, "reboot" if needs_reboot else "reset", kills_jobs=True)


def forget(buses: list[str]) -> None:
    """Forgets the Xids that these cards have had so far."""
    last = max((serial for serial, _ in kernel_log()), default=-1)
    for bus in buses:
        (cards.STATE / f"reset-{bus}").write_text(str(last))
        (cards.STATE / f"xid-{bus}").unlink(missing_ok=True)
        (cards.STATE / f"needs-reboot-{bus}").unlink(missing_ok=True)


def _note(ignored: list[int]) -> None:
    """Records each card's first fatal Xid, and whether any of them calls for a reboot.

    The record lies under /run, which outlasts the kernel's log but not a reboot.
    """
    for serial, text in kernel_log():
        match = _XID.match(text)
        if not match or int(match[2]) in ignored:
            continue
        cure, bus = cure_for(int(match[2]), match[3]), f"{match[1].lower()}.0"
        if not cure:
            continue
        reset, note = cards.STATE / f"reset-{bus}", cards.STATE / f"xid-{bus}"
        if serial <= int(reset.read_text() if reset.exists() else -1):
            continue
        if not note.exists() or int(note.read_text() or 0) in ignored:
            note.write_text(match[2])
        if cure == "reboot":
            (cards.STATE / f"needs-reboot-{bus}").touch()
