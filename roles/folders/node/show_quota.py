#!/usr/bin/python3 -IS
"""Shows how much of your storage you use, and your limits."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import pwd
import shutil
import threading
from pathlib import Path
from typing import Any

FOLDERS = Path("/etc/rackwright/folders.json")
ANSWER_SECONDS = 10


def measure(row: dict[str, Any], mount: str) -> None:
    """Fills in a row with its folder's state, and the bytes used, allowed and free."""
    folder = row["folder"]
    try:
        if not os.access(folder, os.R_OK):
            row["state"] = "no access" if Path(folder).exists() else "missing"
            return
        own = shutil.disk_usage(folder)
        found = {"state": "ok", "free": own.free}
        # XFS, also through NFS, gives a folder's quota as the size of its file system.
        if own.total != shutil.disk_usage(mount).total:
            found |= {"used": own.used, "limit": own.total}
        with contextlib.suppress(OSError):
            found["used"] = used = int(os.getxattr(folder, "ceph.dir.rbytes"))
            if limit := int(os.getxattr(folder, "ceph.quota.max_bytes")):
                found |= {"limit": limit, "free": max(0, limit - used)}
        row.update(found)
    except OSError as error:
        row["state"] = error.strerror


def readable(size: float | None) -> str:
    """A number of bytes in MiB, GiB or TiB."""
    if size is None:
        return "-"
    for unit in ("MiB", "GiB", "TiB"):
        if size < 1024**3 or unit == "TiB":
            break
        size /= 1024
    return f"{size / 1024**2:.1f} {unit}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="print sizes in bytes, as JSON")
    as_json = parser.parse_args().json
    known, name = json.loads(FOLDERS.read_text()), pwd.getpwuid(os.getuid()).pw_name
    mounts = {f"{path}/{name}": mount for path, mount in known["user_folders"].items()}
    mounts |= known["shared_folders"]
    unknown = {"state": "no answer", "used": None, "limit": None, "free": None}
    rows: list[dict[str, Any]] = [{"folder": folder, **unknown} for folder in mounts]
    # A dead server holds up only its own thread.
    threads = [threading.Thread(target=measure, args=(r, mounts[r["folder"]])) for r in rows]
    for thread in threads:
        thread.daemon = True
        thread.start()
    for thread in threads:
        thread.join(ANSWER_SECONDS / len(threads) + 1)
    rows = [row for row in rows if row["state"] != "no access"]
    if as_json:
        print(json.dumps(rows))
    else:
        print(f"{'FOLDER':32} {'USED':>11} {'LIMIT':>11} {'FREE':>11}")
        for row in rows:
            sizes = " ".join(f"{readable(row[key]):>11}" for key in ("used", "limit", "free"))
            print(f"{row['folder']:32} {sizes if row['state'] == 'ok' else row['state']}")
    return 0 if all(row["state"] == "ok" for row in rows) else 1


if __name__ == "__main__":
    raise SystemExit(main())
