"""Writes an earlier inventory to a folder again. It replaces only files that the history holds."""

import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from rackwright.common.atomic import write_atomically
from rackwright.common.errors import RackwrightError
from rackwright.history.deploys import Contents, Deploy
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
        present = checkout / name
        is_unchanged = present.is_file() and sha256_of(present) == kept.sha256
        target = folder / os.path.normpath(name)
        if Path(name).is_absolute() or ".." in Path(name).parts:
            place = folder / name
            if place.is_file() and sha256_of(place) == kept.sha256:
                continue
            target = folder.joinpath(_ELSEWHERE, *(p for p in Path(name).parts if p.strip("./")))
            written.gaps.append(f"{name} lies outside the folder: copy {target} there")
        if is_unchanged:
            wanted[target] = present.read_bytes(), present.stat().st_mode & 0o777
        elif kept.stored in contents:
            wanted[target] = contents[kept.stored], 0o644
            if kept.stored != kept.sha256:
                written.gaps.append(f"secrets were cut out of {target}: `check` names each gap")
        else:
            written.gaps.append(f"{name} was left out, as private or large: take it from git")
    for name in _COMPANIONS:
        if (checkout / name).is_file() and not (folder / name).exists():
            wanted[folder / name] = (checkout / name).read_bytes(), 0o644

    due = {path: new for path, new in wanted.items() if not _has(path, new[0])}
    replaced = {path: sha256_of(path) for path in due if path.exists()}
    safe = held(list(replaced.values())) if replaced else ()
    if lost := [path for path, digest in replaced.items() if digest not in safe]:
        raise RackwrightError(
            f"{lost[0]} holds something that is not in the history, and would be lost",
            "move it away, or give --out a new folder",
        )
    for path, (data, mode) in due.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, data, path.stat().st_mode & 0o777 if path in replaced else mode)
        written.files.append(path)
    return written


def _has(path: Path, data: bytes) -> bool:
    return path.is_file() and path.read_bytes() == data
