"""Walks a tree that its owner may be changing.

No path is ever resolved. Each step opens one name in a folder that is already open, and the kernel
refuses that step if the name is a link or a mount point. One folder is open at a time, so depth
costs no descriptors.
"""

from __future__ import annotations

import ctypes
import os
import struct
from collections.abc import Iterator
from typing import Callable, NamedTuple, Protocol

# Longer paths are cut short in reports, or a deep tree would take quadratic time.
LONGEST_PATH = 4096
_OPENAT2 = ctypes.c_long(437)
_NO_MOUNTS, _NO_LINKS = 0x01, 0x04
_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_CLOEXEC
_syscall = ctypes.CDLL(None, use_errno=True).syscall


class Visitor(Protocol):
    def file(self, folder: int, name: str, path: str, status: os.stat_result) -> None:
        """Called for all but folders. ``path`` is the folder's, and serves only for reports."""

    def folder(self, parent: int, name: str, status: os.stat_result) -> None:
        """Called after the folder's contents. ``status`` was read before they were visited."""


class _Level(NamedTuple):
    """A folder on the way down, with the subfolders that are still to be visited."""

    name: str
    path: str
    status: os.stat_result
    subfolders: list[str]


def open_folder(parent: int, name: str, may_cross_mounts: bool = False) -> int:
    """Opens a folder with openat2(2), which can refuse links and mount points."""
    how = struct.pack("3Q", _FLAGS, 0, _NO_LINKS | (0 if may_cross_mounts else _NO_MOUNTS))
    size = ctypes.c_size_t(len(how))
    descriptor: int = _syscall(_OPENAT2, ctypes.c_long(parent), os.fsencode(name), how, size)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), name)
    return descriptor


def walk(
    top: int, path: str, visitor: Visitor, is_exempt: Callable[[str, str], object] | None
) -> Iterator[str]:
    """Calls the visitor for everything below ``top``. Yields a sentence for each folder skipped."""
    here = os.dup(top)
    try:
        levels = [_read(here, "", path, visitor, is_exempt)]
        while True:
            level = levels[-1]
            if level.subfolders:
                name = level.subfolders.pop()
                path = level.path if len(level.path) > LONGEST_PATH else f"{level.path}/{name}"
                try:
                    here = _step(here, name)
                except OSError as error:
                    yield f"{path} is left out: {error.strerror}"
                    continue
                levels.append(_read(here, name, path, visitor, is_exempt))
                continue
            levels.pop()
            if not levels:
                return
            here = _step(here, "..")
            if not os.path.samestat(os.fstat(here), levels[-1].status):
                yield f"{level.path} was moved, so the rest of {levels[0].path} is left out"
                return
            visitor.folder(here, level.name, level.status)
    except OSError as error:
        yield f"the walk ends at {path}: {error.strerror}"
    finally:
        os.close(here)


def _step(here: int, name: str) -> int:
    """Opens the folder ``name``, and closes the present one."""
    there = open_folder(here, name)
    os.close(here)
    return there


def _read(
    here: int,
    name: str,
    path: str,
    visitor: Visitor,
    is_exempt: Callable[[str, str], object] | None,
) -> _Level:
    """Visits the files of one folder, and lists its subfolders."""
    level = _Level(name, path, os.fstat(here), [])
    device, visit = level.status.st_dev, visitor.file
    with os.scandir(here) as entries:
        for entry in entries:
            if is_exempt and is_exempt(path, entry.name):
                continue
            try:
                # The type comes from the directory entry: a stat could hang on a dead mount.
                if entry.is_dir(follow_symlinks=False):
                    level.subfolders.append(entry.name)
                    continue
                status = entry.stat(follow_symlinks=False)
            except FileNotFoundError:
                continue
            if status.st_dev == device:
                visit(here, entry.name, path, status)
    return level
