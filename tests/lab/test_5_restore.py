"""Losing the head of a cluster that is in use."""

import shutil

import pytest

from tests.lab.driver import HISTORY
from tests.support import eventually, rackwright, rackwright_json

pytestmark = pytest.mark.lab


def test_a_second_admin_restores_a_destroyed_head_and_the_job_lives(lab, tmp_path):
    backup = tmp_path / "by-hand.backup"
    lab.command("backup", "--out", tmp_path / "before-any-job.backup")
    lab.user("ada", "srun true")
    history = eventually("the record", lambda: lab.root("head", HISTORY).stdout)
    # /home is lost with the head, so the jobs keep off it.
    job = lab.start_job("ada", "-w gpu01 --no-requeue -D /tmp -o /dev/null", "exec sleep 3000")
    waiting = lab.submit("grace", "--hold -D /tmp -o /dev/null", "true")
    process = eventually("the job", lambda: lab.root("gpu01", "pgrep -u ada sleep", None).stdout)
    lab.command("backup", "--out", backup)

    lab.hang_up("head")
    rackwright("lab", "reinstall", "head")
    assert "would end the running jobs" in str(lab.deploy(status=1)["hosts"]["head"]["blockers"])

    # The other admin has the inventory and the key, but secrets.json is lost.
    for name in ("cluster.yaml", "ssh_config", "known_hosts", "secrets.key"):
        shutil.copy(lab.folder / name, tmp_path)
    restored = rackwright_json("restore", tmp_path, "--yes", "--from", backup)["restored"]
    assert {"accounting", "queue"} <= set(restored)
    assert (tmp_path / "secrets.json").read_text() == (lab.folder / "secrets.json").read_text()
    assert (lab.job_state(job, "head"), lab.job_state(waiting, "head")) == ("RUNNING", "PENDING")
    assert lab.root("gpu01", "pgrep -u ada sleep").stdout == process
    assert lab.root("head", HISTORY).stdout == history
    deploys = rackwright_json("history", tmp_path)["deploys"]
    assert [(one["number"], one["command"]) for one in deploys] == [(2, "restore"), (1, "deploy")]
