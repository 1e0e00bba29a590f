"""The facts about each model of GPU."""

import re
from dataclasses import dataclass

from rackwright.model.data import read_table


@dataclass(frozen=True)
class Card:
    """One model of GPU: a row of gpus.yaml, which explains the fields."""

    model: str
    name: str
    ids: str
    type: str
    architecture: str
    memory: str
    switch: int = 0
    mig: str = ""
    min_driver: int = 0
    open_only: bool = False
    platform: str = "x86_64"

    @property
    def pci_ids(self) -> list[str]:
        return str(self.ids).split()  # YAML reads a lone id of digits as a number


CATALOGUE = {model: Card(model, **row) for model, row in read_table(__file__, "gpus.yaml").items()}


def fold(name: str) -> str:
    """A card's name in the catalogue's form: 'NVIDIA GeForce RTX 4090' gives 'rtx-4090'."""
    words = re.split(r"[\s_-]+", name.strip().lower())
    return "-".join(word for word in words if word not in ("nvidia", "tesla", "geforce"))


_BY_SPELLING = {
    spelling.replace("-", ""): card
    for card in CATALOGUE.values()
    for spelling in (fold(card.name), card.model)
}


def by_name(name: str) -> Card | None:
    """The card with this model name or nvidia-smi name, however it is spaced."""
    return _BY_SPELLING.get(fold(name).replace("-", ""))


def by_pci_id(pci_id: str) -> list[Card]:
    """The cards with this PCI device id. Several models can share one."""
    return [card for card in CATALOGUE.values() if pci_id in card.pci_ids]
