"""Who has a job on this node, and which files are open."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path


class InUse:
    def __init__(self, root: str, jobs: str) -> None:
        self.inodes: set[int] = set()
        self._jobs, self._prefix = jobs, f"{root}/"
        self._busy: set[int] = set()
        self._jobs_version: object = None
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                self._read_process(process)

    def has_job(self, uid: int, other_uid: int = -1) -> bool:
        """Cheap enough to ask before each deletion, so a job that starts meanwhile counts."""
        # The prolog makes a folder here, owned by the job's user, before the job runs.
        status = os.stat(self._jobs)  # noqa: PTH116
        if self._jobs_version != (version := (status.st_mtime_ns, status.st_nlink)):
            self._jobs_version = version
            for folder in Path(self._jobs).iterdir():
                with contextlib.suppress(FileNotFoundError):
                    if owner := folder.lstat().st_uid:
                        self._busy.add(owner)
                    else:
                        self._jobs_version = None  # the prolog has yet to hand it over
        return uid in self._busy or other_uid in self._busy

    def _read_process(self, process: Path) -> None:
        if b"slurmstepd.scope/job_" in (process / "cgroup").read_bytes():
            self._busy |= {process.stat().st_uid} - {0}
        for link in [process / "cwd", *(process / "fd").iterdir()]:
            with contextlib.suppress(OSError):
                # The name first: a stat of a file elsewhere could hang on a dead server.
                if str(link.readlink()).startswith(self._prefix):
                    self.inodes.add(link.stat().st_ino)
        for line in os.fsdecode((process / "maps").read_bytes()).split("\n"):
            if f" {self._prefix}" in line:
                self.inodes.add(int(line.split()[4]))
