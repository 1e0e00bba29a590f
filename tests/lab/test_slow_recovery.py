"""A head that is down, or lost, at a site that keeps its files and backups on another node."""

import shutil

import pytest

from tests.lab.driver import HISTORY, deployed_lab
from tests.support import eventually, example, rackwright, rackwright_json

pytestmark = [pytest.mark.lab, pytest.mark.slow]


@pytest.fixture
def lab(tmp_path):
    on_login = {"type": "nfs", "server": "login"}
    site = example() | {
        "mounts": {"/home": on_login, "/vault": dict(on_login)},
        "slurm": {"settings": {"SlurmctldTimeout": "40"}},
        "backup": {"to": "/vault/backups", "keep": 2},
    }
    yield from deployed_lab(tmp_path / "site", site)


def wait_for(lab, what, condition, seconds=240):
    """Like `eventually`, but a failure shows what the backup controller has logged."""
    try:
        return eventually(what, condition, seconds)
    except AssertionError as error:
        log = lab.root("login", "journalctl -u slurmctld | grep -v PersistInit | tail -60").stdout
        raise AssertionError(f"{error}\n{log}") from None


def lose_the_head_for_one_job(lab):
    rackwright("lab", "power", "off", "head")
    lab.hang_up("head")
    submit = "sbatch --parsable -w gpu02 --wrap hostname"
    job = wait_for(lab, "the takeover", lambda: lab.user("grace", submit, status=None).stdout)
    wait_for(lab, "a job under the backup", lambda: lab.job_state(job.strip()) == "COMPLETED")
    assert lab.command("status", status=None)["queue"][0]["user"] == "ada"
    rackwright("lab", "power", "on", "head")
    ping = "scontrol ping | grep -c 'is UP'"
    wait_for(lab, "both controllers", lambda: lab.root("login", ping, None).stdout == "2\n", 600)
    accounted = f"sacct -nX -j {job.strip()} -o State"
    wait_for(lab, "its record", lambda: "COMPLETED" in lab.root("login", accounted, None).stdout)


def test_a_backup_controller_arrives_under_a_job_and_takes_over_twice(lab):
    job = lab.start_job("ada", "-w gpu01 --gres=gpu:1 --no-requeue", "sleep 3000")
    lab.inventory["nodes"][1]["roles"].append("backup-head")
    lab.inventory["slurm"]["state_folder"] = "/vault/queue"
    lab.deploy()
    assert lab.command("plan", "--check")["changes"] == 0

    lose_the_head_for_one_job(lab)
    lose_the_head_for_one_job(lab)
    # Slurm logs this when it has let the head go on before the state was saved.
    assert "Old state possible" not in lab.root("login", "journalctl -u slurmctld").stdout
    assert lab.job_state(job) == "RUNNING"

    lab.inventory["nodes"][1]["roles"].remove("backup-head")
    del lab.inventory["slurm"]["state_folder"]
    lab.deploy()
    assert lab.job_state(job) == "RUNNING"


def test_a_restore_ends_a_newer_job_and_replaces_a_queue_only_when_told_to(lab, tmp_path):
    lab.user("ada", "srun true")
    history = eventually("the record", lambda: lab.root("head", HISTORY).stdout)
    job = lab.start_job("ada", "-w gpu01 --no-requeue", "sleep 3000")
    waiting = lab.submit("grace", "--hold", "echo kept")
    lab.command("backup", "--out", tmp_path / "by-hand.backup")
    lab.command("backup")
    lab.command("backup")
    lab.root("head", "systemctl start rackwright-backup")
    assert len(lab.root("login", "ls /vault/backups").stdout.split()) == 2
    # A scheduled backup from here on would know of the job that has to be newer than all of them.
    lab.root("head", "systemctl stop rackwright-backup.timer rackwright-backup.service")
    later = lab.start_job("grace", "-w gpu02")

    lab.hang_up("head")
    rackwright("lab", "reinstall", "head")
    assert "would end the running jobs" in str(lab.deploy(status=1)["hosts"]["head"]["blockers"])

    # The other admin has the inventory and the key, but secrets.json is lost.
    for name in ("cluster.yaml", "ssh_config", "known_hosts", "secrets.key"):
        shutil.copy(lab.folder / name, tmp_path)
    restore, by_hand = ("restore", tmp_path, "--yes"), ("--from", tmp_path / "by-hand.backup")
    assert f"newer than the backup: {later}" in rackwright(*restore, *by_hand, status=1).stderr
    assert "would end the running jobs" in str(lab.deploy(status=1)["hosts"]["head"]["blockers"])
    assert (tmp_path / "secrets.json").read_text() == (lab.folder / "secrets.json").read_text()
    assert {"accounting", "queue"} <= set(rackwright_json(*restore, "--end-jobs")["restored"])

    assert (lab.job_state(job), lab.job_state(waiting)) == ("RUNNING", "PENDING")
    assert lab.root("head", HISTORY).stdout == history
    lab.root("head", f"scontrol release {waiting}")
    eventually("the waiting job", lambda: lab.job_state(waiting) == "COMPLETED")
    assert lab.user("grace", f"cat slurm-{waiting}.out").stdout == "kept\n"
    assert "--replace" in rackwright(*restore, status=1).stderr
    lab.cancel(job)
    rackwright(*restore, "--replace", "--end-jobs", *by_hand)
    assert lab.job_state(waiting) == "PENDING"
    lab.cancel(job, waiting)
    assert lab.command("verify")["failed"] == 0
