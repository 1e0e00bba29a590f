"""Reads saved nvidia-smi output: the table, -L, or -q -x, from drivers old and new."""

import itertools
import re
from dataclasses import replace
from xml.etree import ElementTree

from rackwright.inventory.findings import UnreadableError
from rackwright.rolekit.found_gpus import FoundGpu

_LISTED = re.compile(r"GPU \d+: (.+?) \(UUID: ")
_SLICE = re.compile(r"\s+MIG (\S+)\s+Device")
_TABLE_ROW = re.compile(r"\|\s+\d+\s+(.+?)\s+(?:On|Off|N/A|WDDM|TCC)\s*\|\s*(\w+:\w+:\w+\.\w)\s")
_TABLE_MEMORY = re.compile(r"MiB\s*/\s*(\d+)MiB")
# The most multiprocessors that a MIG device of so many slices has. Any more make 7 slices.
_MOST_MULTIPROCESSORS = {1: 27, 2: 39, 3: 54, 4: 79}


def read(text: str) -> tuple[list[FoundGpu], list[str]]:
    """The GPUs, and remarks on what is odd about the file."""
    if "<nvidia_smi_log" in text:
        gpus, remarks = _from_xml(text)
    else:
        gpus, remarks = _from_lines(text.replace("\xa0", " ").splitlines())
    if not gpus:
        raise UnreadableError(
            1, "no GPU is listed here", "save the output of nvidia-smi, with -L, -q -x or no flag"
        )
    return gpus, remarks


def _from_lines(lines: list[str]) -> tuple[list[FoundGpu], list[str]]:
    """Reads the output of `nvidia-smi -L`, or the table of plain `nvidia-smi`."""
    listed: list[FoundGpu] = []
    in_table: dict[str, FoundGpu] = {}  # by bus, since `nvidia-smi -l` repeats the table
    remarks = []
    for line, following in itertools.pairwise([*lines, ""]):
        if match := _LISTED.search(line):
            listed.append(FoundGpu(match[1]))
        elif (match := _SLICE.match(line)) and listed:
            listed[-1] = replace(listed[-1], mig=(*listed[-1].mig, match[1]))
        elif match := _TABLE_ROW.search(line):
            memory = _TABLE_MEMORY.search(following)
            in_table[match[2]] = FoundGpu(match[1], memory=int(memory[1]) if memory else 0)
        elif "MIG devices:" in line:
            remarks = ["the table does not name MIG profiles: `nvidia-smi -L` does"]
        elif "Unable to determine the device handle" in line:
            remarks.append("a GPU did not answer, and is not counted")
    return listed or list(in_table.values()), remarks


def _from_xml(text: str) -> tuple[list[FoundGpu], list[str]]:
    """Reads the output of `nvidia-smi -q -x`."""
    # Parse from the root element on. That skips the DOCTYPE, so the file can define no entity.
    start = text.index("<nvidia_smi_log")
    body, end, _ = text[start:].partition("</nvidia_smi_log>")
    try:
        root = ElementTree.fromstring(body + end)
    except ElementTree.ParseError as error:
        line = text.count("\n", 0, start) + error.position[0]
        fix = "save it again with `nvidia-smi -q -x > FILE`"
        raise UnreadableError(line, "the XML is damaged or cut off", fix) from None
    gpus = [
        FoundGpu(
            gpu.findtext("product_name", "").strip(),
            gpu.findtext("pci/pci_device_id", "").strip()[:4].lower(),
            _mebibytes(gpu),
            architecture=gpu.findtext("product_architecture", "").lower().partition(" ")[0],
            mig=tuple(map(_profile, gpu.findall("mig_devices/mig_device"))),
        )
        for gpu in root.findall("gpu")
    ]
    attached = root.findtext("attached_gpus", str(len(gpus))).strip()
    if attached != str(len(gpus)):
        return gpus, [f"the file describes {len(gpus)} GPU(s), but says {attached!r} are attached"]
    return gpus, []


def _mebibytes(element: ElementTree.Element) -> int:
    size = re.match(r"\s*(\d+)", element.findtext("fb_memory_usage/total", ""))
    return int(size[1]) if size else 0


def _profile(device: ElementTree.Element) -> str:
    """The name of a MIG device's profile, such as 3g.40gb.

    The XML does not give it, so it is worked out from the device's multiprocessors: on every card,
    one slice has 14 to 19 of them.
    """
    count = device.findtext("device_attributes/shared/multiprocessor_count", "").strip()
    processors = int(count) if count.isdigit() else 0
    slices = next((n for n, most in _MOST_MULTIPROCESSORS.items() if processors <= most), 7)
    return f"{slices}g.{round(_mebibytes(device) / 1024)}gb"
