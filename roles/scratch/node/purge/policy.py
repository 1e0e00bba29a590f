"""One purge: deletes the old files in each user's folder, and warns of those that may go next.

Two times decide. Files that have not been used since the cutoff are deleted. Files that have not
been used since the horizon are at risk, and their owner gets a notice.
"""

from __future__ import annotations

import contextlib
import functools
import os
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Callable

from . import notices
from .guards import open_root
from .in_use import InUse
from .notices import NEVER, Ledger
from .visitors import Sweeper, Weigher
from .walking import open_folder, walk


@dataclass(frozen=True)
class Policy:
    """The settings in purge.json. Times are in seconds, and the two marks in percent."""

    root: str
    jobs: str
    warn_before: float
    keep_newer_than: float
    purge_after: float | None = None
    purge_above: int | None = None
    purge_down_to: int = 0
    exempt: list[str] = field(default_factory=list)


def percent_used(root: int) -> tuple[float, float]:
    """How full the file system is, as df counts it, and the number of bytes in one percent."""
    status = os.statvfs(root)
    used = status.f_blocks - status.f_bfree
    size = max(1, used + status.f_bavail)
    return 100 * used / size, size * status.f_frsize / 100


def purge(
    policy: Policy, ledger: Ledger, log: IO[str], dry_run: bool, now: float
) -> dict[str, Sweeper]:
    """Sweeps every user's folder. Returns each folder's Sweeper, which holds its totals."""
    root = open_root(policy.root)
    try:
        in_use, is_exempt = InUse(policy.root, policy.jobs), _exemptions(policy)
        wanted, horizon = _cutoffs(policy, root, in_use, now)
        results, seen = {}, set()
        for path, descriptor, uid in _user_folders(policy, root):
            key = f"{uid}:{path}"
            seen.add(key)
            # Only files that have been under notice for long enough may be deleted.
            cutoff = min(wanted, ledger.announced(key, since=now - policy.warn_before))
            has_job = functools.partial(in_use.has_job, uid)
            results[path] = sweeper = Sweeper(cutoff, horizon, in_use.inodes, has_job, log, dry_run)
            for sentence in walk(descriptor, path, sweeper, is_exempt):
                sweeper.write("skipped", sentence)
            if dry_run:
                continue
            is_told = True
            if sweeper.at_risk:
                is_told = notices.post(uid, path, _notice(policy, path, sweeper))
                ledger.posted.add(key)
            elif key in ledger.posted:
                notices.withdraw(uid, path)
                ledger.posted.remove(key)
            ledger.record(key, now, horizon if is_told else cutoff)
            if not is_told:
                sweeper.errors += 1
                sweeper.write("error", f"{path}: its owner could not be warned")
    finally:
        os.close(root)
    if not dry_run:
        ledger.save(now, seen)
    return results


def _cutoffs(policy: Policy, root: int, in_use: InUse, now: float) -> tuple[float, float]:
    """The cutoff that the policy asks for now, and the horizon for its warnings."""
    wanted = horizon = NEVER
    if policy.purge_after:
        wanted = now - policy.purge_after
        horizon = min(now, wanted + policy.warn_before)
    used, percent = percent_used(root)
    if policy.purge_above and used > policy.purge_down_to:
        weigher = Weigher(in_use.inodes)
        for path, descriptor, uid in _user_folders(policy, root):
            if not in_use.has_job(uid):
                for _ in walk(descriptor, path, weigher, _exemptions(policy)):
                    pass  # the sweep will log the folders that are left out

        def cutoff_at(level: float) -> float:
            """The cutoff that would bring a disk ``level`` percent full to the lower mark."""
            cutoff = weigher.cutoff_to_free((level - policy.purge_down_to) * percent)
            return min(cutoff, now - policy.keep_newer_than)

        # Warnings start at the lower mark, so that they have run their time at the upper.
        horizon = max(horizon, cutoff_at(100))
        wanted = max(wanted, cutoff_at(used) if used > policy.purge_above else NEVER)
    return wanted, horizon


def _user_folders(policy: Policy, root: int) -> Iterator[tuple[str, int, int]]:
    """The path, an open descriptor and the owner's uid of each user's folder.

    Folders that root owns are left out, since jobs and containers may share the disk.
    """
    is_exempt = _exemptions(policy)
    for name in sorted(os.listdir(root)):
        if is_exempt and is_exempt(policy.root, name):
            continue
        descriptor = None
        with contextlib.suppress(OSError):
            descriptor = open_folder(root, name)
        if descriptor is not None:
            try:
                if uid := os.fstat(descriptor).st_uid:
                    yield f"{policy.root}/{name}", descriptor, uid
            finally:
                os.close(descriptor)


def _exemptions(policy: Policy) -> Callable[[str, str], object] | None:
    """A test of whether a name in a folder is exempt, or None if nothing is."""
    if not policy.exempt:
        return None
    patterns = "|".join(re.escape(entry).replace(r"\*", "[^/]*") for entry in policy.exempt)
    matches = re.compile(f"{re.escape(policy.root)}/(?:{patterns})").fullmatch
    return lambda path, name: matches(f"{path}/{name}")


def _notice(policy: Policy, path: str, sweeper: Sweeper) -> str:
    since = time.strftime("%Y-%m-%d %H:%M", time.localtime(sweeper.horizon))
    lines = [
        f"{sweeper.at_risk} files ({sweeper.at_risk_bytes / 2**30:.1f} GiB) in {path} on "
        f"{os.uname().nodename} may soon be deleted.",
        f"They have not been used since {since}. Copy what you need to your home.",
        f"A file can go once it has been under notice for {policy.warn_before / 3600:g} hours.",
        "",
        *sweeper.listed_examples(),
    ]
    return "\n".join(lines) + "\n"
