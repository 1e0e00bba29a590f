"""Asks git about the inventory's folder. Git is optional: without it, every answer is empty."""

import subprocess
from collections.abc import Sequence
from pathlib import Path


def commit(folder: Path) -> str | None:
    return next(iter(_ask(folder, "rev-parse", "--verify", "HEAD")), None)


def content_ids(folder: Path, names: Sequence[str]) -> list[str]:
    """The name that git gives the present content of each file."""
    return _ask(folder, "hash-object", "--", *names)


def committed_ids(folder: Path) -> set[str]:
    """The names of the contents in the last commit."""
    return {line.split()[2] for line in _ask(folder, "ls-tree", "-r", "--full-tree", "HEAD")}


def past_ids(folder: Path) -> set[str]:
    """The names of all commits that led to this checkout, and of all contents in them."""
    return {line.split()[0] for line in _ask(folder, "rev-list", "--objects", "HEAD")}


def content(folder: Path, git_id: str) -> bytes:
    return _output(folder, "cat-file", "blob", "--", git_id)


def _ask(folder: Path, *words: str) -> list[str]:
    return [line.decode(errors="replace") for line in _output(folder, *words).splitlines()]


def _output(folder: Path, *words: str) -> bytes:
    try:
        done = subprocess.run(
            ["git", "-C", folder, *words],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return b""
    return done.stdout
