"""Datasets, quotas and scratch, on NFS and XFS. test_slow_storage.py has Ceph and the disks."""

import json
import time

import pytest

from tests.support import eventually

pytestmark = [pytest.mark.lab, pytest.mark.slow]


def test_a_dataset_a_quota_and_the_purge(lab):
    lab.inventory["user_folders"] = {"/home": {"quotas": {"grace": "8M"}}}
    lab.inventory["shared_folders"] = {"/home/faces": {"group": "vision", "quota": "16M"}}
    lab.inventory["scratch"] |= {"purge_after": "1s", "warn_before": "1s", "exempt": "*/keep"}
    lab.deploy()
    assert lab.command("plan", "--check", "--limit", "head,gpu01")["changes"] == 0

    assert lab.user("ada", "echo face >/home/faces/a; srun cat /home/faces/a").stdout == "face\n"
    assert "Permission denied" in lab.user("grace", "cat /home/faces/a", status=1).stderr
    fill = "dd if=/dev/zero of=big bs=1M count=20 conv=fsync"
    assert "No space left" in lab.user("grace", fill, status=1).stderr
    (home,) = json.loads(lab.user("grace", "myquota --json; rm big").stdout)
    assert (home["folder"], home["limit"]) == ("/home/grace", 8 * 2**20)
    assert 0 < home["used"] <= home["limit"]

    def purge():
        time.sleep(2)
        lab.root("gpu01", "scratch-purge")
        return lab.root("gpu01", "ls /scratch/users/ada").stdout.split()

    lab.user("ada", "srun -w gpu01 sh -c 'cd $USER_SCRATCH && touch old keep'")
    assert purge() == ["keep", "old"], "the first purge only reports"
    assert "/scratch/users/ada/old" in lab.user("ada", "cat SCRATCH-NOTICE-gpu01-*").stdout
    job = lab.start_job("ada", "-w gpu01")
    assert purge() == ["keep", "old"], "its owner has a job here"
    lab.cancel(job)
    assert purge() == ["keep"]
    log = lab.root("gpu01", "cat /var/log/rackwright-purge/*").stdout
    assert '"deleted": "/scratch/users/ada/old"' in log
    lab.user("ada", "! ls SCRATCH-NOTICE-*")

    del lab.inventory["user_folders"]
    lab.deploy("--limit", "head")
    lab.user("grace", f"{fill} && rm big")


def test_a_jobs_scratch_goes_after_a_timeout(lab):
    script = "touch $SCRATCH/mark /tmp/mark /dev/shm/mark; echo made >made; sleep 900"
    job = lab.start_job("ada", "-w gpu01", script)
    eventually("the files", lambda: not lab.root("head", "test -s ~ada/made", None).returncode)
    find = "find /scratch /tmp /dev/shm -name mark -printf '%H\\n'"
    assert lab.root("gpu01", find).stdout.split() == ["/scratch", "/scratch"]
    lab.root("head", f"scontrol update JobId={job} EndTime=now+2")
    eventually("the timeout", lambda: lab.job_state(job) == "TIMEOUT")
    assert lab.root("gpu01", find).stdout == ""


def test_a_job_that_finds_a_fault_goes_elsewhere_and_an_admins_drain_stays(lab):
    def watch():
        lab.root("gpu01", "node-health --watch gpu01")

    step = "/etc/rackwright/health.d/99-site"
    # The service too: a run that is under way would find the fault before the job does.
    lab.root("gpu01", "systemctl stop rackwright-health.timer rackwright-health.service")
    lab.root("gpu01", f"echo 'echo fan; false' >{step}; chmod +x {step}")
    job = lab.user("ada", "sbatch --parsable -w gpu01 --wrap hostname").stdout.strip()
    eventually("the drain", lambda: lab.drain_reason("gpu01") == "rackwright health: fan")
    eventually("the requeue", lambda: lab.job_state(job) == "PENDING")
    lab.root("head", f"scontrol update JobId={job} ReqNodeList= StartTime=now")
    eventually("the job", lambda: lab.job_state(job) == "COMPLETED")
    assert lab.user("ada", f"cat slurm-{job}.out").stdout == "gpu02\n"
    lab.root("head", "scontrol update NodeName=gpu01 State=DRAIN Reason=mine")
    watch()
    lab.root("gpu01", f"rm {step}; echo 0 >/var/lib/rackwright-health/drained")
    watch()
    assert lab.drain_reason("gpu01") == "mine"
