"""Snapshots of freshly deployed labs, each filed under a digest of all that it was made from."""

import hashlib
import importlib.metadata
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import rackwright
from rackwright.inventory.load import Loaded
from rackwright.lab import lifecycle, machine, places, snapshots, tools
from rackwright.lab.scale import scale_down

# How many snapshots are kept. Each takes gigabytes, so only those that were used last stay.
KEPT = 8
# The keys of a scaled-down inventory that can name a file or folder on the lab's host.
_LOCAL_PATHS = ("site_roles", "file", "from", "key")


def place_of(loaded: Loaded, per_group: int | None, bare: list[str], recipe: str = "") -> Path:
    """The folder of the cached snapshot for this lab, whether or not it exists yet.

    ``recipe`` names whatever else the caller does to the lab, and becomes part of the digest.
    """
    tools.require()
    rehearsal = scale_down(loaded, per_group)
    ingredients = (
        _with_contents(rehearsal.inventory),
        rehearsal.guests,
        rehearsal.uids.text,
        (per_group, sorted(bare), recipe),
        _digest_of(Path(rackwright.__file__).parent),
        importlib.metadata.version("pyinfra"),
        tools.run("qemu-system-x86_64", "--version"),
        machine.has_kvm(),
    )
    digest = hashlib.sha256(repr(ingredients).encode()).hexdigest()
    return places.cached_snapshots() / f"{loaded.cluster.name}-{digest[:12]}"


def provide(snapshot: Path, build: Callable[[], None]) -> lifecycle.Lab:
    """Returns to the snapshot. If there is none, ``build`` brings up the lab that becomes it."""
    if snapshot.exists() and not snapshots.missing_image(snapshot):
        lab = snapshots.revert(snapshot)
    else:
        lifecycle.down()
        build()
        lab = lifecycle.running()
        snapshots.save(lab, snapshot)
    snapshot.touch()
    by_age = sorted(snapshot.parent.glob("[!.]*"), key=lambda folder: folder.stat().st_mtime)
    for stale in by_age[:-KEPT]:
        shutil.rmtree(stale)
    return lab


def _with_contents(value: Any, key: str = "") -> Any:
    """The inventory with each local path replaced by a digest of what is there.

    So an edit to such a file counts as a change, and moving the checkout does not.
    """
    if isinstance(value, dict):
        return {name: _with_contents(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_contents(item, key) for item in value]
    if key in _LOCAL_PATHS and isinstance(value, str) and Path(value).is_absolute():
        is_ours = key == "site_roles" or Path(value).is_file()
        return (Path(value).name, _digest_of(Path(value))) if is_ours else value
    return value


def _digest_of(path: Path) -> str:
    digest = hashlib.sha256()
    for file in _files_in(path):
        digest.update(bytes(file.relative_to(path)) + hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()


def _files_in(path: Path) -> Iterator[Path]:
    """Every file at or below a path. It follows links, since a checkout links its roles in."""
    if path.is_file():
        yield path
    elif path.is_dir() and path.name != "__pycache__":
        for entry in sorted(path.iterdir()):
            yield from _files_in(entry)
