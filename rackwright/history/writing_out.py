"""Writes an earlier inventory to a folder again. It replaces only what can be got back."""

import hashlib
import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from rackwright.common.atomic import write_atomically
from rackwright.common.errors import RackwrightError
from rackwright.history import git
from rackwright.history.deploys import Contents, Deploy, KeptFile
from rackwright.history.snapshot import sha256_of
from rackwright.model.cluster import SECRETS_FILE
from rackwright.model.uids import UIDS_FILE

# These only ever grow, so an earlier inventory is deployed with the present ones.
_COMPANIONS = (SECRETS_FILE, UIDS_FILE, "known_hosts")
_ELSEWHERE = "from-elsewhere"


@dataclass
class Written:
    files: list[Path] = field(default_factory=list)
    # What the admin still has to do before a deploy.
    gaps: list[str] = field(default_factory=list)


def write_out(
    deploy: Deploy,
    contents: Contents,
    checkout: Path,
    folder: Path,
    held: Callable[[list[str]], Collection[str]],
) -> Written:
    """``held`` says which of some contents, by their SHA-256, the history could give back."""
    written, wanted = Written(), {}
    for name, kept in deploy.files.items():
        target = folder / os.path.normpath(name)
        if Path(name).is_absolute() or ".." in Path(name).parts:
            place = folder / name
            if place.is_file() and sha256_of(place) == kept.sha256:
                continue
            target = folder.joinpath(_ELSEWHERE, *(p for p in Path(name).parts if p.strip("./")))
            written.gaps.append(f"{name} lies outside the folder: copy {target} there")
        if kept.sha256 in contents:
            wanted[target] = contents[kept.sha256], 0o644
        elif (whole := _from_the_checkout(checkout, name, kept)) is not None:
            wanted[target] = whole, 0o600
        elif kept.stored in contents:
            wanted[target] = contents[kept.stored], 0o644
            written.gaps.append(f"secrets were cut out of {target}: `check` names each gap")
        else:
            written.gaps.append(f"{name} was left out, as private or large: find that version")
    for name in _COMPANIONS:
        if (checkout / name).is_file() and not (folder / name).exists():
            wanted[folder / name] = (checkout / name).read_bytes(), 0o644

    due = {path: new for path, new in wanted.items() if not _has(path, new[0])}
    replaced = {path: sha256_of(path) for path in due if path.exists()}
    safe = held(list(replaced.values())) if replaced else ()
    if lost := [path for path in replaced if not (replaced[path] in safe or _is_committed(path))]:
        raise RackwrightError(
            f"{lost[0]} is neither in the history nor in git, and would be lost",
            "commit it, or give --out a new folder",
        )
    for path, (data, mode) in due.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, data, path.stat().st_mode & 0o777 if path in replaced else mode)
        written.files.append(path)
    return written


def _from_the_checkout(checkout: Path, name: str, kept: KeptFile) -> bytes | None:
    """The version of a file that the history does not hold whole, if the folder or its git does."""
    present = checkout / name
    if present.is_file() and sha256_of(present) == kept.sha256:
        return present.read_bytes()
    committed = git.content(checkout, kept.git_id)
    return committed if hashlib.sha256(committed).hexdigest() == kept.sha256 else None


def _is_committed(path: Path) -> bool:
    ids = git.content_ids(path.parent, [path.name])
    return bool(ids) and ids[0] in git.committed_ids(path.parent)


def _has(path: Path, data: bytes) -> bool:
    return path.is_file() and path.read_bytes() == data
