"""Files, blocks in files, and folders."""

import functools
import hashlib
import stat
from collections.abc import Iterator
from typing import Any

from rackwright.agent.header import apart_from_header, digest_apart_from_header
from rackwright.agent.reading import ALWAYS_SEND_TEXT, NEVER_SEND_TEXT
from rackwright.blueprints.blocks import with_block, without_block
from rackwright.blueprints.blueprint import Blueprint
from rackwright.engine import text
from rackwright.engine.changes import Change, Comparison, Kind, Step, encoded, resolve, run
from rackwright.rolekit.observed import Blocker, PathState
from rackwright.rolekit.resources import Block, Directory, File, Phase, Service, unit_name

# Among the pending restarts, this name stands for `systemctl daemon-reload`.
DAEMON_RELOAD = "systemd"
# The file that has just gone may have been the unit itself, or one of its drop-ins.
_RESTART_IF_RUNNING = """
systemctl daemon-reload || exit
state=$(systemctl show -p LoadState --value -- "$0") || exit
[ "$state" != loaded ] || systemctl try-restart -- "$0"
"""


def wanted_hashes(blueprint: Blueprint) -> dict[str, str | None]:
    """What the agent needs in order to send back only the text that differs."""
    hashes: dict[str, str | None] = {item.path: None for _, item in blueprint.of_type(Directory)}
    for _, block in blueprint.of_type(Block):
        hashes[block.path] = ALWAYS_SEND_TEXT
    for _, file in blueprint.of_type(File):
        if isinstance(file.content, str):
            hashes[file.path] = _hash_apart_from_header(file.content)
        else:
            hashes[file.path] = NEVER_SEND_TEXT
    return hashes


def notifications(file: File) -> dict[str, str]:
    """What a change to the file calls for: "restart" or "reload", by unit."""
    actions = {unit_name(name): "reload" for name in file.reloads}
    actions |= {unit_name(name): "restart" for name in file.restarts}
    if file.path.startswith("/etc/systemd/system/"):
        actions[DAEMON_RELOAD] = "reload"
    return actions


def changes(comparison: Comparison) -> Iterator[Change]:
    found = comparison.observed.paths
    for role, folder in sorted(comparison.wanted(Directory), key=lambda pair: pair[1].path):
        yield from _directory(role, folder, found.get(folder.path))
    for role, file in comparison.wanted(File):
        yield from _file(comparison, role, file, found.get(file.path))
    for role, block in comparison.wanted(Block):
        state = found.get(block.path)
        new = with_block(_text_of(state), block)
        yield from _edit(role, block.path, state, new, block.phase)
    for path, entry in comparison.dropped("block"):
        if (state := found.get(path)) and state.text is not None:
            yield from _edit(entry["role"], path, state, without_block(state.text))
    for path, entry in comparison.dropped("file"):
        if path in found and found[path].kind == "file":
            units = _units_left_behind(comparison, entry)
            steps: list[Step] = [("restore_or_remove", {"path": path})]
            steps += [run("sh", "-c", _RESTART_IF_RUNNING, unit, journal=unit) for unit in units]
            yield Change(
                # A dead mirror or proxy has to go before anything is installed.
                Phase.SOURCES if entry.get("early") else Phase.FILES,
                entry["role"],
                f"remove {path}" + "".join(f", and restart {unit} if it runs" for unit in units),
                f"{path} is no longer in the inventory",
                steps,
                notifies=entry["notifies"],
                needs_drain=entry["needs_drain"],
                path=path,
                kind=Kind.REMOVES_FILE,
                subjects=(path,),
            )


def _units_left_behind(comparison: Comparison, entry: dict[str, Any]) -> list[str]:
    """The units that a file of the inventory's restarted, and that nothing declares without it."""
    if not entry.get("listed"):
        return []
    declared = {service.unit for _, service in comparison.blueprint.of_type(Service)}
    return sorted(entry["notifies"].keys() - declared - {DAEMON_RELOAD})


def originals(comparison: Comparison, phase: Phase) -> list[Step]:
    """Steps that save each file which is about to be replaced for the first time."""
    managed, found = comparison.managed, comparison.observed.paths
    return [
        ("keep_original", {"path": file.path})
        for _, file in comparison.wanted(File)
        if (file.phase is Phase.SOURCES) == (phase is Phase.SOURCES)
        and f"path:{file.path}" not in managed
        and (state := found.get(file.path))
        and state.kind == "file"
        and state.sha256 != _wanted_hash(comparison, file)
    ]


