"""Times `check` and the refusals of oversized files. Prints a Markdown table."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUNS = 5
HEAD = "name: bench\nnodes:\n  - {names: head, roles: [head, login], address: 10.0.0.1}\n"
HARDWARE = "cpus: 64, memory: 1T, gpus: {model: h100-sxm5-80gb, count: 8}"


def as_hostlist(count: int) -> str:
    addresses = f"10.1.[1-{count // 250}].[1-250]"
    return HEAD + f'  - {{names: "gpu[1-{count}]", address: "{addresses}", {HARDWARE}}}\n'


def one_by_one(count: int) -> str:
    return HEAD + "".join(
        f"  - {{names: gpu{n}, address: 10.1.{n // 250}.{n % 250 + 1}, {HARDWARE}}}\n"
        for n in range(count)
    )


def alias_bomb() -> str:
    levels = (f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))
    return "a0: &a0 [x]\n" + "".join(levels)


def median_seconds(command: str, text: str, status: int) -> float:
    times = []
    for _ in range(RUNS):
        with tempfile.TemporaryDirectory() as folder:
            (Path(folder) / "cluster.yaml").write_text(text)
            argv = [sys.executable, "-m", "rackwright", command, folder]
            started = time.perf_counter()
            done = subprocess.run(argv, capture_output=True, text=True, check=False)
            times.append(time.perf_counter() - started)
        if done.returncode != status or "Traceback" in done.stderr:
            sys.exit(f"{command} gave {done.returncode}:\n{done.stderr}")
    return statistics.median(times)


def main() -> None:
    print("| command | inventory | seconds |\n|---|---|---|")
    for command, label, text, status in (
        ("check", "1,000 nodes in one hostlist", as_hostlist(1000), 0),
        ("check", "1,000 nodes, each its own group", one_by_one(1000), 0),
        ("check", "refused: 60,000 nodes in one hostlist", as_hostlist(60_000), 1),
        ("check", "refused: 60,000 nodes, each its own group", one_by_one(60_000), 1),
        ("check", "refused: 21 MB", HEAD + "#" * 21_000_000, 1),
        ("check", "refused: nested a million deep", "a: " + "[" * 1_000_000, 1),
        ("check", "refused: aliases that expand to 3e10 values", alias_bomb(), 1),
    ):
        print(f"| `{command}` | {label} | {median_seconds(command, text, status):.2f} |")


if __name__ == "__main__":
    main()
