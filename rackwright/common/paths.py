"""Paths on the admin's machine."""

import os
from pathlib import Path


def beside(inventory: Path, path: str) -> Path:
    """A relative path starts at the inventory's folder.

    Unlike Path's own method, this leaves ~NAME as it is where there is no such user, and so the
    caller reports a missing file.
    """
    return inventory.parent / os.path.expanduser(path)  # noqa: PTH111


def user_folder(variable: str, default: str) -> Path:
    """rackwright's folder below one of the user's XDG folders."""
    home = Path(os.path.expanduser("~"))  # noqa: PTH111
    return Path(os.environ.get(variable) or home / default).resolve() / "rackwright"
