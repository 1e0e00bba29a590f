"""Times `render` at 1,000 and 10,000 nodes: python -m benchmarks.scale. Needs GNU time."""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.offline import as_hostlist

# One run each: 10,000 nodes are half a million files.
SIZES = (1000, 10_000)


def measure(folder: Path, nodes: int) -> tuple[float, float]:
    """Seconds and megabytes."""
    folder.mkdir()
    (folder / "cluster.yaml").write_text(as_hostlist(nodes))
    argv = [sys.executable, "-m", "rackwright", "render", f"{folder}", "--out", f"{folder}/out"]
    timed = ["time", "-o", f"{folder}/time", "-f", "%e %M", *argv]
    subprocess.run(timed, check=True, stdout=subprocess.DEVNULL)
    seconds, kilobytes = (folder / "time").read_text().split()
    return float(seconds), int(kilobytes) / 1000


def main() -> None:
    print("| nodes | seconds | MB |\n|---|---|---|")
    # Nothing is deleted between runs: ext4 is slow to hand out inodes that were just freed.
    with tempfile.TemporaryDirectory() as folder:
        for nodes in SIZES:
            seconds, megabytes = measure(Path(folder, str(nodes)), nodes)
            print(f"| {nodes:,} | {seconds:.1f} | {megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
