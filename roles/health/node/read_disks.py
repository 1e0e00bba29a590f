#!/usr/bin/python3 -IS
"""Managed by rackwright. Asks each disk for its SMART verdict, and lists the sick ones in a file.

A disk without SMART, such as a virtual one or a RAID controller's volume, is no fault.
"""

from __future__ import annotations

import fcntl
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

SMARTCTL_SECONDS = 20.0
# Failing readings are a fault in themselves once there are this many in a row, over this long.
_FAILURES, _SILENCE_SECONDS = 3, 600
# The bits of NVMe's critical warning. 0x02 is left out: it passes when the disk cools down.
_NVME_WARNINGS = {
    0x01: "its spare blocks are running out",
    0x04: "it is worn out or unreliable",
    0x08: "it has become read-only",
    0x10: "its power-loss protection has failed",
    0x20: "its persistent memory has become read-only",
}
# SCSI's sense code for warnings, such as of heat. A predicted failure has another.
_SCSI_WARNING = 0x0B
# The exit status that we ask of smartctl for a disk that it leaves asleep.
_ASLEEP = 3


def smartctl(*arguments: str) -> dict[str, Any] | None:
    """What smartctl says, or None if it hangs or says nothing. Its status is no verdict."""
    try:
        process = subprocess.Popen(
            ["smartctl", "--json", *arguments], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        return dict(json.loads(process.communicate(timeout=SMARTCTL_SECONDS)[0]))
    except subprocess.TimeoutExpired:
        # One that hangs in the kernel cannot be waited for.
        process.kill()
        return None
    except (OSError, ValueError):
        return None


def trouble(status: dict[str, Any]) -> str:
    """What a disk's smart_status says is wrong, or an empty string."""
    if "nvme" in status:
        return ", ".join(
            text for bit, text in _NVME_WARNINGS.items() if status["nvme"]["value"] & bit
        )
    if status["passed"] or status.get("scsi", {}).get("asc") == _SCSI_WARNING:
        return ""
    return "SMART predicts its failure"


def judge(name: str, answer: dict[str, Any] | None, record: dict[str, Any]) -> dict[str, Any]:
    """A disk's record after one more answer. A failed reading never clears a fault."""
    said = answer or {}
    serial = said.get("serial_number") or record.get("serial", "")
    # Another device can inherit the name. It has a new device file, even if it tells no serial.
    inode = _inode(name)
    if record.get("serial", serial) != serial or record.get("inode", inode) != inode:
        record, serial = {}, said.get("serial_number", "")
    disk = f"disk {name} ({serial})" if serial else f"disk {name}"
    known = {"serial": serial, "inode": inode}
    if "passed" in said.get("smart_status", {}):
        cause = trouble(said["smart_status"])
        return {**known, "has_smart": True, "fault": f"{disk} is failing: {cause}" if cause else ""}
    if answer is not None and not record.get("has_smart"):
        return {}
    if answer and answer["smartctl"]["exit_status"] == _ASLEEP:
        return {**known, "has_smart": True, "fault": record.get("fault", "")}
    return _failed({**record, **known}, f"{disk} does not answer smartctl")


def read_all(records: dict[str, Any]) -> dict[str, Any]:
    """The new record of each disk. One that was taken out is dropped."""
    scan = smartctl("--scan")
    if scan is None:
        has_smart = any(record.get("has_smart") for record in records.values())
        record = {**records.get("scan", {}), "has_smart": has_smart}
        return {**records, "scan": _failed(record, "smartctl cannot list disks")}
    disks: dict[str, tuple[str, ...]] = {}
    for device in scan.get("devices", []):
        # Only a disk behind a RAID controller needs its type. The scan calls SATA disks scsi.
        if "," in device["type"]:
            disks[f"{device['name']} {device['type']}"] = ("-d", device["type"], device["name"])
        else:
            disks[device["name"]] = (device["name"],)
    question = ("--info", "--health", f"--nocheck=standby,{_ASLEEP}")
    # All are asked at once, so that several that hang cost the time of one.
    with ThreadPoolExecutor(len(disks) or 1) as pool:
        answers = pool.map(lambda disk: smartctl(*question, *disk), disks.values())
    return {name: judge(name, said, records.get(name, {})) for name, said in zip(disks, answers)}


def _failed(record: dict[str, Any], text: str) -> dict[str, Any]:
    """Silence is a fault only where SMART has worked. Elsewhere it is merely noted."""
    now = time.monotonic()
    failures, since = record.get("failures", 0) + 1, record.get("since", now)
    has_lasted = failures >= _FAILURES and now - since >= _SILENCE_SECONDS
    fault = record.get("fault") or (text if has_lasted and record.get("has_smart") else "")
    return {**record, "failures": failures, "since": since, "fault": fault, "silence": text}


def _inode(name: str) -> int | None:
    """That of the device file. A disk behind a RAID controller has none."""
    try:
        return Path(name).stat().st_ino
    except OSError:
        return None


def _replace(path: Path, text: str) -> None:
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").replace(path)


def main(state: Path, ignored: list[str]) -> None:
    state.mkdir(exist_ok=True)
    with os.fdopen(os.open(state / "disks.lock", os.O_RDWR | os.O_CREAT, 0o600)) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            # Another run is asking. Its verdict is fresh, and asking again would double the wait.
            fcntl.flock(lock, fcntl.LOCK_EX)
            return
        file = state / "disks.json"
        records = read_all(json.loads(file.read_text()) if file.exists() else {})
        _replace(file, json.dumps(records))
        watched = [record for record in records.values() if record.get("serial") not in ignored]
        for name, key in (("silent-disks", "silence"), ("sick-disks", "fault")):
            lines = [f"{record[key][:160]}\n" for record in watched if record.get(key)]
            _replace(state / name, "".join(lines))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
