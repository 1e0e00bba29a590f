"""Saving a cluster that is in use, and returning to it."""

import time

import pytest

from tests.lab.driver import LabDriver
from tests.support import eventually, rackwright, rackwright_json

pytestmark = pytest.mark.lab


def test_a_snapshot_brings_back_a_running_job_and_its_files(lab):
    job = lab.start_job("ada", "-w gpu01 --gres=gpu:1", "echo draft >thesis; exec sleep 1500")
    sleeper = "pgrep -u ada -x sleep"
    process = eventually("the job's process", lambda: lab.root("gpu01", sleeper, None).stdout)
    rackwright("lab", "power", "off", "gpu02")
    rackwright("lab", "snapshot", "in-use")
    lab.user("ada", f"rm thesis; scancel {job}")

    refused = rackwright("lab", "revert", "in-us", status=1).stderr
    assert "there is no snapshot in-us" in refused and "use in-use" in refused
    assert lab.root("head", "ls /home/ada/thesis", status=2).stdout == ""
    rackwright("lab", "down")
    assert rackwright_json("lab", "status")["snapshots"] == ["in-use"]
    rackwright("lab", "revert", "in-use")

    lab = LabDriver(lab.site)
    assert (lab.job_state(job), lab.root("gpu01", sleeper).stdout) == ("RUNNING", process)
    assert lab.user("ada", "srun -w gpu01 cat thesis").stdout == "draft\n"
    assert abs(int(lab.root("gpu01", "date +%s").stdout) - time.time()) < 10
    assert lab.command("plan", "--check", "--limit", "gpu01")["changes"] == 0
    lab.ssh("gpu02", "true", status=255)
