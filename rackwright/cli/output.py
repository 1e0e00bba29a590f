"""Results go to standard output; progress and errors go to standard error."""

import json
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, TextIO, TypeVar

import termcolor

from rackwright.common import hostlist
from rackwright.common.errors import printable
from rackwright.inventory.findings import Finding

T = TypeVar("T")
Style = Literal["bold", "red", "green", "yellow", "cyan"]

_STARTED = time.monotonic()
_DIFF_STYLES: dict[str, Style] = {"+": "green", "-": "red", "@": "cyan"}


def progress(message: str) -> None:
    """Prints a message to standard error, after the minutes and seconds since the start."""
    minutes, seconds = divmod(int(time.monotonic() - _STARTED), 60)
    sys.stdout.flush()
    print(f"[{minutes}:{seconds:02}] {message}", file=sys.stderr, flush=True)


def coloured(text: str, style: Style, stream: TextIO | None = None) -> str:
    """The text in a style, if it goes to a terminal. termcolor heeds NO_COLOR and TERM=dumb."""
    if not (stream or sys.stdout).isatty():
        return text
    if style == "bold":
        return termcolor.colored(text, attrs=["bold"])
    return termcolor.colored(text, style)


def coloured_diff(diff: str) -> str:
    styled = ((line, _DIFF_STYLES.get(line[:1])) for line in diff.split("\n"))
    return "\n".join(coloured(line, style) if style else line for line, style in styled)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def plural(count: int, noun: str) -> str:
    """A count with its noun, such as "1 node" or "2 nodes"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def grouped(pairs: Iterable[tuple[T, str]]) -> list[tuple[T, str]]:
    """Takes values with the hosts that have them, and gives each value once, with a hostlist."""
    hosts: dict[T, list[str]] = {}
    for value, host in pairs:
        hosts.setdefault(value, []).append(host)
    return [(value, hostlist.compress(dict.fromkeys(names))) for value, names in hosts.items()]


def table(rows: list[Any]) -> list[str]:
    """Rows of texts, as lines with their columns aligned."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [printable("  ".join(map(str.ljust, row, widths)).rstrip()) for row in rows]


def shortened(lines: list[str], limit: int) -> list[str]:
    """Cuts a long list short, so that a summary fits on one screen."""
    more = len(lines) - limit
    return [*lines[:limit], f"  and {more} more; --json has them all"] if more > 1 else lines


def print_warnings(file: Path, warnings: list[Finding]) -> None:
    for warning in warnings:
        print(coloured(warning.describe(file), "yellow", sys.stderr), file=sys.stderr)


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
