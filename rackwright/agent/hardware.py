"""Reads the hardware from sysfs, which needs no driver and no tool."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

NVIDIA = "0x10de"
_GPU_CLASSES = ("0x0300", "0x0302")
_SWITCH_CLASS = "0x0680"


def read_hardware(sysfs: Path = Path("/sys")) -> dict[str, Any]:
    threads = [
        (_value(cpu / "physical_package_id"), _value(cpu / "thread_siblings_list"))
        for cpu in sysfs.glob("devices/system/cpu/cpu[0-9]*/topology")
    ]
    sockets, cores = len({socket for socket, _ in threads}) or 1, len(set(threads)) or 1
    memory = sysfs / "devices/system/memory"
    block_size = int(_value(memory / "block_size_bytes") or "0", 16)
    devices = sorted(sysfs.glob("bus/pci/devices/*"))
    nvidia = [device for device in devices if _value(device / "vendor") == NVIDIA]
    return {
        "host_name": os.uname().nodename,
        "cpu_layout": [sockets, cores // sockets, len(threads) // cores],
        "installed_memory": block_size * len(list(memory.glob("memory[0-9]*"))) >> 20,
        "gpus": [
            [device.name, _value(device / "device")[2:], _value(device / "local_cpulist")]
            for device in nvidia
            if _value(device / "class").startswith(_GPU_CLASSES)
        ],
        "nvswitches": sum(_value(d / "class").startswith(_SWITCH_CLASS) for d in nvidia),
        "disks": [
            [disk.name, int(_value(disk / "size")) >> 11, _value(disk / "queue/rotational") == "1"]
            for disk in sorted(sysfs.glob("block/*"))
            if (disk / "device").exists() and _value(disk / "hidden") != "1"
        ],
        "infiniband": [
            [f"{port.parents[1].name}/{port.name}", _value(port / "state"), _value(port / "rate")]
            for port in sorted(sysfs.glob("class/infiniband/*/ports/*"))
            if _value(port / "link_layer") == "InfiniBand"
        ],
    }


def _value(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
