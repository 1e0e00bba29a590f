"""Stores the history of deploys on the head. Each version of a file is stored once."""

from __future__ import annotations

import contextlib
import json
import time
from typing import TYPE_CHECKING, Any

from rackwright.agent.system import STATE, AgentError

if TYPE_CHECKING:
    from sqlite3 import Connection

FILE_NAME = "history.sqlite"
FORMAT = 1
_TABLES = f"""
BEGIN;
CREATE TABLE IF NOT EXISTS deploys (
    number INTEGER PRIMARY KEY, token TEXT UNIQUE, started REAL, ended REAL, facts TEXT, result TEXT
);
CREATE TABLE IF NOT EXISTS contents (sha256 TEXT PRIMARY KEY, base64 TEXT);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


def answer(request: dict[str, Any]) -> Any:
    import sqlite3  # Only the head pays for loading it.

    file, action = STATE / FILE_NAME, request.pop("action")
    if action == "record":
        STATE.mkdir(mode=0o700, exist_ok=True)
        file.touch(mode=0o600)
    try:
        # Asking a head that has no history yet must not leave a file there.
        with contextlib.closing(sqlite3.connect(file if file.exists() else "", 60)) as database:
            (found,) = database.execute("PRAGMA user_version").fetchone()
            if found > FORMAT:
                raise AgentError(f"a newer rackwright wrote {file}")
            if not found:
                database.executescript(_TABLES)
            with database:
                return _ACTIONS[action](database, **request)
    except sqlite3.Error as error:
        raise AgentError(f"{file} cannot be used: {error}") from None


def _record(
    database: Connection,
    token: str,
    facts: dict[str, Any],
    result: dict[str, Any] | None,
    contents: dict[str, str | None],
) -> list[str]:
    """Adds or updates a deploy. If it needs contents that were not sent, it asks for them first."""
    query = "SELECT 1 FROM contents WHERE sha256 = ?"
    new = [digest for digest in contents if not database.execute(query, [digest]).fetchone()]
    if unsent := [digest for digest in new if contents[digest] is None]:
        return unsent
    database.executemany("INSERT INTO contents VALUES (?, ?)", [(d, contents[d]) for d in new])
    now = time.time()
    database.execute("INSERT OR IGNORE INTO deploys (token, started) VALUES (?, ?)", [token, now])
    database.execute(
        "UPDATE deploys SET facts = ?, result = ?, ended = ? WHERE token = ?",
        [json.dumps(facts), json.dumps(result), now if result else None, token],
    )
    return []


def _deploys(database: Connection, count: int, up_to: int | None) -> list[dict[str, Any]]:
    """The latest deploys, or those up to a number. The newest comes first."""
    rows = database.execute(
        "SELECT number, started, ended, facts FROM deploys WHERE number <= coalesce(?, number) "
        "ORDER BY number DESC LIMIT ?",
        [up_to, count],
    )
    return [
        {"number": number, "started": started, "ended": ended, **json.loads(facts)}
        for number, started, ended, facts in rows
    ]


def _result(database: Connection, number: int) -> Any:
    (text,) = database.execute("SELECT result FROM deploys WHERE number = ?", [number]).fetchone()
    return json.loads(text)


def _contents(database: Connection, digests: list[str]) -> dict[str, str]:
    query = "SELECT sha256, base64 FROM contents WHERE sha256 = ?"
    return dict(row for digest in digests for row in database.execute(query, [digest]))


_ACTIONS: dict[str, Any] = {
    "record": _record,
    "deploys": _deploys,
    "result": _result,
    "contents": _contents,
}
