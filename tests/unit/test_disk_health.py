"""The step `disks`, against a smartctl whose answers the test writes."""

import json
import os
import sys

import pytest

from rackwright.api import Package
from rackwright.blueprints.blueprint import build
from rackwright.roles.health.node import read_disks
from tests.support import run, save
from tests.unit.test_health import declared

NO_SMART = {"smartctl": {"exit_status": 4}}
ASLEEP = {"smartctl": {"exit_status": 3}}


def smart(passed, **details):
    return {"serial_number": "S1", "smart_status": {"passed": passed, **details}}


@pytest.fixture
def disk(tmp_path, program, lab_inventory, cluster_from):
    """Runs the step on a node with one disk, which gives this answer."""
    script = declared(cluster_from(lab_inventory), "gpu01")["/etc/rackwright/health.d/55-disks"]
    script = script.replace("/run/rackwright", str(tmp_path)).replace(
        "/usr/local/lib/rackwright/read-disks", f"{sys.executable} -I {read_disks.__file__}"
    )
    program(
        "smartctl",
        f'cd {tmp_path}; echo "$*" >asked; case $2 in --scan) cat scan;; *) cat answer;; esac',
    )

    def check(answer, mode="", kind="scsi"):
        save(tmp_path, json.dumps({"devices": [{"name": "/dev/sda", "type": kind}]}), "scan")
        save(tmp_path, json.dumps(answer) if answer else "", "answer")
        done = run("sh", "-c", script, "step", mode, status=None)
        assert done.returncode == bool(done.output)
        return done.output.strip()

    return check


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (smart(True), ""),
        (smart(False), "SMART predicts its failure"),
        (smart(True, nvme={"value": 0}), ""),
        (smart(False, nvme={"value": 0x02}), ""),
        (smart(False, nvme={"value": 0x03}), "its spare blocks are running out"),
        (smart(False, nvme={"value": 0x04}), "it is worn out or unreliable"),
        (smart(False, nvme={"value": 0x08}), "it has become read-only"),
        (smart(False, scsi={"asc": 0x0B, "ascq": 1}), ""),
        (smart(False, scsi={"asc": 0x5D, "ascq": 0x10}), "SMART predicts its failure"),
    ],
)
def test_the_disks_verdict(disk, answer, cause):
    assert disk(answer) == (cause and f"disk /dev/sda (S1) is failing: {cause}")


def test_a_disk_without_smart_or_asleep_is_no_fault(disk):
    assert [disk(answer) for answer in [NO_SMART] * 3 + [smart(True)] + [ASLEEP] * 3] == [""] * 7


@pytest.mark.parametrize("silence", [NO_SMART, None])
def test_a_disk_that_stops_answering_is_not_taken_for_well(disk, silence):
    assert disk(smart(True)) == disk(silence) == disk(silence) == ""
    assert disk(silence) == "disk /dev/sda does not answer smartctl"
    assert disk(smart(False)) == disk(silence) != ""
    assert disk(smart(True)) == ""


def test_a_hung_smartctl_is_given_up(program, monkeypatch):
    program("smartctl", "exec sleep 60")
    monkeypatch.setattr(read_disks, "SMARTCTL_SECONDS", 0.1)
    records = read_disks.read_all(read_disks.read_all(read_disks.read_all({})))
    assert records["scan"]["fault"] == "smartctl cannot list disks"


def test_only_a_disk_behind_a_controller_is_asked_by_its_type(disk, tmp_path):
    disk(smart(True))
    assert " -d " not in (tmp_path / "asked").read_text()
    assert "/dev/sda megaraid,3 (S1)" in disk(smart(False), kind="megaraid,3")
    assert (tmp_path / "asked").read_text().endswith(" -d megaraid,3 /dev/sda\n")


def test_a_job_gets_the_verdict_that_the_timer_renews(disk, tmp_path):
    assert disk(smart(False), "--before-job") == ""
    assert disk(smart(False), "--watch") == disk(smart(True), "--before-job") != ""
    assert disk(smart(True), "--watch") != ""
    os.utime(tmp_path / "sick-disks", (0, 0))
    assert disk(smart(True), "--watch") == ""


def test_skipping_it_installs_nothing(lab_inventory, cluster_from):
    def has_smartmontools():
        cluster = cluster_from(lab_inventory)
        packages = build(cluster, cluster.by_name["gpu01"]).of_type(Package)
        return any(package.name == "smartmontools" for _, package in packages)

    assert has_smartmontools()
    lab_inventory["health"] = {"skip": ["disks"]}
    assert not has_smartmontools()
