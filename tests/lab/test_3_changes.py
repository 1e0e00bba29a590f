"""Editing the inventory of a cluster that is in use."""

import subprocess

import pytest

from tests.lab.driver import statuses, summaries
from tests.support import eventually, new_key, rackwright, rackwright_json, run

pytestmark = pytest.mark.lab


@pytest.mark.slow
def test_keys_mounts_and_users_come_and_go(lab, tmp_path):
    def logs_in(user, key, command="true"):
        options = ("-l", user, "-i", tmp_path / key)
        return lab.ssh("login", command, *options, status=None).returncode == 0

    keys = {name: new_key(tmp_path / name) for name in ("old", "new", "temp", "ops")}
    users = lab.inventory["users"]
    users["ada"]["ssh_keys"] = [keys["old"], keys["new"]]
    name = "Zoë O'Neil $(reboot) {{ x }}"
    users["no"] = {"uid": 2003, "full_name": name, "groups": ["vision"], "ssh_keys": keys["temp"]}
    lab.inventory["admins"] = {"ops": {"uid": 1900, "ssh_keys": [keys["ops"]]}}
    lab.inventory["mounts"]["/data-1"] = {"type": "nfs", "server": "head", "export": "/srv/data"}
    lab.deploy()
    assert logs_in("ada", "old")
    assert logs_in("no", "temp", "touch thesis")
    assert logs_in("ops", "ops", "sudo -n test $HOME = /var/home/ops")
    assert name in lab.root("gpu01", "getent passwd no").stdout
    lab.root("head", "echo kept >/data-1/file")
    assert lab.root("gpu01", "cat /data-1/file").stdout == "kept\n"

    users["ada"]["ssh_keys"] = [keys["new"]]
    del users["no"], lab.inventory["mounts"]["/data-1"]
    planned = summaries(lab.command("plan", "--check", "--limit", "login", status=3), "login")
    assert "lock user no (the files stay)" in planned
    assert logs_in("ada", "old"), "plan changed something"
    # As if the retry timer fired at the worst moment of the deploy.
    retry = "while :; do systemctl start rackwright-mounts; sleep 3; done"
    lab.root("gpu01", f"systemd-run --collect --unit eager sh -c '{retry}'")
    lab.deploy()
    lab.root("gpu01", "systemctl stop eager", status=None)
    assert not logs_in("ada", "old")
    assert logs_in("ada", "new")
    assert not logs_in("no", "temp")
    for node in ("head", "login", "gpu01", "gpu02"):
        left = lab.root(node, "cat /proc/mounts /etc/ssh/rackwright_keys/*; ls /etc/systemd/system")
        assert "data-1" not in left.stdout.replace(r"\x2d", "-")
        assert keys["old"] not in left.stdout
    assert lab.root("login", "getent group vision").stdout.endswith(":ada\n")
    assert "/srv/data" not in lab.root("head", "exportfs -s").stdout
    lab.root("head", "test -e /home/no/thesis && test -s /srv/data/file")


@pytest.mark.slow
def test_verify_names_a_stopped_munge_and_an_edited_gres_conf(lab, tmp_path):
    lab.root("login", "systemctl stop munge")
    lab.root("gpu01", "sed -i 's/0-1/0/' /etc/slurm/gres.conf")
    junit = tmp_path / "checks.xml"
    failed = rackwright("verify", lab.site, "--lab", "--junit", junit, status=1).stdout
    assert "FAILED login: munge is not running" in failed
    assert "FAILED gpu01: /etc/slurm/gres.conf differs from the inventory" in failed
    assert "FAILED gpu02" not in failed
    assert "munge is not running" in junit.read_text()

    report = lab.deploy()
    assert summaries(report, "login") == ["start munge"]
    assert summaries(report, "gpu01") == ["update /etc/slurm/gres.conf", "restart slurmd"]
    assert lab.command("verify", "--limit", "head,login,gpu01")["failed"] == 0


@pytest.mark.slow
def test_a_killed_deploy_completes_with_its_restarts(lab):
    def time_limit():
        return lab.root("login", "sinfo -h -o %l").stdout.strip()

    job = lab.start_job("ada", "--gres=gpu:1")
    lab.inventory["partitions"]["gpu"]["max_time"] = "48h"
    lab.inventory["slurm"] = {"settings": {"KillWait": 31}}
    lab.save()
    argv = ["rackwright", "deploy", str(lab.site), "--lab", "--yes"]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as deploy:
        # The line comes after every file is written, and before the controller's restart is sent.
        assert any("controller:" in line for line in deploy.stderr)
        deploy.kill()

    report = lab.deploy()
    assert summaries(report, "gpu01") == ["restart slurmd"]
    assert time_limit() == "2-00:00:00"
    assert lab.job_state(job) == "RUNNING"


