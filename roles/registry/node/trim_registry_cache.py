#!/usr/bin/python3 -IS
"""Managed by rackwright. Deletes a pull-through cache's least used layers: FOLDER MAX_BYTES.

The cache keeps running. It fetches a missing layer again, and finishes sending one that is open.
"""

from __future__ import annotations

import contextlib
import shutil
import sys
from pathlib import Path


def layers(folder: Path) -> list[tuple[float, int, Path]]:
    """The time of last use, the size and the folder of each layer, least recently used first."""
    found = []
    for data in folder.glob("docker/registry/v2/blobs/*/*/*/data"):
        # The cache itself deletes a layer after a week.
        with contextlib.suppress(FileNotFoundError):
            facts = data.stat()
            found.append((max(facts.st_atime, facts.st_mtime), facts.st_size, data.parent))
    return sorted(found)


def trim(folder: Path, max_bytes: int) -> None:
    found = layers(folder)
    excess = sum(size for _, size, _ in found) - max_bytes
    for _, size, layer in found:
        if excess <= 0:
            break
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(layer)
        excess -= size


if __name__ == "__main__":
    trim(Path(sys.argv[1]), int(sys.argv[2]))
