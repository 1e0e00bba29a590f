"""Finds one machine's GPUs in a file with the output of one or more nvidia-smi commands."""

import re

from rackwright.discovery import smi_output
from rackwright.discovery.smi_output import Entry
from rackwright.inventory.findings import UnreadableError

# If a file holds several forms, the earliest here is read, because it says the most.
_READERS = (
    smi_output.from_xml,
    smi_output.from_report,
    smi_output.from_list,
    smi_output.from_table,
    smi_output.from_csv,
    smi_output.from_topology,
)
_MOST_GPUS = 64
_MOST_LINES, _MOST_CHARACTERS = 60_000, 3_000_000
_SAVE_AGAIN = "save the output of one `nvidia-smi -q` on one node"


def read(text: str) -> tuple[list[Entry], list[str]]:
    """The GPUs, and remarks on what is odd about the file."""
    if text.count("\n") > _MOST_LINES or len(text) > _MOST_CHARACTERS:
        raise UnreadableError(1, "the file is too long to be one node's GPUs", _SAVE_AGAIN)
    text = text.replace("\xa0", " ")  # a web page turns spaces into these
    entries: list[Entry] = []
    for reader in _READERS:
        found = reader(text)
        if any(entry.name for entry in found):
            entries = found
            break
        entries = entries or found
    if not entries:
        raise UnreadableError(1, "no GPU is listed here", _SAVE_AGAIN)
    gpus = _each_once(entries)
    return gpus, _doubts(text, gpus)


def _each_once(entries: list[Entry]) -> list[Entry]:
    """Drops the repeats that `nvidia-smi -l`, or several commands in a row, leave in a file."""
    by_place: dict[object, Entry] = {}
    for count, entry in enumerate(entries):
        place = (entry.index,) if entry.index is not None else entry.bus or entry.uuid or count
        first = by_place.setdefault(place, entry)
        if (first.name, first.uuid, first.bus) != (entry.name, entry.uuid, entry.bus):
            cause = f"this GPU has the place of another on line {first.line}: is it another node's?"
            raise UnreadableError(entry.line, cause, _SAVE_AGAIN)
        if len(by_place) > _MOST_GPUS:
            cause = f"the file lists more than {_MOST_GPUS} GPUs"
            raise UnreadableError(entry.line, cause, _SAVE_AGAIN)
        first.mig_devices = first.mig_devices or entry.mig_devices
    return list(by_place.values())


def _doubts(text: str, gpus: list[Entry]) -> list[str]:
    """The reasons why the node may have another number of GPUs than the file lists."""
    remarks = []
    attached = re.search(r"(?:<attached_gpus>|Attached GPUs *: )([0-9]{1,4})", text)
    if attached and int(attached[1]) != len(gpus):
        remarks.append(f"the file describes {len(gpus)} GPU(s), but {attached[1]} are attached")
    if "Unable to determine the device handle" in text:
        remarks.append("a GPU did not answer, and is not counted")
    indexes = sorted(gpu.index for gpu in gpus if gpu.index is not None)
    if indexes != list(range(len(indexes))):
        remarks.append(f"the file lists only GPU {', '.join(map(str, indexes))}: check the count")
    if len(gpus) > 1 and not any(gpu.index is not None or gpu.bus or gpu.uuid for gpu in gpus):
        remarks.append("each row counts as a GPU, since no column tells a repeat: check the count")
    return remarks
