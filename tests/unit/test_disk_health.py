"""The step `disks`, against a smartctl whose answers the test writes."""

import fcntl
import json
import os
import sys
import threading
from unittest.mock import Mock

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
    lab_inventory["health"] = {"ignore_disks": ["OLD 1"]}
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
        assert done.returncode == (bool(done.output) and "not checked: " not in done.output)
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


def judged(monkeypatch, answers, record=None, seconds=300, name="/absent/sda"):
    """A disk's record after these answers, which come so many seconds apart."""
    for number, answer in enumerate(answers):
        monkeypatch.setattr(read_disks, "time", Mock(monotonic=lambda n=number: n * seconds))
        record = read_disks.judge(name, answer, record or {})
    return record


@pytest.mark.parametrize("silence", [NO_SMART, None])
def test_a_disk_that_stops_answering_is_a_fault_after_ten_minutes(monkeypatch, silence):
    assert not judged(monkeypatch, [smart(True)] + [silence] * 30, seconds=20)["fault"]
    record = judged(monkeypatch, [smart(True)] + [silence] * 3)
    assert record["fault"] == "disk /absent/sda (S1) does not answer smartctl"
    assert not judged(monkeypatch, [smart(True)], record)["fault"]
    assert "is failing" in judged(monkeypatch, [smart(False), silence])["fault"]


def test_a_device_that_never_answered_is_only_noted(disk, monkeypatch):
    assert not judged(monkeypatch, [None] * 9)["fault"]
    assert disk(None) == "not checked: disk /dev/sda does not answer smartctl"
    assert disk(None, "--before-job") == ""


def test_a_device_inherits_no_record_with_its_name(monkeypatch, tmp_path):
    name = str(save(tmp_path, "", "sdb"))
    record = judged(monkeypatch, [smart(False)], name=name)
    assert judged(monkeypatch, [{**NO_SMART, "serial_number": "S2"}], record, name=name) == {}
    save(tmp_path, "", "another").replace(name)
    assert not judged(monkeypatch, [None] * 3, record, name=name)["fault"]


def test_a_disk_can_be_ignored_by_its_serial_number(disk):
    assert disk({**smart(False), "serial_number": "OLD 1"}) == disk(None) == ""
    assert disk(smart(False))


@pytest.mark.parametrize("has_smart", [True, False])
def test_a_hung_smartctl_is_given_up(program, monkeypatch, has_smart):
    program("smartctl", "exec sleep 60")
    monkeypatch.setattr(read_disks, "SMARTCTL_SECONDS", 0.1)
    monkeypatch.setattr(read_disks, "_SILENCE_SECONDS", 0)
    records = {"/dev/sda": {"has_smart": has_smart}}
    for _ in range(3):
        records = read_disks.read_all(records)
    assert records["scan"]["fault"] == ("smartctl cannot list disks" if has_smart else "")


def test_a_run_that_had_to_wait_for_another_does_not_ask_again(tmp_path, program):
    program("smartctl", "")
    second = threading.Thread(target=read_disks.main, args=[tmp_path, []])
    with (tmp_path / "disks.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        second.start()
        second.join(0.5)
        assert second.is_alive()
    second.join()
    assert not (tmp_path / "disks.json").exists()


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
