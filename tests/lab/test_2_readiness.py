"""Whether `status` and `verify` tell the truth about a cluster that looks well and is not."""

import pytest

from tests.support import eventually, rackwright

pytestmark = pytest.mark.lab


def problems(lab):
    found = lab.command("status", status=None)["problems"]
    return "\n".join(f"{problem['node']}: {problem['cause']}" for problem in found)


def the_job(lab, status=0):
    checks = lab.command("verify", "--limit", "gpu01", status=status)["checks"]
    (check,) = (check for check in checks if check["check"] == "a users job runs")
    return check["outcome"], check["message"]


def test_status_is_green_only_while_a_user_could_submit(lab):
    assert problems(lab) == ""
    lab.root("login", "echo Nonsense=1 >>/etc/slurm/slurm.conf")
    assert "login: sbatch fails as " in problems(lab)

    lab.root("head", "pkill -KILL -x slurmctld")
    eventually("a restart", lambda: not lab.root("head", "scontrol ping", None).returncode)
    assert "head: slurmctld failed, and was restarted" in problems(lab)

    # Root can still write to a disk that is full for everybody else.
    lab.root("head", "fallocate -l $(df -B1 --output=avail /var | tail -1) /var/filler")
    assert "head: no job can be saved in /var/" in problems(lab)


@pytest.mark.slow
def test_status_names_a_job_that_can_never_start(lab):
    lab.start_job("ada", "-w gpu01 --gres=gpu:2 -t 10")
    long = lab.submit("grace", "-w gpu01 --gres=gpu:1 -t 70:00:00")
    assert problems(lab) == ""
    lab.inventory["partitions"]["gpu"]["max_time"] = "48h"
    lab.deploy("--limit", "head")
    stranded = f"more time than their partition allows: {long} of grace"
    eventually("the scheduler to see it", lambda: stranded in problems(lab))


def test_verify_runs_a_users_job_and_finds_a_node_that_does_not_confine_it(lab):
    said = rackwright("verify", lab.site, "--lab", "--limit", "gpu01").stdout
    assert "SKIPPED gpu01: gpu01 has no libcuda.so.1" in said
    assert "no driver and no CUDA" in said.partition("skipped\nWhat the lab left out:")[2]
    record = "sacct -anPX --name rackwright-verify -o User,NodeList,AllocTRES"
    assert lab.root("head", record).stdout.startswith("ada|gpu01|")
    assert "gres/gpu=1" in lab.root("head", record).stdout

    hog = lab.start_job("grace", "-w gpu01 --gres=gpu:2")
    assert the_job(lab) == ("skipped", "no GPU of this group is free")
    lab.cancel(hog)

    lab.root("gpu01", "sed -i /ConstrainDevices/d /etc/slurm/cgroup.conf; systemctl restart slurmd")
    outcome, message = the_job(lab, status=1)
    assert (outcome, message.count("'open'")) == ("failed", 2)


@pytest.mark.slow
def test_a_script_that_a_power_cut_emptied_costs_only_its_own_job(lab):
    emptied, sound = (lab.submit("ada", "--hold", "true") for _ in range(2))
    lab.root("head", "systemctl stop slurmctld")
    script = f"$(find /var -path '*/job.{emptied}/script')"
    lab.root("head", f"script={script}; : >$script; touch -d '-1 minute' $script")
    lab.root("head", "systemctl start slurmctld")
    lab.user("ada", f"scontrol release {sound}")
    lab.wait_for(sound, "COMPLETED")
    lab.wait_for(emptied, "FAILED")
    assert lab.root("head", "systemctl show --value -p NRestarts slurmctld").stdout == "0\n"


@pytest.mark.slow
def test_a_job_that_was_sent_to_a_dead_slurmd_is_released_and_no_other(lab):
    alive = lab.start_job("grace", "-w gpu01 --gres=gpu:1", "echo >begun; sleep 1500")
    eventually("its prolog", lambda: not lab.user("grace", "cat begun", status=None).returncode)
    lab.root("gpu01", "systemctl stop slurmd")
    srun = "srun -J lost -w gpu01 --gres=gpu:1 true"
    lab.root("login", f"systemd-run --unit lost --uid ada {srun}")

    def lost():
        return lab.root("login", "squeue -h -n lost -o '%T %r'").stdout

    eventually("the allocation", lambda: lost() == "RUNNING Prolog\n")
    silent = "sinfo -hN --dead -o %N"
    eventually("a failed launch", lambda: lab.root("head", silent).stdout == "gpu01\n")
    lab.root("gpu01", "systemctl start slurmd")
    eventually("the release", lambda: lost() == "")
    eventually("srun to end", lambda: lab.root("login", "pgrep -x srun", None).returncode)
    assert lab.job_state(alive) == "RUNNING"
