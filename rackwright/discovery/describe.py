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
    name: str
    address: str | None
    facts: dict[str, Any]
    remarks: list[str] = field(default_factory=list)


def from_gpus(name: str, gpus: list[FoundGpu], remarks: list[str]) -> Description:
    remarks = list(remarks)
    entries = []
    for entry, same in itertools.groupby(_gpu_entry(gpu, remarks) for gpu in gpus):
        entries.append({"model": entry["model"], "count": len(list(same))} | entry)
    return Description(name, None, {"gpus": entries} if entries else {}, [*dict.fromkeys(remarks)])


def from_host(name: str, address: str | None, observed: Observed, query: Reading) -> Description:
    hardware, gpus = observed.hardware, gpus_of(observed, query)
    remarks = [f"GPU at {gpu.bus}: CPUs {gpu.cpus}" for gpu in gpus if gpu.cpus]
    remarks += ["no NVIDIA driver answers yet"] if gpus and query is None else []
    for disk, size, rotates in hardware.disks:
        remarks.append(f"disk {disk}: {_size(size)}{', rotating' if rotates else ''}")
    for port, state, rate in hardware.infiniband:
        remarks.append(f"InfiniBand {port}: {state.rpartition(' ')[2]}, {rate}")
    description = from_gpus(name, gpus, remarks)
    if hardware.nvswitches and gpus:
        description.facts["gpus"][0]["nvswitch"] = True

    keys = ("sockets", "cores_per_socket", "threads_per_core")
    # Memory blocks overstate by the holes in them; never promise more than the kernel can show.
    installed = hardware.installed_memory // GIB * GIB
    memory = installed if safe_share(installed) <= observed.memory <= installed else observed.memory
    facts = {"cpus": dict(zip(keys, hardware.cpu_layout, strict=True)), "memory": _size(memory)}
    systems = [name for name, system in SYSTEMS.items() if observed.runs(system)]
    if not systems:
        description.remarks.append(f"{observed.os_id} {observed.os_version} is not supported")
    description.facts = ({"os": systems[0]} if systems else {}) | facts | description.facts
    description.facts |= {"infiniband": {}} if hardware.infiniband else {}
    description.address = address
    return description


def as_groups(descriptions: list[Description]) -> list[dict[str, Any]]:
    """Hosts with the same hardware share a group."""
    alike: dict[str, list[Description]] = {}
    for item in descriptions:
        alike.setdefault(json.dumps([item.facts, item.remarks, not item.address]), []).append(item)
    groups = []
    for members in alike.values():
        group: dict[str, Any] = {"names": hostlist.compress(item.name for item in members)}
        if addresses := [item.address for item in members if item.address]:
            group["address"] = hostlist.compress(addresses)
        groups.append(group | members[0].facts | {"remarks": members[0].remarks})
    return groups


def as_yaml(groups: list[dict[str, Any]]) -> str:
    lines = ["nodes:"]
    for group in groups:
        for key, value in group.items():
            lead = "  - " if key == "names" else "    "
            if key == "remarks":
                lines += [f"{lead}# {re.sub(r'[^ -~]', '?', remark)}" for remark in value]
            elif key == "gpus" and len(value) > 1:
                lines += [f"{lead}gpus:", *(f"{lead}  - {_flow(entry)}" for entry in value)]
            else:
                lines.append(f"{lead}{key}: {_flow(value[0] if key == 'gpus' else value)}")
    return "\n".join(lines) + "\n"


def _gpu_entry(gpu: FoundGpu, remarks: list[str]) -> dict[str, Any]:
    cards = gpu.candidates
    entry: dict[str, Any] = {"model": gpu.model}
    if len(cards) == 1:
        layout = [_catalogue_profile(cards[0], profile) for profile in gpu.mig]
        return entry | ({"mig": layout} if layout else {})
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
    """The card's own name for a profile: one driver's 3g.39gb is another's 3g.40gb."""

    def gigabytes(profile: str) -> int:
        return int(re.findall(r"(\d+)gb", f"{profile} 0gb")[0])

    same = [name for name in card.mig.split()[1:] if name.split(".")[0] == found.split(".")[0]]
    return min(same, key=lambda name: abs(gigabytes(name) - gigabytes(found)), default=found)


def _size(mebibytes: int) -> str:
    return f"{mebibytes} MiB" if mebibytes % GIB else f"{mebibytes // GIB} GiB"


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    is_plain = isinstance(value, str) and re.fullmatch(r"\w[\w. -]*", value, re.ASCII)
    return value if is_plain else json.dumps(value)
