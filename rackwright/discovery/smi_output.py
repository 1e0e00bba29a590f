"""Reads each form in which nvidia-smi lists GPUs, from drivers old and new.

Every reader takes the whole text, and returns nothing if its form is not there.
"""

import itertools
import re
from dataclasses import dataclass, field
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from rackwright.inventory.findings import UnreadableError
from rackwright.model import catalogue

_BUS = r"[0-9A-Fa-f]{4,8}:[0-9A-Fa-f]{2}:[0-9A-Fa-f]{2}\.[0-9]"
_LISTED_GPU = re.compile(r"GPU (\d{1,4}): (.{1,100}?) \((?:UUID|S/N): ([^)]{0,100})")
_LISTED_MIG_DEVICE = re.compile(r"\bMIG (\S{1,40}) +Device\b")
_TABLE_MODES = ("On", "Off", "N/A", "ERR!", "WDDM", "MCDM", "TCC")
_CSV_COLUMN = re.compile(r"([a-z][a-z0-9_.]+)(?: \[.{1,20}\])?")
# `nvidia-smi -l` repeats its rows without end, and the first ones say it all.
_MOST_CSV_LINES = 2000


@dataclass(frozen=True)
class MigDevice:
    """A compute instance. Only `nvidia-smi -L` gives its name; the other forms give its size."""

    name: str = ""
    gpu_instance: str = ""
    memory: int = 0  # MiB
    multiprocessors: int = 0


@dataclass
class Entry:
    """What one form says of one GPU. What it does not say stays empty."""

    line: int
    name: str = ""
    index: int | None = None
    uuid: str = ""
    bus: str = ""
    pci_id: str = ""
    memory: int = 0  # MiB
    architecture: str = ""
    has_mig_on: bool = False
    mig_devices: list[MigDevice] = field(default_factory=list)


def from_list(text: str) -> list[Entry]:
    """`nvidia-smi -L`. Commands such as `nvidia-smi nvlink -s` print the same lines."""
    entries: list[Entry] = []
    for number, line in enumerate(text.split("\n"), 1):
        if match := _LISTED_GPU.search(line):
            entries.append(Entry(number, match[2], int(match[1]), uuid=match[3]))
        elif (match := _LISTED_MIG_DEVICE.search(line)) and entries:
            entries[-1].mig_devices.append(MigDevice(name=match[1]))
    return entries


def from_table(text: str) -> list[Entry]:
    """The table of plain `nvidia-smi`, and that of MIG devices below it."""
    entries: list[Entry] = []
    by_index: dict[int, Entry] = {}
    rows = [[*line.split("|")[1:], "", "", ""] for line in [*text.split("\n"), ""]]
    for number, (cells, cells_below) in enumerate(itertools.pairwise(rows), 1):
        words = cells[0].split()
        if entries and not words and cells[2].strip() == "Enabled":
            entries[-1].has_mig_on = True
        if len(words) < 2 or not re.fullmatch("[0-9]{1,4}", words[0]):
            continue
        index = int(words[0])
        if bus := re.search(_BUS, cells[1]):
            name = " ".join(words[1:-1] if words[-1] in _TABLE_MODES else words[1:])
            memory = _number(cells_below[1].partition("/")[2])
            by_index[index] = Entry(number, name, index, bus=bus[0], memory=memory)
            entries.append(by_index[index])
        elif len(words) == 4 and all(map(str.isdigit, words)) and index in by_index:
            device = MigDevice("", words[1], _number(cells[1].partition("/")[2]), _number(cells[2]))
            by_index[index].mig_devices.append(device)
    return entries


def from_xml(text: str) -> list[Entry]:
    """`nvidia-smi -q -x`."""
    entries = []
    line = 1
    # Parse from each root element on. That skips the DOCTYPE, so the file can define no entity.
    for before, log in itertools.pairwise(text.split("<nvidia_smi_log")):
        line += before.count("\n")
        body, end, _ = log.partition("</nvidia_smi_log>")
        try:
            root = ElementTree.fromstring(f"<nvidia_smi_log{body}{end}")
        except ElementTree.ParseError as error:
            raise UnreadableError(
                line + error.position[0] - 1,
                "the XML is damaged or cut off",
                "save it again with `nvidia-smi -q -x > FILE`",
            ) from None
        entries += [_from_element(line, gpu) for gpu in root.findall("gpu")]
    return entries


