"""Times `lab up --deployed` on the `lab` example with its snapshot cached. Needs root."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from rackwright.lab import lifecycle

SITE = Path(__file__).parents[1] / "inventories/lab"
RUNS = 5


def seconds_for(*words: str | Path) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "rackwright", "lab", *words], check=True)
    return time.perf_counter() - started


def main() -> None:
    if lifecycle.current():
        sys.exit("a lab is running, and would be replaced: run `rackwright lab down`")
    try:
        # The first run makes the snapshot if there is none.
        _, *times = (seconds_for("up", SITE, "--deployed") for _ in range(1 + RUNS))
    finally:
        lifecycle.down()
    print(f"lab up --deployed: {statistics.median(times):.0f} s, and at most {max(times):.0f} s")


if __name__ == "__main__":
    main()