def test_a_change_that_would_end_a_job_is_refused(lab):
    job = lab.start_job("ada", "-w gpu01 --gres=gpu:2")

    def edit(inventory):
        inventory["nodes"][2]["gpus"][0]["count"] = 1

    hosts = rackwright_json("deploy", lab.variant(edit), "--yes", status=1)["hosts"]
    assert f"would end the jobs running here: {job}" in hosts["gpu01"]["blockers"][0]["cause"]
    assert "changing the CPUs or GPUs of gpu01" in hosts["head"]["blockers"][0]["cause"]
    assert not any(host["changes"] for host in hosts.values())
    assert lab.job_state(job) == "RUNNING"


@pytest.mark.slow
def test_a_node_joins_a_live_cluster(lab):
    job = lab.start_job("ada", "-w gpu01")
    lab.root("gpu02", "systemctl stop slurmd && umount /home")

    def without_gpu02(inventory):
        del inventory["nodes"][3]
        inventory["partitions"]["gpu"]["nodes"] = "gpu01"

    rackwright("deploy", lab.variant(without_gpu02), "--yes")
    assert lab.root("login", "sinfo -h -o %N").stdout == "gpu01\n"

    lab.deploy()
    assert lab.user("ada", "srun -w gpu02 hostname").stdout == "gpu02\n"
    assert lab.job_state(job) == "RUNNING"


@pytest.mark.slow
def test_limit_writes_files_that_describe_the_whole_cluster(lab):
    lab.root("login", "rm /etc/slurm/slurm.conf; echo 127.0.0.1 localhost >/etc/hosts")
    assert statuses(lab.deploy("--limit", "login")) == {"login": "changed"}
    assert "gpu[01-02]" in lab.root("login", "cat /etc/slurm/slurm.conf").stdout
    assert "192.0.2.4 gpu02" in lab.root("login", "cat /etc/hosts").stdout


@pytest.mark.slow
def test_a_site_adds_a_role_and_takes_it_away(lab):
    role = lab.site / "motd"
    role.mkdir()
    (role / "__init__.py").write_text(
        "from rackwright.api import File\n"
        "def declare(cluster, node):\n"
        "    yield File('/etc/motd', 'Welcome\\n')\n"
    )
    original = lab.root("login", "cat /etc/motd").stdout
    lab.inventory["site_roles"] = ["motd"]
    lab.deploy("--limit", "login", "--only", "motd")
    assert lab.root("login", "cat /etc/motd").stdout == "Welcome\n"
    del lab.inventory["site_roles"]
    lab.deploy("--limit", "login")
    assert lab.root("login", "cat /etc/motd").stdout == original


@pytest.mark.slow
def test_plain_pyinfra_deploys_and_prints_no_secret(lab, tmp_path):
    from rackwright import api, deploys
    from rackwright.engine.vault import Vault

    hosts = (
        f"from rackwright.api import pyinfra_hosts\nhosts = pyinfra_hosts({str(lab.folder)!r})\n"
    )
    (tmp_path / "inventory.py").write_text(hosts)
    lab.root("login", "echo wrong >/etc/munge/munge.key")
    site = f"{deploys.__path__[0]}/site.py"
    flags = ("--yes", "-vvv", "--debug", "--limit", "login")
    done = run("pyinfra", "inventory.py", site, *flags, cwd=tmp_path)
    eventually("munge", lambda: lab.root("login", "sinfo", status=None).returncode == 0, 30)

    vault = Vault(api.load(lab.folder))
    assert set(vault.names) == {"munge_key", "database_password", "sudo_password"}
    assert vault.get("munge_key").decode() == lab.root("login", "cat /etc/munge/munge.key").stdout
    # sudo logs every command line that it runs.
    logs = "".join(lab.root(node, "journalctl -q -o cat").stdout for node in ("head", "login"))
    assert "COMMAND=" in logs
    for name in vault.names:
        assert vault.get(name).decode() not in done.output + logs, name
