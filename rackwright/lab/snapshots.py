"""Saves the running lab whole, with its guests' memory, and returns to it later.

A snapshot is a folder. `lab/` is a copy of the lab's own folder, with the disks, the secrets and
Ceph's data; `memory/` has a file for each guest.
"""

import contextlib
import json
import shutil
import subprocess
import time
from pathlib import Path

from rackwright.common.errors import RackwrightError
from rackwright.lab import ceph, lifecycle, monitor, places, processes, tools
from rackwright.lab.lifecycle import Lab

# In the lab's folder: a link to the snapshot that was last saved or returned to.
_LATEST = "latest-snapshot"
_POWERED = "powered.json"
_LOAD_SECONDS = 300
# chrony would take minutes to trust its server again after the jump, so it starts afresh.
_SET_CLOCK = (
    'echo ready && read now && date -s "@$now" >/dev/null && '
    "if pgrep -x chronyd >/dev/null; then chronyc -m 'reset sources' 'burst 4/4' >/dev/null; fi"
)


def named(name: str) -> Path:
    """The folder of the snapshot with this name."""
    return places.named_snapshots() / name


def names() -> list[str]:
    return sorted(path.parent.name for path in places.named_snapshots().glob(f"[!.]*/{_POWERED}"))


def latest() -> Path | None:
    """The snapshot that the running lab was last saved to or returned to."""
    link = places.lab_folder() / _LATEST
    return link.readlink() if link.is_symlink() else None


def save(lab: Lab, snapshot: Path) -> None:
    """Saves the lab. An older snapshot there is replaced only once the new one is whole."""
    if stopped := [name for name in lab.ports if lab.has_ended(name)]:
        raise RackwrightError(f"{stopped[0]} has shut down", "boot the lab anew, or revert it")
    unfinished = snapshot.with_name(f".{snapshot.name}.unfinished")
    shutil.rmtree(unfinished, ignore_errors=True)
    snapshot.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    (unfinished / "memory").mkdir(parents=True)
    powered = [name for name in lab.ports if monitor.state(lab.home_of(name)) == "running"]
    try:
        for name in powered:
            monitor.ask(lab.home_of(name), "stop")
        _tell_ceph(lab, "stop")
        for name in lab.ports:
            monitor.save_memory(lab.home_of(name), unfinished / "memory" / name)
        _copy(lab.folder, unfinished / "lab")
        (unfinished / _POWERED).write_text(json.dumps(powered), encoding="utf-8")
        shutil.rmtree(snapshot, ignore_errors=True)
        unfinished.rename(snapshot)
        _note_as_latest(lab, snapshot)
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)
        _resume(lab, powered)


def revert(snapshot: Path) -> Lab:
    """Starts the lab from a snapshot, in place of the running lab if there is one."""
    tools.require()
    if not (snapshot / _POWERED).exists():
        fix = f"use {', '.join(names())}" if names() else "save one with `rackwright lab snapshot`"
        raise RackwrightError(f"there is no snapshot {snapshot.name}", fix)
    if image := missing_image(snapshot):
        raise RackwrightError(
            f"the snapshot {snapshot.name} needs the image {image}, which is gone",
            "boot and deploy the lab anew, and save it again",
        )
    lifecycle.down()
    try:
        lab = _load(snapshot)
        _resume(lab, json.loads((snapshot / _POWERED).read_text(encoding="utf-8")))
    except BaseException:
        lifecycle.down()
        raise
    _note_as_latest(lab, snapshot)
    return lab


def missing_image(snapshot: Path) -> Path | None:
    """The image that a snapshot's disks are based on, if it is gone from the cache."""
    command = _qemu_commands(snapshot)[0]
    kernel = Path(command[command.index("-kernel") + 1])
    return None if kernel.exists() else kernel.parent


def _qemu_commands(snapshot: Path) -> list[list[str]]:
    """The saved guests' QEMU commands. Their memory fits only the very same machines."""
    launches = json.loads((snapshot / "lab/supervisor.json").read_text(encoding="utf-8"))
    return [launch["command"] for launch in launches]


def _load(snapshot: Path) -> Lab:
    """Starts the guests, and leaves them paused."""
    places.lab_folder().parent.mkdir(parents=True, exist_ok=True)
    _copy(snapshot / "lab", places.lab_folder())
    saved = lifecycle.current()
    assert saved is not None
    for name in saved.ports:
        (saved.home_of(name) / places.MEMORY).symlink_to(snapshot / "memory" / name)
    lab = lifecycle.start(saved, _qemu_commands(snapshot))
    _move_host_keys(saved, lab)
    deadline = time.monotonic() + _LOAD_SECONDS
    for name in lab.ports:
        while not _has_loaded(lab.home_of(name)):
            if lab.has_ended(name) or time.monotonic() > deadline:
                raise RackwrightError(
                    f"the guest {name} could not be brought back:\n{lab.last_words(name)}",
                    f"another release of QEMU may have saved it; delete {snapshot}",
                )
            time.sleep(0.1)
        (lab.home_of(name) / places.MEMORY).unlink()
    return lab


def _has_loaded(guest: Path) -> bool:
    with contextlib.suppress(OSError):
        return monitor.state(guest) != "inmigrate"
    return False


def _move_host_keys(saved: Lab, lab: Lab) -> None:
    """Updates known_hosts, which files the keys under ports that change at each start."""
    moves = {f"[127.0.0.1]:{saved.ports[n]}": f"[127.0.0.1]:{lab.ports[n]}" for n in lab.ports}
    file = lab.folder / "known_hosts"
    if file.exists():
        rows = (line.partition(" ") for line in file.read_text(encoding="utf-8").splitlines())
        lines = [f"{moves.get(host, host)} {key}\n" for host, _, key in rows]
        file.write_text("".join(lines), encoding="utf-8")


def _resume(lab: Lab, powered: list[str]) -> None:
    _tell_ceph(lab, "start")
    for name in powered:
        monitor.ask(lab.home_of(name), "cont")
    _set_clocks(lab, powered)


def _set_clocks(lab: Lab, guests: list[str]) -> None:
    """Sets the guests' clocks, which stood still while they were paused.

    All are set at the same moment, or munge on one guest would refuse the others.
    """
    with contextlib.ExitStack() as stack:
        pipe = subprocess.PIPE
        shells = [
            stack.enter_context(subprocess.Popen(argv, stdin=pipe, stdout=pipe, text=True))
            for argv in (["timeout", "120", *lab.ssh_command(n, _SET_CLOCK)] for n in guests)
        ]
        for shell in shells:
            assert shell.stdout is not None
            shell.stdout.readline()
        for shell in shells:
            assert shell.stdin is not None
            with contextlib.suppress(BrokenPipeError):
                print(time.time(), file=shell.stdin, flush=True)
    if failed := [name for name, shell in zip(guests, shells, strict=True) if shell.returncode]:
        raise RackwrightError(
            f"the clock of {failed[0]} could not be set, because `lab ssh` does not get in",
            "save a lab only while every guest is either up or switched off",
        )


def _tell_ceph(lab: Lab, verb: str) -> None:
    if (lab.folder / "ceph").exists() and processes.find(lab.folder):
        ceph.run(verb)


def _note_as_latest(lab: Lab, snapshot: Path) -> None:
    (lab.folder / _LATEST).unlink(missing_ok=True)
    (lab.folder / _LATEST).symlink_to(snapshot)


def _copy(source: Path, target: Path) -> None:
    tools.run("cp", "--archive", "--reflink=auto", "--no-target-directory", source, target)
    tools.run("find", target, "-type", "s", "-delete")
