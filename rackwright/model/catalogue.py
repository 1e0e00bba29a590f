"""The facts about each model of GPU."""

import re
from collections import Counter
from collections.abc import Sequence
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
    also: Sequence[str] = ()
    switch: int = 0
    mig: str = ""
    multiprocessors: Sequence[int] = ()
    min_driver: int = 0
    open_only: bool = False
    platform: str = "x86_64"

    @property
    def pci_ids(self) -> list[str]:
        return str(self.ids).split()  # YAML reads a lone id of digits as a number

    @property
    def names(self) -> list[str]:
        return [self.name, *self.also]

    @property
    def mig_profiles(self) -> list[str]:
        return self.mig.split()[1:]  # the first word names the card's layout


CATALOGUE = {model: Card(model, **row) for model, row in read_table(__file__, "gpus.yaml").items()}


def fold(name: str) -> str:
    """A card's name in the catalogue's form: 'NVIDIA GeForce RTX 4090' gives 'rtx-4090'."""
    words = re.split(r"[\s_-]+", name.strip().lower())
    return "-".join(word for word in words if word not in ("nvidia", "tesla", "geforce"))


def _spelling(name: str) -> str:
    return fold(name).replace("-", "")


# An inventory may describe a card itself, and a model that joins the catalogue later must not
# change that node's features or driver. Only these models have been here from the start.
_FIRST_MODELS = """
    k40 k80 m40 gtx-titan-x p4 p40 p100-pcie-16gb p100-sxm2-16gb gtx-1080 gtx-1080-ti titan-xp
    titan-v v100-pcie-16gb v100-pcie-32gb v100-sxm2-16gb v100-sxm2-32gb v100-sxm3-32gb t4 rtx-2070
    rtx-2080-ti titan-rtx quadro-rtx-6000 quadro-rtx-8000 a10 a30 a40 a100-pcie-40gb a100-pcie-80gb
    a100-sxm4-40gb a100-sxm4-80gb rtx-3080 rtx-3090 rtx-a4000 rtx-a5000 rtx-a6000 l4 l40 l40s
    rtx-4080 rtx-4090 rtx-6000-ada h100-pcie-80gb h100-sxm5-80gb h100-nvl h200-nvl h200-sxm5-141gb
    gh200-96gb b200 b300 rtx-5080 rtx-5090 rtx-pro-6000
"""
_FIRST_SPELLINGS = {
    _spelling(name): CATALOGUE[model]
    for model in _FIRST_MODELS.split()
    for name in (model, CATALOGUE[model].name)
}


def _by_spelling() -> dict[str, Card]:
    """Every way to write a model. A name such as H100, which also names a family, is left out."""
    models_of_type = Counter(card.type for card in CATALOGUE.values())
    names = {
        spelling: card
        for card in CATALOGUE.values()
        for spelling in map(_spelling, card.names)
        if models_of_type[spelling] < 2
    }
    return names | {_spelling(model): card for model, card in CATALOGUE.items()} | _FIRST_SPELLINGS


_BY_SPELLING = _by_spelling()


def by_name(name: str) -> Card | None:
    """The card that an inventory means by a model or an nvidia-smi name, however it is spaced."""
    return _BY_SPELLING.get(_spelling(name))


def was_always_known(name: str) -> bool:
    """Whether every release has understood this name."""
    return _spelling(name) in _FIRST_SPELLINGS


def by_reported_name(name: str) -> list[Card]:
    """The cards for which nvidia-smi shows this name. Models that differ in memory can share it."""
    if not name.endswith("..."):
        wanted = _spelling(name)
        return [card for card in CATALOGUE.values() if wanted in map(_spelling, card.names)]
    # The table cuts a name that is too long for its column, so the whole name is longer.
    shown = name.lower().removeprefix("nvidia ")
    return [
        card
        for card in CATALOGUE.values()
        if any(len(own) > len(shown) and own.lower().startswith(shown[:-3]) for own in card.names)
    ]


def by_pci_id(pci_id: str) -> list[Card]:
    """The cards with this PCI device id. Several models can share one."""
    return [card for card in CATALOGUE.values() if pci_id in card.pci_ids]
