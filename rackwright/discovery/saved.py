"""Finds one machine's GPUs in a file with the output of one or more nvidia-smi commands."""

import re

from rackwright.discovery import smi_output
from rackwright.discovery.smi_output import Entry
from rackwright.inventory.findings import UnreadableError

# These forms have an entry for each GPU. Of two that list as many, the earlier says more.
_LISTINGS = (
    smi_output.from_xml,
    smi_output.from_report,
    smi_output.from_list,
    smi_output.from_table,
)
_MOST_GPUS = 64
_MOST_LINES, _MOST_CHARACTERS = 60_000, 3_000_000
_SAVE_AGAIN = "save the output of one `nvidia-smi -q` on one node"


def read(text: str) -> tuple[list[Entry], list[str]]:
    """The GPUs, and remarks on what is odd about the file."""
    if text.count("\n") > _MOST_LINES or len(text) > _MOST_CHARACTERS:
        raise UnreadableError(1, "the file is too long to be one node's GPUs", _SAVE_AGAIN)
    text = text.replace("\xa0", " ")  # a web page turns spaces into these
    forms = [_each_once(reader(text)) for reader in _LISTINGS]
    if not any(map(_has_names, forms)):
        forms += [_each_once(smi_output.from_csv(text)), _each_once(smi_output.from_topology(text))]
    gpus = max(forms, key=lambda form: (_has_names(form), len(form)))
    if not gpus:
        raise UnreadableError(1, "no GPU is listed here", _SAVE_AGAIN)
    # `nvidia-smi -L` has no memory, and a table beside it does.
    for form in forms:
        if len(form) == len(gpus):
            for gpu, same in zip(gpus, form, strict=True):
                gpu.memory = gpu.memory or same.memory
    return gpus, _doubts(text, gpus)


def _has_names(entries: list[Entry]) -> bool:
    return any(entry.name for entry in entries)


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
    """The reasons why the node may have other GPUs or slices than the file lists."""
    remarks = []
    if any(gpu.has_mig_on and not gpu.mig_devices for gpu in gpus):
        remarks.append("MIG is on, but no slice is listed: without mig:, a deploy turns MIG off")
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
