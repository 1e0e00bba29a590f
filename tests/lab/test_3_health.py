"""A lost GPU and a job's leftovers. test_slow_monitoring.py adds the alerts."""

import pytest

from tests.support import eventually, rackwright

pytestmark = pytest.mark.lab


def test_a_node_that_loses_a_gpu_drains_and_returns(lab):
    lab.root("gpu02", "touch /etc/lab/lost-1")
    lab.root("gpu02", "node-health --watch gpu02")
    cause = "rackwright health: GPU 0000:02:00.0 is lost; 1 of 2 are left"
    assert lab.drain_reason("gpu02") == cause
    shown = rackwright("status", lab.site, "--lab", status=1).stdout
    assert (
        f"On gpu02, no job starts, because its health check fails:{cause.partition(':')[2]}"
        in shown
    )
    assert f"next: rackwright exec --lab {lab.site} gpu02 -- node-health" in shown
    lab.root("gpu02", "rm /etc/lab/lost-1")
    eventually("the return", lambda: lab.drain_reason("gpu02") == "none")


@pytest.mark.slow
def test_a_pending_remapping_drains_until_gpu_reset(lab):
    lab.root("gpu02", "echo pending >/etc/lab/remap-0; node-health --watch gpu02")
    assert "GPU 0000:01:00.0 has a row remapping pending" in lab.drain_reason("gpu02")
    lab.root("gpu02", "systemd-run -G -u holder sh -c 'exec sleep 900 </dev/nvidia0'")
    assert "in use by 'sleep'" in lab.root("gpu02", "gpu-reset 0000:01:00.0", status=1).stderr
    lab.root("gpu02", "systemctl stop holder && gpu-reset 0000:01:00.0")
    lab.root("gpu02", "systemctl is-active rackwright-persistence")
    eventually("the return", lambda: lab.drain_reason("gpu02") == "none")


@pytest.mark.slow
def test_the_epilog_clears_the_jobs_gpu_and_no_other(lab):
    def hold(name, user, device):
        lab.root("gpu01", f"systemd-run -G -u {name} --uid {user} sh -c 'exec sleep 900 <{device}'")

    ending, other = (lab.start_job("ada", "-w gpu01 --gres=gpu:1") for _ in range(2))
    started = f"test -e ~ada/slurm-{ending}.out -a -e ~ada/slurm-{other}.out"
    eventually("the prologs", lambda: not lab.root("head", started, status=None).returncode)
    hold("left", "ada", "/dev/nvidia0")
    hold("next-card", "ada", "/dev/nvidia1")
    hold("next-user", "grace", "/dev/nvidia0")
    lab.root("head", f"scancel {ending}")
    eventually("the epilog", lambda: lab.job_state(ending) == "CANCELLED")
    states = lab.root("gpu01", "systemctl is-active left next-card next-user").stdout.split()
    assert (states, lab.job_state(other)) == (["inactive", "active", "active"], "RUNNING")
    lab.cancel(other)
    (vision,) = (row for row in lab.command("usage")["groups"] if row["name"] == "vision")
    assert vision["jobs"] >= 2 and vision["gpu_hours"] > 0
