"""Turns what was found into inventory entries, and those into YAML."""

import itertools
import json
import re
from dataclasses import dataclass, field
from typing import Any

from rackwright.common import hostlist
from rackwright.model.catalogue import Card
from rackwright.model.cluster import safe_share
from rackwright.model.systems import SYSTEMS
from rackwright.model.units import GIB
from rackwright.rolekit.found_gpus import FoundGpu, gpus_of
from rackwright.rolekit.observed import Observed
from rackwright.rolekit.readings import Reading


@dataclass
class Description:
    """One host's hardware. ``facts`` are inventory keys, and ``remarks`` become comments."""

    name: str
    address: str | None
    facts: dict[str, Any]
    remarks: list[str] = field(default_factory=list)


def from_gpus(name: str, gpus: list[FoundGpu], remarks: list[str]) -> Description:
    """Describes a host by its GPUs alone. Equal cards in a row share one entry."""
    remarks = list(remarks)
    entries = []
    for entry, same in itertools.groupby(_gpu_entry(gpu, remarks) for gpu in gpus):
        entries.append({"model": entry["model"], "count": len(list(same))} | entry)
    facts = {"gpus": entries} if entries else {}
    return Description(name, address=None, facts=facts, remarks=list(dict.fromkeys(remarks)))


def from_host(name: str, address: str | None, observed: Observed, query: Reading) -> Description:
    """Describes a host that was read over SSH. ``query`` is nvidia-smi's answer there."""
    hardware, gpus = observed.hardware, gpus_of(observed, query)
    remarks = [f"GPU at {gpu.bus}: CPUs {gpu.cpus}" for gpu in gpus if gpu.cpus]
    if gpus and query is None:
        remarks.append("no NVIDIA driver answers yet")
    for disk, size, rotates in hardware.disks:
        remarks.append(f"disk {disk}: {_size(size)}{', rotating' if rotates else ''}")
    for port, state, rate in hardware.infiniband:
        remarks.append(f"InfiniBand {port}: {state.rpartition(' ')[2]}, {rate}")
    description = from_gpus(name, gpus, remarks)
    if hardware.nvswitches and gpus:
        description.facts["gpus"][0]["nvswitch"] = True

    keys = ("sockets", "cores_per_socket", "threads_per_core")
    # The installed memory is the sum of the kernel's memory blocks, which can have holes. Where
    # it promises more than the kernel reports, take the kernel's figure.
    installed = hardware.installed_memory // GIB * GIB
    memory = installed if safe_share(installed) <= observed.memory <= installed else observed.memory
    facts = {"cpus": dict(zip(keys, hardware.cpu_layout, strict=True)), "memory": _size(memory)}
    systems = [name for name, system in SYSTEMS.items() if observed.runs(system)]
    if not systems:
        description.remarks.append(f"{observed.os_id} {observed.os_version} is not supported")
    description.facts = ({"os": systems[0]} if systems else {}) | facts | description.facts
    if hardware.infiniband:
        description.facts["infiniband"] = {}
    description.address = address
    return description


def as_groups(descriptions: list[Description]) -> list[dict[str, Any]]:
    """The entries of `nodes:`. Hosts with the same hardware share one."""
    alike: dict[str, list[Description]] = {}
    for item in descriptions:
        likeness = json.dumps([item.facts, item.remarks, bool(item.address)])
        alike.setdefault(likeness, []).append(item)
    groups = []
    for members in alike.values():
        group: dict[str, Any] = {"names": hostlist.compress(item.name for item in members)}
        if addresses := [item.address for item in members if item.address]:
            group["address"] = hostlist.compress(addresses)
        groups.append(group | members[0].facts | {"remarks": members[0].remarks})
    return groups


def as_yaml(groups: list[dict[str, Any]]) -> str:
    """The `nodes:` section as text. PyYAML cannot write the remarks, which are comments."""
    lines = ["nodes:"]
    for group in groups:
        for key, value in group.items():
            lead = "  - " if key == "names" else "    "
            if key == "remarks":
                lines += [f"{lead}# {re.sub(r'[^ -~]', '?', remark)}" for remark in value]
            elif key == "gpus" and len(value) > 1:
                lines += [f"{lead}gpus:", *(f"{lead}  - {_one_line(entry)}" for entry in value)]
            else:
                lines.append(f"{lead}{key}: {_one_line(value[0] if key == 'gpus' else value)}")
    return "\n".join(lines) + "\n"


def _gpu_entry(gpu: FoundGpu, remarks: list[str]) -> dict[str, Any]:
    """The entry of `gpus:` for one card. Adds to ``remarks`` what the admin has to fill in."""
    cards = gpu.candidates
    entry: dict[str, Any] = {"model": gpu.model}
    if len(cards) == 1:
        layout = [_catalogue_profile(cards[0], profile) for profile in gpu.mig]
        if layout:
            entry["mig"] = layout
        return entry
    if cards:
        remarks.append(f"set the model to one of: {', '.join(card.model for card in cards)}")
        return entry
    remarks.append(f"{gpu.model} is not in the catalogue: it needs type, architecture and memory")
    known = {
        "type": re.sub("^[^a-z]*|[^a-z0-9]", "", gpu.model)[:32],
        "architecture": gpu.architecture,
        "memory": gpu.memory and _size(gpu.memory),
    }
    return entry | {key: value for key, value in known.items() if value}


def _catalogue_profile(card: Card, found: str) -> str:
    """The catalogue's name for a MIG profile.

    Drivers round the memory differently: one driver's 3g.39gb is another's 3g.40gb.
    """

    def gigabytes(profile: str) -> int:
        size = re.search(r"(\d+)gb", profile)
        return int(size[1]) if size else 0

    slices = found.split(".")[0]
    profiles = card.mig.split()[1:]  # the first word names the card's layout
    same_slices = [name for name in profiles if name.split(".")[0] == slices]
    return min(same_slices, key=lambda name: abs(gigabytes(name) - gigabytes(found)), default=found)


def _size(mebibytes: int) -> str:
    return f"{mebibytes} MiB" if mebibytes % GIB else f"{mebibytes // GIB} GiB"


def _one_line(value: Any) -> str:
    """A value as YAML on one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_one_line(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_one_line, value))}]"
    is_plain = isinstance(value, str) and re.fullmatch(r"\w[\w. -]*", value, re.ASCII)
    return value if is_plain else json.dumps(value)
