"""Deletes unused files from users' scratch folders, after warning their owners."""

from __future__ import annotations

import argparse
import contextlib
import fcntl
import json
import os
import sys
import time
from pathlib import Path

from . import RefusedError
from .guards import open_root
from .notices import Ledger
from .policy import Policy, percent_used, purge

POLICY = Path("/etc/rackwright/purge.json")
STATE = Path("/var/lib/rackwright-purge")
LOGS = Path("/var/log/rackwright-purge")
DAY = 86_400
LOG_DAYS = 60


def main() -> int:
    parser = argparse.ArgumentParser(prog="scratch-purge", description=__doc__)
    parser.add_argument("--dry-run", action="store_true", help="print the log; change nothing")
    parser.add_argument("--if-due", action="store_true", help="once a day, or when nearly full")
    arguments = parser.parse_args()
    try:
        if os.geteuid() != 0:
            raise RefusedError("only root can purge; use sudo")
        return run(Policy(**json.loads(POLICY.read_text())), arguments.dry_run, arguments.if_due)
    except (RefusedError, OSError, ValueError, TypeError) as error:
        print(f"scratch-purge: {error}", file=sys.stderr)
        return 1


def run(policy: Policy, dry_run: bool, if_due: bool) -> int:
    for folder in (STATE, LOGS):
        folder.mkdir(0o700, exist_ok=True)
    with contextlib.ExitStack() as stack:
        fcntl.flock(stack.enter_context((STATE / "lock").open("w")), fcntl.LOCK_EX)
        ledger, now = Ledger(STATE / "notices.json", [policy.root, policy.exempt]), time.time()
        root = open_root(policy.root)
        stack.callback(os.close, root)
        is_full = percent_used(root)[0] > (policy.purge_above or 100)
        if if_due and not is_full and 0 <= now - ledger.last_run < DAY - 1800:
            return 0
        log = sys.stdout
        if not dry_run:
            for old in LOGS.glob("*.jsonl"):
                if old.stat().st_mtime < now - LOG_DAYS * DAY:
                    old.unlink()
            log = stack.enter_context((LOGS / time.strftime("%Y-%m-%d.jsonl")).open("a"))
        results = purge(policy, ledger, log, dry_run, now)
        for path, swept in results.items():
            counts = ("deleted", "deleted_bytes", "at_risk", "at_risk_bytes", "errors")
            totals = {name: getattr(swept, name) for name in counts}
            log.write(json.dumps({"folder": path, "time": int(now), "totals": totals}) + "\n")
    deleted, at_risk, errors = (
        sum(getattr(swept, name) for swept in results.values())
        for name in ("deleted", "at_risk", "errors")
    )
    verb = "would delete" if dry_run else "deleted"
    print(f"{verb} {deleted} files; {at_risk} are under notice; {errors} errors", file=sys.stderr)
    return 1 if errors else 0