def blockers(comparison: Comparison) -> Iterator[Blocker]:
    paths = [(item.path, "directory") for _, item in comparison.wanted(Directory)]
    paths += [(item.path, "file") for _, item in comparison.wanted(File)]
    paths += [(item.path, "file") for _, item in comparison.wanted(Block)]
    for path, kind in paths:
        state = comparison.observed.paths.get(path)
        if state and state.kind == "remote":
            yield Blocker(f"{path} lies on network storage", "unmount it, or use a local path")
        elif state and state.kind != kind:
            yield Blocker(f"{path} exists but is not a {kind}", "move it out of the way")


@functools.lru_cache(maxsize=4096)
def _text_hash(content: str) -> str:
    return hashlib.sha256(content.encode()).hexdigest()


@functools.lru_cache(maxsize=4096)
def _hash_apart_from_header(content: str) -> str:
    return digest_apart_from_header(content.encode())


def _wanted_hash(comparison: Comparison, file: File) -> str | None:
    if isinstance(file.content, str):
        return _text_hash(file.content)
    data = resolve(file.content, comparison.vault)
    return None if data is None else hashlib.sha256(data).hexdigest()


def _text_of(state: PathState | None) -> str:
    return state.text if state and state.text else ""


def _access(item: File | Directory | PathState) -> str:
    return f"{item.mode:04o} {item.owner}:{item.group}"


def _write(file: File, data: bytes) -> Step:
    access = {"mode": file.mode, "owner": file.owner, "group": file.group}
    return "write", {"path": file.path, "data": encoded(data), "validate": file.validate, **access}


def _directory(role: str, folder: Directory, state: PathState | None) -> Iterator[Change]:
    if state and (folder.create_only or _access(state) == _access(folder)):
        return
    path = folder.path
    step = {"path": path, "mode": folder.mode, "owner": folder.owner, "group": folder.group}
    yield Change(
        Phase.FILES,
        role,
        f"set {path} to {_access(folder)}" if state else f"make folder {path}",
        f"{path} is {_access(state)}, not {_access(folder)}" if state else f"{path} is missing",
        [("directory", step)],
    )


def _file(
    comparison: Comparison, role: str, file: File, state: PathState | None
) -> Iterator[Change]:
    is_same = state is not None and state.sha256 == _wanted_hash(comparison, file)
    if state and is_same and _access(state) == _access(file):
        return
    data = resolve(file.content, comparison.vault) or b""
    steps = [_write(file, data)]
    if state and is_same:
        reason = f"{file.path} is {_access(state)}, not {_access(file)}"
        yield Change(file.phase, role, f"set {file.path} to {_access(file)}", reason, steps)
        return
    if state and state.sha256_apart_from_header == digest_apart_from_header(data):
        yield _new_header(role, file, state, steps)
        return
    old = state.text if state else ""
    notifies = notifications(file)
    if isinstance(file.content, str) and old is not None:
        diff = text.unified_diff(old, file.content)
        matters = text.differs_beyond_comments(old, file.content)
        versions = apart_from_header(old), apart_from_header(file.content)
        if file.reload_suffices and (units := file.reload_suffices(*versions)) is not None:
            notifies = {unit_name(name): "reload" for name in units}
        if file.is_harmless and file.is_harmless(*versions):
            notifies, matters = {}, False
    else:
        diff, matters = "(not shown: the file is private, or not text)", True
    yield Change(
        file.phase,
        role,
        f"{'update' if state else 'write'} {file.path}",
        f"{file.path} {'differs from the inventory' if state else 'is missing'}",
        steps,
        diff,
        notifies,
        needs_drain=file.needs_drain and matters,
        path=file.path,
        kind=Kind.EDITS_FILE if state else Kind.ADDS_FILE,
        subjects=(file.path,),
    )


def _new_header(role: str, file: File, state: PathState, steps: list[Step]) -> Change:
    """Rewrites only the header line. Nothing restarts, but systemd would warn unless reloaded."""
    summary = f"update the header line of {file.path}"
    if _access(state) != _access(file):
        summary += f", and set it to {_access(file)}"
    reason = f"{file.path} has another header line"
    notifies = {DAEMON_RELOAD: "reload"} if DAEMON_RELOAD in notifications(file) else {}
    return Change(file.phase, role, summary, reason, steps, notifies=notifies)


def _edit(
    role: str, path: str, state: PathState | None, new: str, phase: Phase = Phase.FILES
) -> Iterator[Change]:
    old = _text_of(state)
    if new != old:
        file = File(path, new, state.mode, state.owner, state.group) if state else File(path, new)
        yield Change(
            phase,
            role,
            f"update {path}",
            f"{path} differs from the inventory",
            [_write(file, new.encode(errors="surrogateescape"))],
            text.unified_diff(old, new) if file.mode & stat.S_IROTH else "",
            kind=Kind.EDITS_FILE,
            subjects=(path,),
        )
