"""What a walk does with each file: weigh it, or delete it."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator
from typing import IO, Callable

EXAMPLES = 20
_MOST_BUCKETS = 50_000
_quoted = json.encoder.encode_basestring_ascii


class Weigher:
    """Sums the files' bytes by time of last use, in buckets that widen to bound the memory."""

    def __init__(self, open_inodes: set[int]) -> None:
        self.open_inodes = open_inodes
        self.width = 2.0**-10
        self.sizes: dict[int, int] = {}

    def file(self, folder: int, name: str, path: str, status: os.stat_result) -> None:
        if status.st_ino in self.open_inodes:
            return
        bucket = int(max(status.st_atime, status.st_mtime, status.st_ctime) / self.width)
        size = status.st_blocks * 512 // max(1, status.st_nlink)
        self.sizes[bucket] = self.sizes.get(bucket, 0) + size
        while len(self.sizes) > _MOST_BUCKETS:
            narrow, self.sizes, self.width = self.sizes, {}, self.width * 2
            for bucket, size in narrow.items():
                self.sizes[bucket // 2] = self.sizes.get(bucket // 2, 0) + size

    def folder(self, parent: int, name: str, status: os.stat_result) -> None:
        pass

    def cutoff_to_free(self, wanted: float) -> float:
        """The earliest cutoff that frees ``wanted`` bytes, or else all that can be freed."""
        cutoff = 0.0
        for bucket in sorted(self.sizes):
            if wanted <= 0:
                break
            wanted -= self.sizes[bucket]
            cutoff = (bucket + 1) * self.width
        return cutoff


class Sweeper:
    """Deletes what is unused since ``cutoff``, and counts what is unused since ``horizon``."""

    def __init__(
        self,
        cutoff: float,
        horizon: float,
        open_inodes: set[int],
        has_job: Callable[[int], bool],
        log: IO[str],
        dry_run: bool,
    ) -> None:
        self.cutoff, self.horizon, self.open_inodes = cutoff, horizon, open_inodes
        self.has_job, self.log, self.dry_run = has_job, log, dry_run
        self.deleted = self.deleted_bytes = self.at_risk = self.at_risk_bytes = 0
        self.examples: list[str] = []
        self.errors = 0

    def file(self, folder: int, name: str, path: str, status: os.stat_result) -> None:
        # A user cannot set ctime, so a file unpacked today counts as new whatever its mtime says.
        used = max(status.st_atime, status.st_mtime, status.st_ctime)
        if used >= self.horizon:
            return
        size, verb = status.st_blocks * 512, "would_delete"
        if used >= self.cutoff or status.st_ino in self.open_inodes or self.has_job(status.st_uid):
            self.at_risk += 1
            self.at_risk_bytes += size
            if len(self.examples) < EXAMPLES:
                self.examples.append(f"{path}/{name}")
            if not self.dry_run:
                return
            verb = "at_risk"
        else:
            if not self.dry_run:
                verb = "deleted"
                try:
                    os.unlink(name, dir_fd=folder)
                except OSError as error:
                    self.errors += 1
                    self.write("error", f"{path}/{name}: {error.strerror}")
                    return
            self.deleted += 1
            self.deleted_bytes += size
        file = _quoted(f"{path}/{name}")
        self.log.write(f'{{"{verb}": {file}, "bytes": {size}, "last_used": {int(used)}}}\n')

    def folder(self, parent: int, name: str, status: os.stat_result) -> None:
        # The atime is left out, because this walk changes it.
        is_old = max(status.st_mtime, status.st_ctime) < self.cutoff
        if (
            self.dry_run
            or not is_old
            or status.st_ino in self.open_inodes
            or self.has_job(status.st_uid)
        ):
            return
        with contextlib.suppress(OSError):  # rmdir fails unless the folder is empty
            os.rmdir(name, dir_fd=parent)

    def write(self, kind: str, text: str) -> None:
        self.log.write(json.dumps({kind: text}) + "\n")

    def listed_examples(self) -> Iterator[str]:
        # A name may hold anything, such as codes that steer a terminal.
        yield from (name if name.isprintable() else ascii(name) for name in self.examples)
        if self.at_risk > len(self.examples):
            yield f"and {self.at_risk - len(self.examples)} more"
