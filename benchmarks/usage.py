"""Times `rackwright usage` on a million job records: sudo python -m benchmarks.usage

The head is a native chroot with a real MariaDB, whose tables a real slurmdbd has made.
"""

import resource
import tempfile
import time
from pathlib import Path

from tests.lab.accounting import history
from tests.support import ROOT, rackwright_json

RUNS = 1_000_000
ON_THE_HEAD = """
import json, resource, subprocess, sys
request = {"cluster": "aurora", "schedulers": ["slurm"], "since": "-1382400", "until": "-0"}
request |= {"user": None, "group": None, "periods": []}
subprocess.run(["python3", "-", json.dumps(request)], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, history(Path(folder), RUNS, 7200) as (node, _):
        for _ in range(3):
            started = time.monotonic()
            report = rackwright_json("usage", folder, "--since", "16d")
            jobs = sum(row["jobs"] for row in report["users"])
            print(f"{time.monotonic() - started:.1f} s for {RUNS:,} records, {jobs:,} with GPUs")
        here = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024
        program = (ROOT / "files/sum_usage.py").read_text()
        there = node.run(f"python3 -c '{ON_THE_HEAD}'", stdin=program).stdout.strip()
        print(f"largest process: {here} MB here, {there} MB on the head")


if __name__ == "__main__":
    main()
