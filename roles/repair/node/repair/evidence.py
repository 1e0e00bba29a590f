"""On a node: gathers what a vendor asks for. A cure would wipe most of it."""

from __future__ import annotations

import tempfile
from pathlib import Path

from .programs import run

_CARDS = "--query-gpu=pci.bus_id,serial,uuid,name,vbios_version,driver_version"
# nvidia-smi knows nothing of a card that has left the bus, but the driver may still do.
_MACHINE = """
grep -sH . /sys/class/dmi/id/sys_vendor /sys/class/dmi/id/product_name \
    /sys/class/dmi/id/product_serial /proc/driver/nvidia/gpus/*/information; uname -a
"""
_KERNEL = ("journalctl", "--quiet", "--output=short-iso", "--lines=5000", "_TRANSPORT=kernel")


def gather(has_gpus: bool, scheduler_units: list[str]) -> dict[str, bytes]:
    """The files by name. What cannot be read is named in missing.txt."""
    commands = {"machine.txt": ("sh", "-c", _MACHINE), "kernel.log": _KERNEL}
    for unit in scheduler_units:
        commands[f"{unit}.log"] = ("journalctl", "--output=short-iso", "--lines=500", "-u", unit)
    if has_gpus:
        commands["serial-numbers.csv"] = ("nvidia-smi", _CARDS, "--format=csv")
        commands["nvidia-smi.txt"] = ("nvidia-smi", "-q")
        commands["xid.log"] = ("sh", "-c", "journalctl -qk -o short-iso | sed -n '/NVRM/p'")
    files, missing = {}, []
    for name, argv in commands.items():
        has_succeeded, said = run(*argv, seconds=40)
        files[name] = f"{said}\n".encode()
        if not has_succeeded:
            missing.append(f"{name}: its command has failed, as the file shows")
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "nvidia-bug-report.log.gz")
        if has_gpus:
            # Without --safe-mode, it can hang a machine whose card has failed.
            argv = ("nvidia-bug-report.sh", "--safe-mode", "--output-file", str(report)[:-3])
            has_succeeded, said = run(*argv, seconds=300)
            if not has_succeeded:
                missing.append(f"{report.name}: {said}")
        if report.exists():
            files[report.name] = report.read_bytes()
    if missing:
        files["missing.txt"] = "".join(f"{line}\n" for line in missing).encode()
    return files
