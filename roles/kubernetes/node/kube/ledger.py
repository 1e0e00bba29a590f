"""The head's record of each pod's GPU time. Kubernetes forgets a pod once it is deleted."""

from __future__ import annotations

import calendar
import contextlib
import sqlite3
import time
from pathlib import Path
from typing import Any

from . import api, pods
from .api import Object

FILE = Path("/var/lib/rackwright-kube/ledger.sqlite")
_TABLE = """
CREATE TABLE IF NOT EXISTS runs (
    pod TEXT PRIMARY KEY, user TEXT, account TEXT, type TEXT, gpus INTEGER,
    submitted INTEGER, started INTEGER, ended INTEGER, seen INTEGER
)"""


def opened(file: Path = FILE) -> sqlite3.Connection:
    database = sqlite3.connect(file, timeout=60, isolation_level=None)
    database.execute(_TABLE)
    return database


def seconds(stamp: str) -> int:
    return calendar.timegm(time.strptime(stamp, "%Y-%m-%dT%H:%M:%SZ"))


def note(database: sqlite3.Connection, site: Any, pod: Object, is_gone: bool, now: int) -> None:
    """Records the run of a user's GPU pod, or updates it.

    A pod holds its GPUs from when its node accepts it, and so also while its image is pulled.
    """
    metadata, status, gpus = pod["metadata"], pod["status"], pods.gpus_of(pod["spec"])
    if not pods.is_a_users(pod) or not gpus or "startTime" not in status:
        return
    ended = now if is_gone else None
    if status["phase"] in ("Succeeded", "Failed"):
        states = (
            item["state"].get("terminated", {}) for item in status.get("containerStatuses", ())
        )
        stamps = [state["finishedAt"] for state in states if state.get("finishedAt")]
        ended = seconds(max(stamps)) if stamps else now
    # The owner is a user and an account. One who has left the inventory has no account.
    namespace = metadata["namespace"]
    owner = site["users"].get(namespace, [namespace.removeprefix("user-"), ""])
    kind = site["nodes"].get(pod["spec"]["nodeName"], ["unknown"])[0]
    submitted, started = seconds(metadata["creationTimestamp"]), seconds(status["startTime"])
    database.execute(
        "INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (pod) "
        "DO UPDATE SET ended = excluded.ended, seen = excluded.seen WHERE ended IS NULL",
        (metadata["uid"], *owner, kind, gpus, submitted, started, ended, now),
    )


def catch_up(database: sqlite3.Connection, site: Any, listed: list[Object], now: int) -> None:
    """Records the listed pods. A pod that has vanished meanwhile ends when it was last seen."""
    with database:
        database.execute("BEGIN")
        for pod in listed:
            note(database, site, pod, False, now)
        database.execute("UPDATE runs SET ended = seen WHERE ended IS NULL AND seen < ?", (now,))


def record() -> None:
    """Keeps the ledger up to date for ever: lists all pods, watches for changes, and repeats."""
    database = opened()
    while True:
        try:
            listed = api.ask("GET", "/api/v1/pods")
            catch_up(database, api.site(), listed["items"], int(time.time()))
            since = f"resourceVersion={listed['metadata']['resourceVersion']}"
            for event in api.watch(f"/api/v1/pods?watch=1&timeoutSeconds=100&{since}"):
                if event["type"] != "ERROR":
                    is_gone = event["type"] == "DELETED"
                    note(database, api.site(), event["object"], is_gone, int(time.time()))
        except api.ApiError:
            time.sleep(10)


def runs(start: int, end: int, file: Path = FILE) -> list[tuple[Any, ...]]:
    """The runs that overlap a window.

    Each is a user, an account, a GPU type, a number of GPUs, and the times of submission, start and
    end. The end is 0 while the pod runs.
    """
    with contextlib.closing(opened(file)) as database:
        return database.execute(
            "SELECT user, account, type, gpus, submitted, started, IFNULL(ended, 0) FROM runs "
            "WHERE started < ? AND IFNULL(ended, ?) > ?",
            (end, end, start),
        ).fetchall()
