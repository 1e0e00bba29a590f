"""Results go to standard output; progress and errors go to standard error."""

import json
import sys
import time
from pathlib import Path
from typing import Any

from rackwright.inventory.findings import Finding

_STARTED = time.monotonic()


def progress(message: str) -> None:
    """Prints a message to standard error, after the minutes and seconds since the start."""
    minutes, seconds = divmod(int(time.monotonic() - _STARTED), 60)
    sys.stdout.flush()
    print(f"[{minutes}:{seconds:02}] {message}", file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def plural(count: int, noun: str) -> str:
    """A count with its noun, such as "1 node" or "2 nodes"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def print_warnings(file: Path, warnings: list[Finding]) -> None:
    for warning in warnings:
        print(warning.describe(file), file=sys.stderr)


def findings_as_json(file: Path, findings: list[Finding]) -> list[dict[str, Any]]:
    return [
        {
            "file": finding.file or str(file),
            "line": finding.line,
            "severity": "warning" if finding.warning else "error",
            "key": finding.key,
            "cause": finding.cause,
            "fix": finding.fix,
        }
        for finding in findings
    ]
