"""Edits and a new munge key, each under a running job."""

import pytest

from tests.lab.driver import summaries

pytestmark = [pytest.mark.lab, pytest.mark.slow]
NODES = ("head", "login", "gpu01", "gpu02")


def test_a_job_outlives_a_reload_and_a_setting_that_would_end_it_is_refused(lab):
    job = lab.start_job("ada", "--gres=gpu:1 --no-requeue")
    lab.inventory["partitions"]["gpu"]["max_time"] = "96h"
    report = lab.deploy()
    assert summaries(report, "head") == ["update /etc/slurm/slurm.conf", "reload slurmctld"]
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
