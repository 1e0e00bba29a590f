"""Deletes a million old files with the purge, find and systemd-tmpfiles. Needs root, and GNU time.

Usage: purge.py [FOLDER]. Prints a Markdown table.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FOLDERS, FILES_IN_EACH, RUNS = 1000, 1000, 3
# The command as a node runs it, with its policy, state and log in the benchmark's folder.
PURGE = """
import pathlib, sys
sys.path.append(sys.argv.pop())
from purge import command
work = pathlib.Path.cwd()
command.POLICY, command.STATE, command.LOGS = work / "policy.json", work / "state", work / "logs"
sys.exit(command.main())
"""
COMMANDS = {
    "scratch-purge": [
        sys.executable,
        "-ISB",
        "-c",
        PURGE,
        str(Path(__file__).parents[1] / "roles/scratch/node"),
    ],
    "find -delete": ["find", "users/ada", "-mindepth", "1", "!", "-newerct", "now", "-delete"],
    "systemd-tmpfiles": ["systemd-tmpfiles", "--clean", "./tmpfiles.conf"],
}


def plant(work: Path) -> None:
    for number in range(FOLDERS):
        (folder := work / "users" / "ada" / f"run-{number}").mkdir(parents=True)
        descriptor = os.open(folder, os.O_RDONLY)
        for file in range(FILES_IN_EACH):
            os.mknod(f"sample-{file}.dat", dir_fd=descriptor)
        os.close(descriptor)
    os.chown(work / "users" / "ada", 54_321, 54_321)
    (work / "jobs").mkdir()
    policy = {"root": f"{work}/users", "jobs": f"{work}/jobs", "purge_after": 1}
    (work / "policy.json").write_text(json.dumps(policy | {"warn_before": 1, "keep_newer_than": 1}))
    (work / "tmpfiles.conf").write_text(f"e {work}/users/ada - - - 1s\n")
    # The warning, which also leaves every contestant a warm cache.
    subprocess.run(COMMANDS["scratch-purge"], cwd=work, check=True, capture_output=True)
    os.sync()
    time.sleep(2)


def measure(argv: list[str], parent: str) -> tuple[float, float]:
    """Seconds and megabytes."""
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        (work := Path(folder)).chmod(0o755)
        plant(work)
        argv = [word.replace("./", f"{work}/") for word in argv]
        subprocess.run(["time", "-o", "time", "-f", "%e %M", *argv], cwd=work, check=True)
        if left := next(work.glob("users/ada/*/*.dat"), None):
            sys.exit(f"{argv[0]} left {left}")
        seconds, kilobytes = (work / "time").read_text().split()
    return float(seconds), int(kilobytes) / 1000


def main() -> None:
    parent = sys.argv[1] if sys.argv[1:] else "/tmp"
    results: dict[str, list[tuple[float, float]]] = {name: [] for name in COMMANDS}
    for _ in range(RUNS):
        for name, argv in COMMANDS.items():
            results[name].append(measure(argv, parent))
    print("| command | seconds | MB |\n|---|---|---|")
    for name, runs in results.items():
        seconds, megabytes = map(statistics.median, zip(*runs, strict=True))
        print(f"| `{name}` | {seconds:.1f} | {megabytes:.0f} |")


if __name__ == "__main__":
    main()
