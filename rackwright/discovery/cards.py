"""Turns the GPUs that were found into a value for `gpus:` that `check` accepts."""

import itertools
import re
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from rackwright.common.errors import BadValueError
from rackwright.discovery import slices
from rackwright.discovery.smi_output import MigDevice
from rackwright.model import catalogue, mig
from rackwright.model.catalogue import Card
from rackwright.model.drivers import ARCHITECTURES, Nvidia, what_the_cards_accept
from rackwright.model.gpus import UNKNOWN, GpuSet, check_mig_node
from rackwright.model.systems import SYSTEMS
from rackwright.model.units import GIB
from rackwright.rolekit.found_gpus import FoundGpu

_WITHOUT_MIG = "mig: is left out, and a deploy would then turn MIG off"


def gpu_entries(
    gpus: Sequence[tuple[FoundGpu, list[MigDevice]]], remarks: list[str]
) -> list[dict[str, Any]]:
    """The entries of `gpus:`. Adds to ``remarks`` what the admin has to decide or fill in."""
    one_each = [_entry(gpu, devices, remarks) for gpu, devices in gpus]
    entries = [
        {"model": entry["model"], "count": len(list(same))} | entry
        for entry, same in itertools.groupby(one_each)
    ]
    sets = [GpuSet.model_validate(entry) for entry in entries]
    if any(gpus.type for gpus in sets):
        # Slurm refuses a node where only some GPUs have a type.
        for entry, checked in zip(entries, sets, strict=True):
            if not checked.type:
                entry["type"] = UNKNOWN
    remarks += _limits_on_the_driver(sets)
    try:
        check_mig_node(sets)
    except BadValueError as error:
        remarks.append(f"{error.cause}; {_WITHOUT_MIG}")
        for entry in entries:
            entry.pop("mig", None)
    return entries


def written_size(mebibytes: int) -> str:
    return f"{mebibytes} MiB" if mebibytes % GIB else f"{mebibytes // GIB} GiB"


def _limits_on_the_driver(sets: list[GpuSet]) -> list[str]:
    """Remarks on cards that `check` refuses together, or on most systems."""
    try:
        _, last, _ = what_the_cards_accept(sets, Nvidia())
    except BadValueError as error:
        return [f"{error.cause}: {error.fix}"]
    if all(gpus.architecture != "kepler" for gpus in sets):
        return []
    with_driver = [
        name
        for name, system in SYSTEMS.items()
        if any(branch <= last for offer in system.drivers for branch in offer.branches)
    ]
    return [f"these cards need driver {last} or earlier, as on {' or '.join(with_driver)}"]


def _entry(gpu: FoundGpu, devices: list[MigDevice], remarks: list[str]) -> dict[str, Any]:
    cards = gpu.candidates
    if len(cards) != 1:
        if devices:
            remarks.append(f"the MIG slices cannot be named without the model; {_WITHOUT_MIG}")
        return _one_of(cards, gpu, remarks) if cards else _outside_catalogue(gpu, remarks)
    card = cards[0]
    entry: dict[str, Any] = {"model": card.model}
    if gpu.memory and not gpu.has_memory_of(card):
        remarks.append(f"{card.model} usually has {card.memory}B of memory")
        entry["memory"] = written_size(gpu.memory)
    if devices:
        try:
            layout = slices.layout_of(card, devices, remarks)
            mig.place(card, layout)
            entry["mig"] = layout
        except slices.UnclearLayoutError as error:
            remarks.append(f"{error}; {_WITHOUT_MIG}")
        except BadValueError as error:
            remarks.append(f"{error.cause}; {_WITHOUT_MIG}")
    return entry


def _one_of(cards: list[Card], gpu: FoundGpu, remarks: list[str]) -> dict[str, Any]:
    """The entry for a GPU that could be any of these cards. It states what they all share."""
    remarks.append(f"set the model to one of: {', '.join(card.model for card in cards)}")
    entry = {"model": UNKNOWN}
    for fact in ("type", "architecture"):
        if len(values := {getattr(card, fact) for card in cards}) == 1:
            entry[fact] = values.pop()
    return entry | ({"memory": written_size(gpu.memory)} if gpu.memory else {})


def _outside_catalogue(gpu: FoundGpu, remarks: list[str]) -> dict[str, Any]:
    """The entry for a GPU that fits no card of the catalogue."""
    facts = {}
    if gpu.architecture in ARCHITECTURES:
        facts["architecture"] = gpu.architecture
    if gpu.memory:
        facts["memory"] = written_size(gpu.memory)
    if not gpu.name and not gpu.pci_id:
        remarks.append("this output names no model, but `nvidia-smi -q` does")
        return {"model": UNKNOWN} | facts
    model = catalogue.fold(gpu.name)
    described = {"model": model, "type": re.sub("^[^a-z]*|[^a-z0-9]", "", model)[:32]} | facts
    if not gpu.name.endswith("...") and _is_own_model(described):
        remarks.append(f"{gpu.description} is not in the catalogue, so its facts are given here")
        return described
    remarks.append(
        f"{gpu.description} is not in the catalogue: give its model, type, architecture and memory"
    )
    return {"model": UNKNOWN} | facts


def _is_own_model(entry: dict[str, Any]) -> bool:
    """Whether an inventory would take the entry, and not for one of the catalogue's cards."""
    try:
        return GpuSet.model_validate(entry).card is None
    except ValidationError:
        return False
