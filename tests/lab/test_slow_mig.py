"""Real slurmd, with its real NVML plugin, finds the slices of a stand-in NVML library."""

import re
from collections import Counter
from pathlib import Path

import pytest

from rackwright.api import load
from tests.lab.chroot import chroot

pytestmark = [pytest.mark.lab, pytest.mark.slow]

DEVICES = """set -e
mount -t tmpfs tmpfs /proc/driver
mkdir -p /proc/driver/nvidia-caps /dev/nvidia-caps /sys/fs/cgroup
for n in 1 2 3; do
    echo gpu0/gi$n/access ${n}0 gpu0/gi$n/ci0/access ${n}1 >>/proc/driver/nvidia-caps/mig-minors
    for minor in ${n}0 ${n}1; do mknod /dev/nvidia-caps/nvidia-cap$minor c 4 $minor; done
done
mknod /dev/nvidia0 c 4 40
mknod /dev/nvidia1 c 4 41
echo CgroupPlugin=cgroup/v1 >/etc/slurm/cgroup.conf
echo 127.0.0.1 gpu01 >>/etc/hosts
install -d -o munge /run/munge
runuser -u munge -- sh -c "mungekey --create && munged --force" >/dev/null 2>&1
"""


def test_slices_keep_their_types_however_the_driver_spells_them(tmp_path):
    with chroot(tmp_path, "debian-13", bare=False) as node:
        card = {"model": "a100-sxm4-80gb"}
        gpus = [card | {"mig": ["3g.40gb", "2g.20gb", "1g.10gb"]}, card]
        node.describe(gpus, nvidia={"driver": "external"})
        node.rackwright("deploy", "--yes", only="nvidia,slurm,gres")
        node.run(DEVICES + "apt-get -qq install --no-install-recommends gcc libc6-dev")
        source = Path(__file__).with_name("nvml_stand_in.c").read_text()
        node.run("gcc -shared -fPIC -x c -o /usr/lib/libnvidia-ml.so.1 -", stdin=source)
        said = node.run("HWLOC_SYNTHETIC='package:1 core:2 pu:1' slurmd -G -N gpu01").output

    offered = Counter(re.findall(r"Gres Name=gpu Type=(\S+) Count=1", said))
    assert offered == load(tmp_path).head.gpu_counts, said
    assert set(offered) == {"a100", "a100_3g", "a100_2g", "a100_1g"}
    assert re.search(r"Type=a100_3g .*File=/dev/nvidia0,\S+cap10,\S+cap11 ", said)
