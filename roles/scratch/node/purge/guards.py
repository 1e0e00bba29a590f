"""Refuses to purge a folder that is anything but local scratch."""

from __future__ import annotations

import contextlib
import os
import pwd
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from . import RefusedError
from .walking import open_folder

LOCAL_TYPES = ("xfs", "ext4", "ext3", "btrfs", "zfs", "f2fs", "tmpfs")
SYSTEM_TREES = ("bin", "boot", "dev", "etc", "lib", "lib64", "proc", "root", "run", "sbin", "sys")
OFF_LIMITS = (*(f"/{name}" for name in SYSTEM_TREES), "/usr", "/var/lib", "/home", "/var/home")
MOUNTS = Path("/proc/self/mountinfo")
EXPORTS = Path("/var/lib/nfs/etab")
_AT_FDCWD = -100


def open_root(root: str) -> int:
    """Opens the folder that holds the users' scratch folders, if it is safe to purge."""
    path = PurePosixPath(root)
    if not path.is_absolute() or ".." in path.parts or root.startswith("//"):
        raise RefusedError(f"{root} is not a plain absolute path")
    mounts = _mounts()
    kind, origin = _origin(path, mounts)
    for other, what in _protected_folders():
        # A bind mount gives a folder a second path, so compare where each really lies.
        if _overlap(path, other) or _overlap(origin, _origin(other, mounts)[1]):
            raise RefusedError(f"{root} overlaps {other}, which {what}")
    if kind not in LOCAL_TYPES:
        raise RefusedError(f"{root} lies on {kind}, which is not a local file system")
    try:
        descriptor = open_folder(_AT_FDCWD, root, may_cross_mounts=True)
    except OSError as error:
        raise RefusedError(f"{root} is no folder, or is behind a link: {error.strerror}") from None
    if os.fstat(descriptor).st_uid != os.geteuid():
        os.close(descriptor)
        raise RefusedError(f"{root} belongs to a user")
    return descriptor


def _protected_folders() -> Iterator[tuple[PurePosixPath, str]]:
    """The folders that scratch must not overlap, each with the reason for the refusal."""
    for tree in OFF_LIMITS:
        yield PurePosixPath(tree), "is no scratch"
    for account in pwd.getpwall():
        if 1000 <= account.pw_uid < 65534 and account.pw_dir.count("/") > 1:
            yield PurePosixPath(account.pw_dir), "is a home"
    with contextlib.suppress(FileNotFoundError):
        for folder in set(re.findall(r"(?m)^/\S*", EXPORTS.read_text())):
            yield PurePosixPath(_unescaped(folder)), "is shared over NFS"


def _overlap(one: PurePosixPath, other: PurePosixPath) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)


def _mounts() -> dict[str, tuple[str, PurePosixPath]]:
    """For each mount point: the file system's type, and what is mounted, as DEVICE/FOLDER."""
    mounts = {}
    for line in os.fsdecode(MOUNTS.read_bytes()).split("\n")[:-1]:
        _, _, device, folder, point = map(_unescaped, line.split(" ")[:5])
        mounts[point] = line.partition(" - ")[2].split(" ")[0], PurePosixPath(device + folder)
    return mounts


def _origin(
    path: PurePosixPath, mounts: dict[str, tuple[str, PurePosixPath]]
) -> tuple[str, PurePosixPath]:
    """The type of a path's file system, and where the path really lies, as DEVICE/FOLDER."""
    point = next((above for above in (path, *path.parents) if str(above) in mounts), None)
    if point is None:
        return "an unknown file system", path
    kind, origin = mounts[str(point)]
    return kind, origin / path.relative_to(point)


def _unescaped(field: str) -> str:
    """Decodes the octal escapes that stand for spaces and the like in a path."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)
