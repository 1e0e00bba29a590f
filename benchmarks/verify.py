"""Times `rackwright verify` of the demo's cluster, in a lab of its own. Needs root."""

import statistics
import subprocess
import sys
import time

from rackwright.cli.parser import EXAMPLES
from rackwright.lab import lifecycle

RACKWRIGHT = (sys.executable, "-m", "rackwright")
RUNS = 3


def seconds_to_verify() -> float:
    started = time.perf_counter()
    subprocess.run([*RACKWRIGHT, "verify", "--lab", EXAMPLES / "lab"], check=True)
    return time.perf_counter() - started


def main() -> None:
    if lifecycle.current():
        sys.exit("a lab is running, and would be replaced: run `rackwright lab down`")
    try:
        subprocess.run([*RACKWRIGHT, "lab", "up", "--deployed"], check=True)
        seconds = [seconds_to_verify() for _ in range(RUNS)]
    finally:
        lifecycle.down()
    print(f"verify: {statistics.median(seconds):.0f} s, at most {max(seconds):.0f} s")


if __name__ == "__main__":
    main()
