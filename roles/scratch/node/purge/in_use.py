"""Who has a job on this node, and which files are open."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path


class InUse:
    def __init__(self, root: str, jobs: str) -> None:
        self.inodes: set[int] = set()
        self._jobs, self._prefix = jobs, f"{root}/"
        self._uids_with_jobs: set[int] = set()
        self._jobs_version: object = None
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                self._read_process(process)

    def has_job(self, uid: int, other_uid: int = -1) -> bool:
        """Whether either user has had a job on this node since the purge began.

        This is cheap enough to ask before each deletion, so a job that starts meanwhile counts.
        """
        # The prolog makes a folder here, owned by the job's user, before the job runs.
        status = os.stat(self._jobs)  # noqa: PTH116
        version = (status.st_mtime_ns, status.st_nlink)
        if self._jobs_version != version:
            self._jobs_version = version
            for folder in Path(self._jobs).iterdir():
                with contextlib.suppress(FileNotFoundError):
                    if owner := folder.lstat().st_uid:
                        self._uids_with_jobs.add(owner)
                    else:
                        # The prolog has yet to give this folder to its user, so look again.
                        self._jobs_version = None
        return uid in self._uids_with_jobs or other_uid in self._uids_with_jobs

    def _read_process(self, process: Path) -> None:
        """Notes the process's user if it is part of a job, and the scratch files that it uses."""
        if b"slurmstepd.scope/job_" in (process / "cgroup").read_bytes():
            self._uids_with_jobs |= {process.stat().st_uid} - {0}
        for link in [process / "cwd", *(process / "fd").iterdir()]:
            with contextlib.suppress(OSError):
                # Check the name first: a stat of a file elsewhere could hang on a dead server.
                if str(link.readlink()).startswith(self._prefix):
                    self.inodes.add(link.stat().st_ino)
        for line in os.fsdecode((process / "maps").read_bytes()).split("\n"):
            if f" {self._prefix}" in line:
                self.inodes.add(int(line.split()[4]))
