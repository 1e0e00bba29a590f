"""Reads and sets the running kernel's settings, by their files in /proc/sys.

compare FILE VALUE...   prints a line for each setting that has another value: the file and that
                        value as JSON, with null if the kernel has no such setting
set FILE VALUE          sets one, and fails unless the kernel then reports that very value
"""

from __future__ import annotations

import json
import sys
from pathlib import Path


def read(file: Path) -> str | None:
    try:
        return file.read_text().strip()
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        return None
    except OSError as error:
        sys.exit(f"{file} cannot be read ({error.strerror}), so take it out of sysctl:")


def compare(pairs: list[str]) -> None:
    for index in range(0, len(pairs), 2):
        file, value = pairs[index : index + 2]
        if (live := read(Path(file))) is None or live.split() != value.split():
            print(json.dumps([file, live]))


def write(file: Path, value: str) -> None:
    try:
        file.write_text(f"{value}\n")
    except OSError as error:
        sys.exit(f"the kernel refuses {value!r} for {file}: {error.strerror}")
    # Otherwise every later deploy would find a difference, and set it again.
    if (held := (read(file) or "").split()) != value.split():
        sys.exit(f"{file} now reads {' '.join(held)!r}, not {value!r}; write that under sysctl:")


if __name__ == "__main__":
    if sys.argv[1] == "compare":
        compare(sys.argv[2:])
    else:
        write(Path(sys.argv[2]), sys.argv[3])
