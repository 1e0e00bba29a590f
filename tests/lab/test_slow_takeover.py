"""A cluster that the first release deployed and backed up, in the hands of today's code."""

import json
import os
import sys

import pytest

from rackwright.lab import lifecycle
from rackwright.model.systems import SYSTEMS
from tests.lab.driver import HISTORY, own_lab, statuses
from tests.support import ROOT, eventually, example, rackwright, run

pytestmark = [pytest.mark.lab, pytest.mark.slow]
FIRST_RELEASE = "abb5f2a"


@pytest.fixture
def released(tmp_path):
    """Runs a command of the first release, from this checkout's history."""
    code = tmp_path / "released"
    code.mkdir()
    run("git", "-C", ROOT, "archive", "--output", tmp_path / "code.tar", FIRST_RELEASE)
    run("tar", "-C", code, "-xf", tmp_path / "code.tar")

    def command(*argv):
        there = {"cwd": code, "env": os.environ | {"PYTHONPATH": str(code)}}
        return json.loads(run(sys.executable, "-m", "rackwright", *argv, "--json", **there).stdout)

    return command


@pytest.fixture
def lab(tmp_path):
    site = example()
    site["nodes"][2] |= {"names": "gpu01", "address": "192.0.2.3"}
    on_login = {"type": "nfs", "server": "login"}
    site |= {
        "partitions": {"gpu": {}},
        "mounts": {"/home": on_login, "/vault": dict(on_login)},
        "backup": {"to": "/vault/backups"},
    }
    yield from own_lab(tmp_path / "site", site)


def test_a_job_outlives_the_takeover_and_a_restore_from_the_old_backup(released, lab, tmp_path):
    # The first release installs this for its backups.
    lifecycle.running().offer(SYSTEMS["debian-13"], {"openssl"}, print)
    # It could not replace the stock time daemon, so its admins did that by hand.
    for node in ("head", "login", "gpu01"):
        lab.root(node, "apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y chrony")
    released("deploy", lab.folder, "--yes")
    lab.user("ada", "srun true")
    history = eventually("the record", lambda: lab.root("head", HISTORY).stdout)
    job = lab.start_job("ada", "--gres=gpu:1 --no-requeue", "exec sleep 6000")
    waiting = lab.submit("grace", "--hold", "echo kept")
    sleeper = "pgrep -u ada -x sleep"
    process = eventually("the job's process", lambda: lab.root("gpu01", sleeper, None).stdout)
    backup = tmp_path / "format-1.backup"
    released("backup", lab.folder, "--out", backup)
    assert json.loads(run("tar", "-xOf", backup, "about.json").stdout)["format"] == 1

    def assert_nothing_is_lost():
        assert (lab.job_state(job), lab.job_state(waiting)) == ("RUNNING", "PENDING")
        assert lab.root("gpu01", sleeper).stdout == process
        assert lab.root("head", HISTORY).stdout == history

    assert set(statuses(lab.deploy()).values()) == {"changed"}
    assert lab.command("plan", "--check")["changes"] == 0
    assert_nothing_is_lost()

    lab.hang_up("head")
    rackwright("lab", "reinstall", "head")
    lab.command("restore", "--yes", "--from", backup)
    assert_nothing_is_lost()
    lab.root("head", f"scontrol release {waiting}")
    lab.wait_for(waiting, "COMPLETED")
    assert lab.user("grace", f"cat slurm-{waiting}.out").stdout == "kept\n"
    assert lab.command("verify")["failed"] == 0
