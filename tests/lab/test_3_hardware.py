"""Discovery, and a driver that needs a reboot."""

import os
import subprocess

import pytest
import yaml

from tests.support import eventually, rackwright, rackwright_json, save

pytestmark = [pytest.mark.lab, pytest.mark.slow]

WITHOUT_A_DRIVER = """set -e
echo no driver >/etc/lab/gpu-fault
mount -t tmpfs tmpfs /sys/bus/pci/devices
mkdir /sys/bus/pci/devices/0000:17:00.0
cd /sys/bus/pci/devices/*
echo 0x10de >vendor; echo 0x26b9 >device; echo 0x030200 >class; echo 0-1 >local_cpulist
"""
# As after an update that moved the libraries on. The reboot takes the old module away.
UPDATED_LIBRARIES = """set -e
mount -t tmpfs tmpfs /proc/driver
mkdir /proc/driver/nvidia
echo NVRM version: NVIDIA UNIX x86_64 Kernel Module 520.61.05 >/proc/driver/nvidia/version
touch /run/libnvidia-ml.so.525.60.13
ln -s /run/libnvidia-ml.so.525.60.13 /usr/lib/x86_64-linux-gnu/libnvidia-ml.so.1
"""


def test_discover_reads_nodes_with_and_without_a_driver(lab):
    lab.root("gpu02", WITHOUT_A_DRIVER)
    printed = rackwright("discover", "gpu[01-02]", "--inventory", lab.folder).stdout
    blocked = lab.deploy("--limit", "gpu02", status=1)["hosts"]["gpu02"]["blockers"]
    first, second = yaml.safe_load(printed)["nodes"]
    expected = lab.inventory["nodes"][2]
    assert [first[key] for key in ("cpus", "gpus")] == [expected[key] for key in ("cpus", "gpus")]
    assert first["memory"] == "2 GiB"
    assert second["gpus"] == {"model": "l40s", "count": 1}
    assert "# GPU at 0000:17:00.0: CPUs 0-1" in printed
    assert "# disk vda: 8 GiB" in printed
    assert blocked[0]["cause"] == "the node has 1 x l40s, not 2 x a100-sxm4-80gb"


def test_discover_needs_no_inventory(lab, tmp_path):
    save(tmp_path / ".ssh", (lab.folder / "ssh_config").read_text(), "config")
    elsewhere = {"cwd": tmp_path, "env": os.environ | {"HOME": str(tmp_path)}}
    found = rackwright_json("discover", "login,gone", "--ssh-user", "root", status=1, **elsewhere)
    assert [(group["names"], group["memory"]) for group in found["nodes"]] == [("login", "1 GiB")]
    assert "unreachable" in found["failed"]["gone"]


def test_a_reboot_happens_only_when_asked_and_after_the_last_job(lab):
    def state():
        # Asked about one node alone, the controller answers with an old count of busy CPUs.
        rows = lab.root("login", "sinfo -hN -o '%N %T'").stdout.splitlines()
        return dict(row.split() for row in rows)["gpu02"]

    job = lab.start_job("ada", "-w gpu02", "until [ -e finish ]; do sleep 2; done")
    first_boot = lab.boot_id("gpu02")
    lab.root("gpu02", UPDATED_LIBRARIES)
    reason = "the loaded driver is 520.61.05, but its libraries are 525.60.13"
    assert reason in rackwright("verify", lab.site, "--lab", "--limit", "gpu02", status=1).stdout
    argv = ["deploy", str(lab.site), "--lab", "--yes", "--limit", "gpu02"]
    held = rackwright_json(*argv, status=1)["hosts"]["gpu02"]
    assert (held["status"], held["reboot"], state()) == ("needs-reboot", reason, "mixed")

    with subprocess.Popen(
        ["rackwright", *argv, "--reboot"], stderr=subprocess.PIPE, text=True
    ) as deploy:
        assert any(f"waiting for job {job}" in line for line in deploy.stderr)
        assert (state(), lab.job_state(job)) == ("draining", "RUNNING")
        assert lab.boot_id("gpu02") == first_boot
        lab.hang_up("gpu02")
        lab.root("head", "touch /home/ada/finish")
        assert deploy.wait(900) == 0
    assert lab.boot_id("gpu02") not in ("", first_boot)
    assert lab.root("login", f"sacct -nPX -j {job} -o State").stdout == "COMPLETED\n"
    eventually("gpu02 to be idle", lambda: state() == "idle")
