"""GPUs in the inventory."""

import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ModelWrapValidatorHandler, model_validator

from rackwright.common.errors import BadValueError, quoted, suggest
from rackwright.model import catalogue, mig
from rackwright.model.catalogue import CATALOGUE, Card
from rackwright.model.units import Megahertz, Size, Watts
from rackwright.model.values import Flag, Label, Many, Scalar, Section, matching, whole_number

# The keys that the catalogue fills in for a model that it knows.
_FACTS = ("type", "architecture", "memory")
# Slurm denies a job only the devices that it knows, and in 22.05 only through a plugin. So a
# retired card becomes a resource of the simplest plugin, for which no job asks.
RETIRED_GRES = "nic:retired"
UNKNOWN = "unknown"


def gres_name(kind: str) -> str:
    """What a job asks for: gpu:a100, or gpu where the cards have no type."""
    return f"gpu:{kind}" if kind else "gpu"


def _parse_pci_address(text: str) -> str:
    match = re.fullmatch(
        r"(?:(?:0000)?([0-9a-f]{4}):)?([0-9a-f]{2}:[0-9a-f]{2})(\.0)?", text.lower()
    )
    if not match:
        fix = "copy it from the drain's reason or from nvidia-smi, like 0000:4e:00.0"
        raise BadValueError(f"{quoted(text)} is not a PCI address", fix)
    return f"{match[1] or '0000'}:{match[2]}.0"


def _parse_model(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9.-]{0,62}", catalogue.fold(text)):
        raise BadValueError(f"{quoted(text)} is not a GPU model", "write it like h100-pcie-80gb")
    return catalogue.fold(text)


class GpuSet(Section):
    """Identical GPUs in one node."""

    model: Annotated[str, Scalar(_parse_model, type="string", examples=list(CATALOGUE))]
    """The card's model from the catalogue, such as a100-sxm4-80gb. nvidia-smi's name for it works
    too. A card that is not in the catalogue also needs type, architecture and memory. `unknown`
    matches any NVIDIA card, and needs an architecture for a driver to be chosen.
    """
    count: Annotated[int, whole_number(1, 64)] = 1
    """How many of these cards each node has, retired ones included. The default is 1."""
    type: Annotated[
        str,
        matching(r"([A-Za-z0-9][A-Za-z0-9_.+-]{0,62})?", "a GRES type", "use a word, like a100"),
    ] = ""
    """The name by which jobs ask for these cards, as in --gres=gpu:TYPE:1. The default comes from
    the catalogue. With '', Slurm knows the cards as plain `gpu`.
    """
    architecture: Label = ""
    """The card's architecture, such as hopper, which decides the drivers that suit it. The default
    comes from the catalogue.
    """
    memory: Size = 0
    """The memory of one GPU, such as 80G. The default comes from the catalogue."""
    nvswitch: Flag | None = None
    """Whether NVSwitches connect the cards, so that the node needs Fabric Manager. The default is
    true where a node has more than four SXM cards that can use one.
    """
    mig: Many[Annotated[str, Scalar(str.lower)]] = []
    """The MIG profiles that each of these cards is divided into, such as [3g.40gb, 3g.40gb]. By
    default the cards stay whole.
    """
    shards: Annotated[int, whole_number(2, 100)] | None = None
    """How many jobs with --gres=shard:1 may share each card, from 2 to 100. Nothing isolates those
    jobs from each other. By default the cards are not shared.
    """
    power_limit: Watts | None = None
    """The most power that each card may draw, such as 300 W."""
    max_clock: Megahertz | None = None
    """The highest clock speed at which each card may run, such as 1200 MHz."""
    retired: dict[Label, Many[Annotated[str, Scalar(_parse_pci_address)]]] = {}
    """The broken cards that no job gets: their PCI addresses by node, such as {gpu03:
    ["0000:4e:00.0"]}. Leave `count` as it is.
    """
    _card: Card | None = None

    @property
    def card(self) -> Card | None:
        """The catalogue's entry for this model. It is None if the inventory describes the card."""
        return self._card

    @property
    def gres_types(self) -> list[str]:
        """The GRES types that Slurm offers for one of these cards: one for each MIG slice."""
        if self.card and self.mig:
            return [mig.gres_type(self.card, profile) for profile in self.mig]
        return [self.type]

    @property
    def gres_lines(self) -> list[str]:
        """The lines of gres.conf for one of these cards, without their File=."""
        type_setting = f"Type={self.type} " if self.type else ""
        whole = f"Name=gpu {type_setting}Flags=nvidia_gpu_env"
        return [whole, f"Name=shard Count={self.shards}"] if self.shards else [whole]

    @model_validator(mode="wrap")
    @classmethod
    def _fill_from_catalogue(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(data, dict) or not isinstance(data.get("model"), str):
            return validate(data)
        card = _card_for(data["model"], is_described=all(fact in data for fact in _FACTS))
        if card:
            data = {fact: getattr(card, fact) for fact in _FACTS} | data | {"model": card.model}
        gpus = validate(data)
        gpus._card = card
        gpus._check_layout()
        return gpus

    def _check_layout(self) -> None:
        if not self.mig:
            return
        if not self.card or not self.card.mig:
            fix = "use shards:"
            if (listed := catalogue.by_name(self.model)) and listed.mig:
                fix = "delete architecture: and memory:, so that the catalogue describes the card"
            raise BadValueError(f"no MIG profiles are known for {self.model}", fix)
        if self.shards:
            raise BadValueError("a card is divided by MIG or into shards", "keep one of the two")
        mig.place(self.card, self.mig)


def _card_for(written: str, is_described: bool) -> Card | None:
    """The catalogue's card for a `model:`. Raises BadValueError if one is needed and none fits."""
    if is_described and not catalogue.was_always_known(written):
        return None
    if card := catalogue.by_name(written):
        return card
    model = _parse_model(written)
    if model == UNKNOWN:
        return None
    family = model.replace("-", "")
    if variants := [card.model for card in CATALOGUE.values() if card.type == family]:
        raise BadValueError(
            f"{quoted(written)} names a family of cards, not one model",
            "use one of: " + ", ".join(variants),
        )
    raise BadValueError(
        f"{quoted(written)} is not in the GPU catalogue",
        f"{suggest(model, CATALOGUE)} (for another card, add {', '.join(_FACTS)})",
    )


def check_mig_node(sets: list[GpuSet]) -> None:
    """Raises BadValueError if Slurm could not offer the MIG slices of a node with these cards."""
    profiles = {profile for gpus in sets for profile in gpus.mig}
    if not profiles:
        return
    if len({gpus.model for gpus in sets}) > 1 or any(gpus.shards for gpus in sets):
        raise BadValueError(
            "a node with MIG has cards of one model, and no shards",
            "delete shards:, and move any other model to another node",
        )
    if len({profile.partition(".")[0] for profile in profiles}) < len(profiles):
        raise BadValueError(
            "Slurm could not tell this node's two sizes of 1g slice apart",
            "use one of them on each node",
        )
    if any(gpus.card and gpus.type != gpus.card.type for gpus in sets):
        raise BadValueError("with MIG, Slurm detects the GRES types", "delete type:")


def _as_sets(value: object) -> object:
    """Lets one mapping stand for a list of one."""
    return [value] if isinstance(value, dict) else value


GpuSets = Annotated[
    list[GpuSet], BeforeValidator(_as_sets, json_schema_input_type=GpuSet | list[GpuSet])
]
