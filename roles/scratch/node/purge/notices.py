"""Warns owners, and remembers since when. Nothing is deleted that was not under notice."""

from __future__ import annotations

import json
import os
import pwd
import subprocess
from pathlib import Path
from typing import Any

from . import RefusedError

FORMAT = 1
NEVER = 0.0  # as a cutoff: no file's ctime lies before it
_WRITE = 'umask 077; rm -f "$0" && cat >"$0"'


class Ledger:
    """The notices that each folder's owner has been given.

    A notice is a pair of times, (when, horizon). It says that the files which have not been used
    since the horizon may be deleted.
    """

    def __init__(self, file: Path, scope: object) -> None:
        self.file, self.scope = file, scope
        try:
            stored: dict[str, Any] = json.loads(file.read_text())
        except (FileNotFoundError, ValueError):
            stored = {}  # losing the record only starts every warning anew
        if stored.get("format", FORMAT) != FORMAT:
            raise RefusedError(f"a newer rackwright wrote {file}")
        # Start afresh if the root or the exemptions have changed: earlier notices left files out.
        stored = stored if stored.get("scope") == scope else {}
        self.last_run: float = stored.get("last_run", 0)
        self.notices: dict[str, list[list[float]]] = stored.get("notices", {})
        self.posted: set[str] = set(stored.get("posted", ()))

    def announced(self, folder: str, since: float) -> float:
        """The horizon that every notice has covered, without a break, from ``since`` on.

        Notices that had already been replaced by then are forgotten.
        """
        notices = self.notices.get(folder, [])
        earlier = [index for index, (when, _) in enumerate(notices) if when <= since]
        if not earlier:
            return NEVER
        del notices[: earlier[-1]]
        return min(horizon for _, horizon in notices)

    def record(self, folder: str, now: float, horizon: float) -> None:
        self.notices.setdefault(folder, []).append([now, horizon])

    def save(self, now: float, folders: set[str]) -> None:
        notices = {name: listed for name, listed in self.notices.items() if name in folders}
        stored = {"format": FORMAT, "scope": self.scope, "last_run": now, "notices": notices}
        unfinished = self.file.with_suffix(".new")
        unfinished.write_text(json.dumps(stored | {"posted": sorted(self.posted & folders)}))
        unfinished.replace(self.file)


def post(uid: int, folder: str, text: str) -> bool:
    """Writes a notice into the owner's home, or else into the folder. Returns whether it could."""
    return any(_as_owner(uid, _WRITE, file, text) for file in _places(uid, folder))


def withdraw(uid: int, folder: str) -> None:
    for file in _places(uid, folder):
        _as_owner(uid, 'rm -f "$0"', file, "")


def _places(uid: int, folder: str) -> list[str]:
    name = f"SCRATCH-NOTICE-{os.uname().nodename}-{Path(folder).name[:100]}.txt"
    try:
        return [f"{pwd.getpwuid(uid).pw_dir}/{name}", f"{folder}/{name}"]
    except KeyError:
        return [f"{folder}/{name}"]


def _as_owner(uid: int, script: str, file: str, text: str) -> bool:
    """Runs a script on a file as the owner, so that no link of theirs can misdirect root."""
    argv = ["timeout", "-s", "KILL", "20", "sh", "-c", script, file]
    quiet = subprocess.DEVNULL
    options: dict[str, Any] = {"user": uid, "group": uid, "extra_groups": [], "cwd": "/"}
    done = subprocess.run(argv, input=text.encode(), stdout=quiet, stderr=quiet, **options)
    return done.returncode == 0
