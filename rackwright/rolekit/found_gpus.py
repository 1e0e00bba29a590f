"""A GPU that was found, and which model of the catalogue it is."""

import csv
from dataclasses import dataclass

from rackwright.model import catalogue
from rackwright.model.catalogue import CATALOGUE, Card
from rackwright.model.units import parse_size
from rackwright.rolekit.observed import Observed
from rackwright.rolekit.readings import Reading

QUERY = (
    "nvidia-smi",
    "--query-gpu=pci.bus_id,pci.device_id,memory.total,name",
    "--format=csv,noheader,nounits",
)


@dataclass(frozen=True, eq=False)
class FoundGpu:
    name: str = ""  # may end in "...", where nvidia-smi's table cuts it short
    pci_id: str = ""
    memory: int = 0  # MiB
    bus: str = ""
    cpus: str = ""
    architecture: str = ""
    mig: tuple[str, ...] = ()

    @property
    def candidates(self) -> list[Card]:
        if card := catalogue.by_name(self.name):
            return [card]
        cards = catalogue.by_pci_id(self.pci_id)
        if not cards and self.name.endswith("..."):
            start = catalogue.fold(self.name.removesuffix("..."))
            cards = [c for c in CATALOGUE.values() if catalogue.fold(c.name).startswith(start)]
        if self.memory:
            # A card shows up to a tenth less than its nominal size.
            cards = [
                card for card in cards if 0.88 <= self.memory / parse_size(card.memory) <= 1.03
            ]
        return cards

    @property
    def model(self) -> str:
        if len(cards := self.candidates) == 1:
            return cards[0].model
        return catalogue.fold(self.name.rstrip(".")) or f"pci-{self.pci_id}"


def gpus_of(observed: Observed, query: Reading) -> list[FoundGpu]:
    """The GPUs on a node's PCI bus, with the names and memory from QUERY if it has a driver."""
    from_driver = {}
    rows = query.splitlines() if isinstance(query, str) else []
    for row in csv.reader(rows, skipinitialspace=True):
        if len(row) == 4:
            bus, device, memory, name = row
            size = int(memory) if memory.isdigit() else 0
            from_driver[bus.lower()[-12:]] = (name, device[2:6].lower(), size)
    on_bus = {bus: (pci_id, cpus) for bus, pci_id, cpus in observed.hardware.gpus}
    found = []
    for bus in sorted(on_bus or from_driver):
        pci_id, cpus = on_bus.get(bus, ("", ""))
        name, driver_id, size = from_driver.get(bus, ("", "", 0))
        found.append(FoundGpu(name, pci_id or driver_id, size, bus, cpus))
    return found
