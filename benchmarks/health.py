"""Times the health check before a job, natively: sudo python -m benchmarks.health

The node is a chroot with eight of the lab's GPUs, so a real nvidia-smi's time comes on top.
"""

import statistics
import tempfile
from pathlib import Path

from rackwright.lab.machine import gpu_files
from rackwright.lab.scale import Guest
from tests.lab.chroot import chroot
from tests.support import rackwright

MODEL = "a100-sxm4-80gb"
SET_UP = """set -e
mknod /dev/kmsg c 1 11
for n in 0 1 2 3 4 5 6 7; do mknod /dev/nvidia$n c 1 3; done
mkdir -p /scratch /sys/class/infiniband/mlx5_0/ports/1
echo 4: ACTIVE >/sys/class/infiniband/mlx5_0/ports/1/state
/usr/local/lib/rackwright/prepare-gpus /etc/rackwright /run/rackwright
"""
TIMED = "TIMEFORMAT=%R; for _ in {1..21}; do time /etc/slurm/prolog.d/10-health || exit; done"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, chroot(Path(folder), "debian-13", False) as node:
        gpus = {"model": MODEL, "count": 8}
        group = {"names": "gpu01", "roles": ["head", "compute"], "gpus": gpus, "infiniband": {}}
        node.describe(gpus, nodes=[group], nvidia={"driver": "external"})
        out = Path(folder, "out", "gpu01")
        rackwright("render", folder, "--out", out.parent)
        files = gpu_files(Guest("gpu01", "", "", 0, 0, [MODEL] * 8))
        for tree in ("etc/rackwright", "etc/slurm", "usr/local"):
            found = (path for path in (out / tree).rglob("*") if path.is_file())
            files |= {str(path.relative_to(out)): path.read_text() for path in found}
        for path, text in files.items():
            node.run(f"mkdir -p /{Path(path).parent}; cat >/{path}; chmod +x /{path}", stdin=text)
        node.run(SET_UP)
        print("steps:", *node.run("ls /etc/rackwright/health.d").stdout.split())
        seconds = statistics.median(map(float, node.run(TIMED).stderr.split()))
        print(f"median: {seconds:.2f} s")


if __name__ == "__main__":
    main()
