"""Carries out a batch of changes in order, and stops at the first that fails."""

from __future__ import annotations

import base64
import json
import os
import shutil
import time
from pathlib import Path
from typing import Any, Callable

from rackwright.agent.system import (
    MANIFEST,
    STATE,
    TIMED_OUT,
    AgentError,
    finish,
    locked,
    make_folders,
    read_manifest,
    replacing,
    start,
)

ORIGINALS = STATE / "originals"
PREVIOUS = STATE / "previous"


def apply(request: dict[str, Any]) -> dict[str, Any]:
    """Returns how many changes were made, and why the next one failed."""
    with locked(exclusive=True, seconds=300):
        for done, steps in enumerate(request["changes"]):
            try:
                for kind, arguments in steps:
                    STEPS[kind](**arguments)
            except (AgentError, OSError, LookupError) as error:
                return {"done": done, "failure": str(error)}
    return {"done": len(request["changes"]), "failure": None}


def note(edits: dict[str, Any]) -> None:
    """Merges into the manifest, one level deep. None deletes an entry."""
    manifest = read_manifest()
    for key, value in edits.items():
        if isinstance(value, dict):
            merged = {**manifest.get(key, {}), **value}
            value = {name: entry for name, entry in merged.items() if entry is not None}
        manifest[key] = value
    with replacing(MANIFEST, json.dumps(manifest, indent=1, sort_keys=True).encode()):
        pass


def keep_original(path: str) -> None:
    """Saves a file as it was before rackwright first replaced it."""
    original = ORIGINALS / path.lstrip("/")
    if not original.exists():
        original.parent.mkdir(parents=True, exist_ok=True)
        _copy(Path(path), original)


def restore_or_remove(path: str) -> None:
    original = ORIGINALS / path.lstrip("/")
    if original.exists():
        _copy(original, Path(path))
    else:
        Path(path).unlink(missing_ok=True)


def keep_previous(paths: list[str]) -> None:
    """Copies the files for a rollback. Copies that a killed deploy made stay: those did work."""
    if PREVIOUS.exists():
        return
    unfinished = PREVIOUS.with_suffix(".new")
    shutil.rmtree(unfinished, ignore_errors=True)
    for path in filter(Path.is_file, map(Path, paths)):
        copy = unfinished / path.relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        _copy(path, copy)
    unfinished.rename(PREVIOUS)


def restore_previous() -> None:
    for copy in filter(Path.is_file, PREVIOUS.rglob("*")):
        _copy(copy, "/" / copy.relative_to(PREVIOUS))
    forget_previous()


def forget_previous() -> None:
    shutil.rmtree(PREVIOUS, ignore_errors=True)


def write(path: str, data: str, mode: int, owner: str, group: str, validate: list[str]) -> None:
    make_folders(Path(path).parent)
    with replacing(Path(path), base64.b64decode(data)) as temporary:
        _own(temporary, mode, owner, group)
        if validate:
            run([*validate, str(temporary)])


def directory(path: str, mode: int, owner: str, group: str) -> None:
    make_folders(Path(path))
    _own(Path(path), mode, owner, group)


def run(
    argv: list[str],
    stdin: str = "",
    timeout: int = 300,
    env: dict[str, str] | None = None,
    patience: int = 0,
    journal: str | None = None,
) -> None:
    """Runs a command, and tries again for ``patience`` seconds.

    If it still fails, the error quotes the log of the unit ``journal``.
    """
    deadline = time.monotonic() + patience
    while True:
        status, output, errors = finish(start(argv, env), timeout, base64.b64decode(stdin))
        if status == 0:
            return
        if time.monotonic() >= deadline:
            break
        time.sleep(1)
    lines = (output + errors).strip().splitlines()[-12:]
    lines += _log_of(journal) if journal else []
    ending = "timed out" if status == TIMED_OUT else f"exited with status {status}"
    raise AgentError("\n".join([f"{argv[0]} {ending}", *lines]))


def stay_up(unit: str, seconds: int) -> None:
    """Fails if the unit stops within that time, or has been restarted since its `reset-failed`."""
    deadline = time.monotonic() + seconds
    while True:
        query = ["systemctl", "show", "-p", "ActiveState,NRestarts", "--", unit]
        status, output, errors = finish(start(query), 60)
        if status:
            raise AgentError(f"the state of {unit} cannot be read: {errors.strip()}")
        shown = dict(line.split("=", 1) for line in output.splitlines() if "=" in line)
        is_up = shown.get("ActiveState") in ("active", "reloading", "refreshing")
        if not is_up or shown.get("NRestarts", "0") != "0":
            raise AgentError("\n".join(["it answered at first, and then died", *_log_of(unit)]))
        if time.monotonic() >= deadline:
            return
        time.sleep(1)


def _log_of(unit: str) -> list[str]:
    query = ["journalctl", "-q", "-o", "cat", "-n", "12", "-u", unit]
    return finish(start(query), 30)[1].splitlines()


def _own(path: Path, mode: int, owner: str, group: str) -> None:
    shutil.chown(path, _name_or_id(owner), _name_or_id(group))
    path.chmod(mode)


def _name_or_id(text: str) -> str | int:
    return int(text) if text.isdigit() else text


def _copy(source: Path, target: Path) -> None:
    status = source.stat()
    with replacing(target, source.read_bytes()) as temporary:
        os.chown(temporary, status.st_uid, status.st_gid)
        temporary.chmod(status.st_mode)


STEPS: dict[str, Callable[..., None]] = {
    step.__name__: step
    for step in (
        note,
        write,
        directory,
        run,
        stay_up,
        keep_original,
        restore_or_remove,
        keep_previous,
        restore_previous,
        forget_previous,
    )
}