def from_report(text: str) -> list[Entry]:
    """`nvidia-smi -q`. It is the XML's tree, written with indentation."""
    gpus: list[tuple[int, Element]] = []
    # The sections that are open at the current line, each with its indentation.
    sections: list[tuple[int, Element]] = []
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        indentation = len(line) - len(line.lstrip())
        while sections and sections[-1][0] >= indentation:
            sections.pop()
        if match := re.fullmatch(f"GPU ({_BUS})", line.strip()):
            gpus.append((number, Element("gpu", id=match[1])))
            sections = [(indentation, gpus[-1][1])]
        elif sections:
            label, _, value = line.partition(":")
            element = ElementTree.SubElement(sections[-1][1], "_".join(label.lower().split()))
            element.text = value
            sections.append((indentation, element))
    return [_from_element(number, gpu) for number, gpu in gpus]


def _from_element(line: int, gpu: Element) -> Entry:
    """One GPU of `nvidia-smi -q`. Where two paths are tried, the XML and the text differ."""

    def text(*paths: str) -> str:
        return "".join(gpu.findtext(path, "").strip() for path in paths)

    return Entry(
        line,
        text("product_name"),
        uuid=text("uuid", "gpu_uuid"),
        bus=gpu.get("id", ""),
        pci_id=_pci_id(text("pci/pci_device_id", "pci/device_id")),
        memory=_number(text("fb_memory_usage/total")),
        architecture=text("product_architecture").lower().partition(" ")[0],
        has_mig_on=text("mig_mode/current_mig", "mig_mode/current") == "Enabled",
        mig_devices=[
            MigDevice(
                gpu_instance=device.findtext("gpu_instance_id", "").strip(),
                memory=_number(device.findtext("fb_memory_usage/total", "")),
                multiprocessors=_number(device.findtext(".//multiprocessor_count", "")),
            )
            for device in gpu.findall("mig_devices/mig_device") + gpu.findall("mig_device")
            if len(device)  # an empty one says "None"
        ],
    )


def from_csv(text: str) -> list[Entry]:
    """`nvidia-smi --query-gpu=... --format=csv`, with its header or without."""
    entries = []
    header: list[str] = []
    for number, line in enumerate(text.split("\n")[:_MOST_CSV_LINES], 1):
        cells = [cell.strip() for cell in line.split(",", 200)]  # nvidia-smi quotes nothing
        columns = [match[1] for cell in cells if (match := _CSV_COLUMN.fullmatch(cell))]
        if len(columns) == len(cells):
            header = [column.removeprefix("gpu_") for column in columns]
            continue
        named = dict(zip(header, cells, strict=False)) if len(header) == len(cells) else {}
        # With no header, or with just one column, any other line could pass for a row.
        names = (
            [] if "name" in named and len(named) > 1 else list(filter(_is_card_name, cells[:20]))
        )
        if not names and ("name" not in named or len(named) < 2):
            continue
        entries.append(
            Entry(
                number,
                named.get("name") or "".join(names[:1]),
                _number(named["index"]) if "index" in named else None,
                uuid=next((cell for cell in cells if cell.startswith("GPU-")), ""),
                bus=next((cell for cell in cells if re.fullmatch(_BUS, cell)), ""),
                pci_id=_pci_id(named.get("pci.device_id", "")),
                memory=_number(named.get("memory.total", "")),
                has_mig_on=named.get("mig.mode.current") == "Enabled",
            )
        )
    return entries


def from_topology(text: str) -> list[Entry]:
    """`nvidia-smi topo -m`, which has a row for each GPU but names none."""
    rows = enumerate((line.split() for line in text.split("\n")), 1)
    return [
        Entry(number, index=int(match[1]))
        for number, words in rows
        if "X" in words and (match := re.fullmatch("GPU([0-9]{1,4})", words[0]))
    ]


def _is_card_name(text: str) -> bool:
    has_brand = re.fullmatch(r"(NVIDIA|Tesla|GeForce|Quadro|GRID) [A-Z][\w ()-]{1,60}", text)
    return bool(has_brand or (0 < len(text) < 60 and catalogue.by_name(text)))


def _number(text: str) -> int:
    """The number with which a value such as "81920 MiB" starts, or 0 for "N/A" and the like."""
    match = re.match(r"[0-9]{1,9}", text.strip())
    return int(match[0]) if match else 0


def _pci_id(text: str) -> str:
    """20b0, from the 20B010DE or 0x20B010DE that nvidia-smi writes."""
    match = re.fullmatch("(?:0x)?([0-9a-f]{4})10de", text.lower())
    return match[1] if match else ""
