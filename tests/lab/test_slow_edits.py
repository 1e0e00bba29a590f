"""Edits and a new munge key, under running jobs or with the head down."""

import re

import pytest

from tests.lab.driver import statuses, summaries
from tests.lab.people import GUIDE, POLICY
from tests.support import rackwright

pytestmark = [pytest.mark.lab, pytest.mark.slow]
NODES = ("head", "login", "gpu01", "gpu02")


def test_a_job_outlives_a_reload_and_a_setting_that_would_end_it_is_refused(lab):
    job = lab.start_job("ada", "--gres=gpu:1 --no-requeue")
    lab.inventory["partitions"]["gpu"]["max_time"] = "96h"
    report = lab.deploy()
    updates = [f"update /etc/slurm/{name}" for name in ("slurm.conf", "job_submit.lua")]
    assert summaries(report, "head") == [*updates, "reload slurmctld"]
    assert summaries(report, "gpu01") == ["update /etc/slurm/slurm.conf"]
    assert lab.root("login", "sinfo -h -o %l").stdout == "4-00:00:00\n"

    lab.inventory["slurm"] = {"settings": {"SlurmdPort": 7000}}
    blocker = lab.command("plan", status=1)["hosts"]["head"]["blockers"][0]
    assert blocker["cause"] == f"changing SlurmdPort would end 1 job(s): {job}"
    assert lab.job_state(job) == "RUNNING"


def test_a_job_outlives_a_new_munge_key_and_the_old_one_cannot_come_back(lab):
    job = lab.start_job("ada", "--gres=gpu:1 --no-requeue")
    assert "--under-jobs" in lab.command("rotate-munge-key", "-y", status=1)["error"]["fix"]
    stale = (lab.folder / "secrets.json").read_text()
    old_key = lab.root("gpu01", "cat /etc/munge/munge.key").stdout
    lab.command("rotate-munge-key", "-y", "--under-jobs")
    (new_key,) = {lab.root(node, "cat /etc/munge/munge.key").stdout for node in NODES}
    assert new_key != old_key
    assert lab.user("grace", "srun -N2 hostname | sort").stdout == "gpu01\ngpu02\n"
    assert lab.job_state(job) == "RUNNING"

    (lab.folder / "secrets.json").write_text(stale)
    assert "since been replaced" in str(lab.command("plan", "--limit", "login", status=1))


def test_reserved_cores_change_under_a_job_and_an_admins_drain_stays(lab):
    def reserve(cpu):
        lab.inventory["nodes"][2]["settings"] = {"CpuSpecList": cpu}
        lab.deploy()

    reserve(1)
    job = lab.start_job("ada", "-w gpu01 --no-requeue")
    lab.root("head", "scontrol update NodeName=gpu02 State=DRAIN Reason=fan")
    reserve(0)
    assert "CPUSpecList=0" in lab.root("head", "scontrol show node gpu01").stdout
    assert [lab.drain_reason(node) for node in ("gpu01", "gpu02")] == ["none", "fan"]
    assert "inval" not in lab.root("head", "sinfo -h -o %T").stdout
    assert lab.job_state(job) == "RUNNING"
    assert lab.command("plan", "--check")["changes"] == 0


def test_a_removed_users_job_runs_on_and_her_waiting_one_is_held(lab):
    running = lab.start_job("grace", "-w gpu01 --gres=gpu:2")
    waiting = lab.submit("grace", "-w gpu01 --gres=gpu:2")
    grace = lab.inventory["users"].pop("grace")
    lab.save()
    planned = rackwright("plan", lab.site, "--lab").stdout
    assert f"the lock ends no job, so these run on: {running} of grace" in planned
    assert f"hold the waiting job(s) {waiting} of grace" in planned

    lab.deploy()
    assert lab.job_state(running) == "RUNNING"
    lab.root("head", f"scancel {running}")
    assert lab.user("ada", "srun -w gpu01 --gres=gpu:2 hostname").stdout == "gpu01\n"
    assert lab.root("head", f"squeue -h -j {waiting} -o %r").stdout == "JobHeldAdmin\n"

    lab.inventory["users"]["grace"] = grace
    lab.save()
    planned = rackwright("plan", lab.site, "--lab", "--limit", "head").stdout
    assert "unlock user grace" in planned
    assert f"stay held until `scontrol release`: {waiting} of grace" in planned


def test_with_the_head_down_only_no_lock_deploys(lab):
    lab.root("login", "chmod 600 /etc/hostname")
    rackwright("lab", "power", "off", "head")
    (blocker,) = lab.deploy("--limit", "login", status=1)["hosts"]["login"]["blockers"]
    assert "--no-lock" in blocker["fix"]
    assert lab.root("login", "stat -c %a /etc/hostname").stdout == "600\n"
    lab.deploy("--limit", "login", "--only", "base", "--no-lock")
    assert lab.root("login", "stat -c %a /etc/hostname").stdout == "644\n"


def test_a_policy_arrives_under_running_and_waiting_jobs(lab):
    running = lab.start_job("ada", "--gres=gpu:2")
    waiting = lab.submit("grace", "--hold --gres=gpu:1", "true")
    lab.inventory["policy"] = POLICY
    lab.deploy()
    assert set(statuses(lab.deploy()).values()) == {"unchanged"}
    assert lab.command("verify")["failed"] == 0
    assert lab.job_state(running) == "RUNNING"
    lab.user("grace", f"scontrol release {waiting}")
    lab.wait_for(waiting, "COMPLETED")
    lab.cancel(running)
    changes = lab.user("ada", f"cat {GUIDE}/changes.txt").stdout
    assert re.match(r"\d{4}-\d\d-\d\d .*\n  now: +You are guaranteed 1 GPU", changes)
