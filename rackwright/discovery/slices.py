"""Works out a card's MIG layout, in the catalogue's names, from its MIG devices."""

import math
import re
from collections import Counter

from rackwright.discovery.smi_output import MigDevice
from rackwright.model.catalogue import Card

# A compute instance that has only a part of its GPU instance is named like 1c.3g.40gb.
_DEVICE_NAME = re.compile(r"(?:([1-9])c\.)?([1-9])g\.([0-9]{1,4})gb(.*)")
_MERGED = "some MIG slices are split into compute instances: a deploy makes each slice one device"


class UnclearLayoutError(Exception):
    """The devices do not say for certain which profiles they have."""


def layout_of(card: Card, devices: list[MigDevice], remarks: list[str]) -> list[str]:
    """The value for `mig:`. Adds to ``remarks`` what a deploy would make differently."""
    if not card.mig:
        raise UnclearLayoutError(f"no MIG profiles are known for {card.model}")
    if devices[0].name:
        return _from_names(card, [device.name for device in devices], remarks)
    instances: dict[object, list[MigDevice]] = {}
    for number, device in enumerate(devices):
        instances.setdefault(device.gpu_instance or number, []).append(device)
    if len(instances) < len(devices):
        remarks.append(_MERGED)
    return [_from_size(card, parts) for parts in instances.values()]


def _from_names(card: Card, names: list[str], remarks: list[str]) -> list[str]:
    layout = []
    # For each profile, how many slices of compute its partial compute instances add up to.
    in_parts: Counter[str] = Counter()
    for name in names:
        if not (match := _DEVICE_NAME.fullmatch(name)):
            raise UnclearLayoutError(f"{name} is not the name of a MIG profile")
        part, slices, gigabytes, extras = match.groups()
        fitting = [p for p in _with_memory(card, int(gigabytes)) if p.startswith(f"{slices}g.")]
        if not fitting:
            raise UnclearLayoutError(f"{card.model} has no MIG profile {name}")
        if extras:
            remarks.append(f"a deploy replaces the MIG slice {name} by a plain {fitting[0]}")
        if part:
            in_parts[fitting[0]] += int(part)
        else:
            layout.append(fitting[0])
    for profile, total in in_parts.items():
        slices = int(profile[0])
        remarks.append(_MERGED)
        if total % slices:
            remarks.append(f"there may be more {profile} slices: see `nvidia-smi mig -lgi`")
        layout += [profile] * math.ceil(total / slices)
    return layout


def _from_size(card: Card, parts: list[MigDevice]) -> str:
    """The profile of one GPU instance, whose compute instances all show its whole memory."""
    memory, multiprocessors = parts[0].memory, sum(part.multiprocessors for part in parts)
    fitting = _with_memory(card, memory / 1024)
    if len(fitting) > 1:
        counts = dict(zip(card.mig_profiles, card.multiprocessors, strict=False))
        fitting = [profile for profile in fitting if counts.get(profile) == multiprocessors]
    if len(fitting) != 1:
        raise UnclearLayoutError(
            f"a MIG slice with {memory} MiB and {multiprocessors} multiprocessors fits no one "
            "profile, but `nvidia-smi -L` names it"
        )
    return fitting[0]


def _with_memory(card: Card, gigabytes: float) -> list[str]:
    """The card's profiles of about this size. One driver's 3g.39gb is another's 3g.40gb."""
    nominal = {name: int(name.split(".")[1].removesuffix("gb")) for name in card.mig_profiles}
    return [name for name, size in nominal.items() if 0.8 <= gigabytes / size <= 1.1]
