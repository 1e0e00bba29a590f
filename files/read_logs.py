#!/usr/bin/python3 -IS
"""Prints lines of the journal and of Slurm's log files as JSON. The request is on standard input.

Slurm's daemons write some lines to both, and those are given once.
"""

from __future__ import annotations

import collections
import gzip
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

# While following, the newest second waits for the next look, since its lines may not be written.
SETTLE_SECONDS = 1
LONGEST_LINE = 4000


class Line(NamedTuple):
    time: float
    source: str
    text: str


class Window(NamedTuple):
    since: float
    until: float
    pattern: str | None

    def holds(self, line: Line) -> bool:
        if not self.since <= line.time < self.until:
            return False
        return not self.pattern or bool(re.search(self.pattern, line.text))


def journal(window: Window, matches: list[str], count: int) -> Iterator[Line]:
    """The last lines of the journal, the newest first."""
    argv = ["journalctl", "--quiet", "--all", "--reverse", "--output=json", *matches]
    argv += ["--output-fields=MESSAGE,SYSLOG_IDENTIFIER,_COMM"]
    argv += [f"--since=@{int(window.since)}", f"--until=@{int(window.until) + 1}"]
    argv += [f"--grep={window.pattern}"] if window.pattern else []
    with tempfile.TemporaryFile(dir="/dev/shm") as errors:
        with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=errors) as reader:
            for entry in map(json.loads, reader.stdout or ()):
                source = field(entry, "SYSLOG_IDENTIFIER") or field(entry, "_COMM")
                line = Line(
                    int(entry["__REALTIME_TIMESTAMP"]) / 1e6, source, field(entry, "MESSAGE")
                )
                if window.holds(line):
                    yield line
                    count -= 1
                if not count:
                    reader.kill()
                    return
        errors.seek(0)
        said = errors.read().decode(errors="replace").strip()
    # With --grep, journalctl also fails if no line matches, but then it says nothing.
    if reader.returncode and (said or not window.pattern):
        sys.exit(f"journalctl failed: {said}")


def field(entry: dict[str, Any], name: str) -> str:
    """journalctl gives a value that is not plain text as a list of bytes."""
    value = entry.get(name) or ""
    if isinstance(value, list) and isinstance(value[0], int):
        value = bytes(value).decode(errors="replace")
    return str(value)[:LONGEST_LINE]


def slurm_log(window: Window, daemon: str, path: Path, places: dict[str, int]) -> Iterator[Line]:
    """The lines of a log and of its rotated copies. ``places`` notes how far each has been read."""
    copy = re.compile(rf"{re.escape(path.name)}([.-][0-9-]+)?(\.gz)?")
    files = [file for file in path.parent.glob("*") if copy.fullmatch(file.name)]
    for file in sorted(files, key=lambda one: one.stat().st_mtime):
        status = file.stat()
        if status.st_mtime < window.since - SETTLE_SECONDS:
            continue
        key, moment = f"{file} {status.st_ino}", status.st_mtime
        with gzip.open(file) if file.suffix == ".gz" else file.open("rb") as stream:
            # A log that has shrunk was emptied, and is read from its start.
            place = places.get(key, 0)
            places[key] = stream.seek(place if place <= status.st_size else 0)
            for raw in stream:
                text = raw.decode(errors="replace").rstrip()
                # A line without a time goes on from the line before it.
                if stamped := re.match(r"\[(\d{4}-\d\d-\d\dT[\d:.+-]+)\] ?", text):
                    moment = datetime.fromisoformat(stamped[1]).timestamp()
                    text = text[stamped.end() :]
                if moment < window.until:
                    places[key] += len(raw)
                if window.holds(line := Line(moment, daemon, text[:LONGEST_LINE])):
                    yield line


def start_of(since: dict[str, Any], now: float) -> float:
    if "date" in since:
        return datetime.fromisoformat(since["date"]).timestamp()
    return max(0.0, float(since["time"] if "time" in since else now - since["ago"]))


def read(request: dict[str, Any]) -> dict[str, Any]:
    now, count, places = time.time(), request["count"], request["places"]
    until = now - SETTLE_SECONDS if request["follows"] else now
    window = Window(min(start_of(request["since"], now), until), until, request["pattern"])
    lines: list[Line] = []
    for daemon, path in request["files"].items():
        lines += collections.deque(slurm_log(window, daemon, Path(path), places), count)
    in_files = {(line.source, line.text) for line in lines}
    for line in reversed(list(journal(window, request["matches"], count))):
        if (line.source, line.text.removeprefix(f"{line.source}: ")) not in in_files:
            lines.append(line)
    if kernel := request["kernel"]:
        during = Window(
            max(window.since, kernel["since"]),
            min(until, kernel["until"] or until),
            kernel["pattern"],
        )
        if during.since < during.until:
            found = reversed(list(journal(during, ["_TRANSPORT=kernel"], count)))
            lines += [line for line in found if line not in lines]
    lines.sort(key=lambda line: line.time)
    return {"lines": lines[-count:], "until": until, "places": places}


if __name__ == "__main__":
    try:
        print(json.dumps(read(json.load(sys.stdin))))
    except (OSError, EOFError, ValueError) as error:
        sys.exit(str(error))
