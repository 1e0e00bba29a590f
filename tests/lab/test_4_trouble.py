"""First contact, and machines that are not as they should be."""

import shutil

import pytest

from rackwright.api import load
from rackwright.common import admin
from rackwright.engine.vault import Vault
from tests.lab.driver import molecule, running, statuses, summaries
from tests.support import eventually, new_key, rackwright, rackwright_json, run

pytestmark = pytest.mark.lab


def causes(report, host):
    return "\n".join(blocker["cause"] for blocker in report["hosts"][host]["blockers"])


@pytest.mark.slow
def test_an_unreachable_node_is_named_and_the_others_finish(lab):
    lab.root("gpu02", "systemctl stop ssh")
    lab.root("login", "chmod 600 /etc/hostname")
    done = rackwright("deploy", lab.site, "--lab", "--yes", status=1)
    checked = lab.command("verify", "--limit", "gpu02", status=1)
    assert "gpu02       unreachable" in done.stdout
    assert lab.root("login", "stat -c %a /etc/hostname").stdout == "644\n"
    assert (checked["passed"], checked["failed"]) == (0, 1)


def test_every_hosts_blockers_are_reported_and_nothing_changes(lab):
    def edit(inventory):
        inventory["users"]["lin"] = {"uid": 2050}
        inventory["mounts"]["/opt"] = {"type": "nfs", "server": "head"}
        inventory["nodes"][3] |= {"cpus": 8, "memory": "64G"}
        inventory["nodes"][3]["gpus"][0]["count"] = 4

    lab.root("login", "touch /opt/results")
    lab.root("gpu01", "useradd --uid 2050 squatter")
    report = rackwright_json("deploy", lab.variant(edit), "--yes", status=1)

    assert "mounting /opt would hide what is in it: 'results'" in causes(report, "login")
    assert "uid 2050, meant for lin, belongs to user squatter" in causes(report, "gpu01")
    for expected in ("2 CPUs, not 8", "MiB of memory", "has 2 x a100-sxm4-80gb, not 4 x"):
        assert expected in causes(report, "gpu02")
    assert report["changes"] == 0
    lab.root("head", "id lin", status=1)


@pytest.fixture
def checkout(lab, tmp_path):
    """Another admin's copy of the lab's inventory, keys and secrets."""
    for name in ("cluster.yaml", "ssh_config", "known_hosts", "secrets.json", "secrets.key"):
        shutil.copy(lab.folder / name, tmp_path)
    return tmp_path


@pytest.mark.slow
def test_a_changed_host_key_is_refused(lab, checkout):
    lines = (checkout / "known_hosts").read_text().splitlines()
    forged = "".join(f"{line.split()[0]} {new_key()}\n" for line in lines)
    (checkout / "known_hosts").write_text(forged)
    report = rackwright_json("deploy", checkout, "--yes", "--limit", "login", status=1)
    assert "the host key is not the one" in causes(report, "login")
    assert (checkout / "known_hosts").read_text() == forged


@pytest.mark.slow
def test_passwords_for_ssh_and_sudo(lab, checkout):
    def plan(status):
        return rackwright_json("plan", checkout, "--limit", "login", status=status)

    password = Vault(load(checkout)).get("sudo_password").decode()
    new_key(checkout / "stranger")
    config = checkout / "ssh_config"
    config.write_text(config.read_text().replace(f"{lab.folder}/key", f"{checkout}/stranger"))
    assert "the SSH login was refused" in causes(plan(1), "login")

    rackwright("secrets", "set", "ssh_password", checkout, stdin=password)
    assert statuses(plan(0)) == {"login": "unchanged"}
    rackwright("secrets", "set", "sudo_password", checkout, stdin="wrong\n")
    assert "sudo refused the password" in causes(plan(1), "login")


@pytest.mark.slow
def test_a_checkout_without_the_secrets_cannot_replace_them(lab, checkout):
    password = Vault(load(checkout)).get("sudo_password").decode()
    (checkout / "secrets.json").unlink()
    rackwright("secrets", "set", "sudo_password", checkout, stdin=password)
    report = rackwright_json("deploy", checkout, "--yes", "--limit", "login", status=1)
    assert "deployed with other secrets" in causes(report, "login")
    assert Vault(load(checkout)).names == ["sudo_password"]


@pytest.mark.slow
def test_a_node_crashes_boots_without_storage_and_recovers_by_itself(lab):
    lab.start_job("ada", "-w gpu01 --no-requeue", "touch $SCRATCH/left /tmp/left; sleep 1500")
    left = "find /scratch -name left"
    eventually("the job's files", lambda: len(lab.root("gpu01", left).stdout.split()) == 2)
    # With no device file after the boot, slurmd depends on its unit making them.
    lab.root("gpu01", "sed -i /make-gpus/d /usr/local/sbin/lab-guest; sync")
    lab.user("grace", "echo before >through-the-outage", "gpu02")
    lab.root("head", "systemctl stop nfs-server")
    lab.root("gpu02", "systemd-run --uid grace sh -c 'echo during >>~/through-the-outage'")
    lab.crash("gpu01")
    # login still has the dead mount.
    assert lab.ssh("login", "pwd").stdout == "/var/home/installer\n"
    assert statuses(lab.command("plan", "--limit", "login")) == {"login": "unchanged"}
    restarts = "systemctl show --value -p NRestarts slurmd"
    eventually("slurmd to try", lambda: int(lab.root("gpu01", restarts).stdout))
    lab.root("gpu01", "! grep ' /home ' /proc/mounts && ! pgrep -x slurmd")
    assert "not permitted" in lab.root("gpu01", "mkdir /home/stray", status=1).stderr
    assert lab.root("gpu01", left).stdout == ""
    eventually("the drain", lambda: "/home does not answer" in lab.drain_reason("gpu02"))
    lab.root("head", "systemctl start nfs-server")
    # After a short outage, Slurm may not have noticed yet that this node was gone.
    is_up = "systemctl is-active slurmd"
    eventually("slurmd", lambda: lab.root("gpu01", is_up, None).stdout == "active\n", 400)
    for node in ("gpu01", "gpu02"):
        eventually(f"{node} to return", lambda node=node: lab.drain_reason(node) == "none", 400)
    assert statuses(lab.command("plan", "--limit", "gpu01")) == {"gpu01": "unchanged"}
    assert "GPU 0" in lab.user("ada", "srun -w gpu01 --gres=gpu:1 nvidia-smi -L").stdout
    assert lab.user("grace", "srun -w gpu02 cat through-the-outage").stdout == "before\nduring\n"


@pytest.mark.slow
def test_a_bad_configuration_never_replaces_the_good_one(lab):
    def deploy(settings, *flags):
        variant = lab.variant(lambda it: it.setdefault("slurm", {}).update(settings=settings))
        return rackwright_json("deploy", variant, "--yes", *flags, status=1)

    def node_state():
        return lab.root("gpu01", "pgrep -x slurmd; cat /etc/slurm/slurm.conf").stdout

    job, before = lab.start_job("ada", "-w gpu01"), node_state()
    hosts = deploy({"SchedulerType": "sched/missing"})["hosts"]
    assert "throwaway controller" in hosts["head"]["error"]
    assert "sched/missing" in hosts["head"]["error"]
    assert "failed its trial" in hosts["gpu01"]["error"]
    assert "sched/missing" in str(deploy({"SchedulerType": "sched/missing"}, "--limit", "gpu01"))
    assert node_state() == before

    # The trial has no accounting, so only the real controller can refuse this.
    hosts = deploy({"AccountingStorageTRES": "nonsense"})["hosts"]
    assert "could not restart slurmctld" in hosts["head"]["error"]
    assert all("previous configuration is back" in host["error"] for host in hosts.values())
    assert node_state() == before

    # And only slurmd this.
    hosts = deploy({"TaskPlugin": "task/missing"}, "--limit", "gpu01")["hosts"]
    assert "previous configuration is back" in hosts["gpu01"]["error"]
    lab.root("gpu01", "scontrol show slurmd && ! grep missing /etc/slurm/slurm.conf")
    assert lab.job_state(job) == "RUNNING"
    lab.cancel(job)

    lab.deploy()
    assert lab.command("verify")["failed"] == 0


@pytest.mark.slow
def test_two_admins_cannot_deploy_at_once(lab):
    lab.root("gpu01", "chmod 600 /etc/hostname")
    lab.root("gpu01", "systemd-run --collect --unit slow flock /var/lib/rackwright sleep 600")
    with running(lab, "reading", "deploy", "--limit", "gpu01"):
        held = "lslocks --notruncate | grep -q rackwright-deploy"
        eventually("the lock", lambda: not lab.root("head", held, None).returncode)
        refusal = lab.deploy("--limit", "login", status=1)["error"]["cause"]
    lab.root("gpu01", "systemctl stop slow")
    assert f"another admin is changing the cluster: {admin.name_and_machine()} (pid" in refusal
    assert statuses(lab.deploy("--limit", "gpu01")) == {"gpu01": "changed"}


@pytest.mark.slow
def test_a_node_out_of_service_fails_no_deploy(lab):
    lab.root("gpu02", "systemctl stop ssh")
    lab.command("drain", "gpu02", "--reason", "new fan; $(reboot)")
    assert lab.drain_reason("gpu02") == "rackwright drain: new fan; $(reboot)"
    assert statuses(lab.deploy())["gpu02"] == "out-of-service"
    assert lab.command("resume", "gpu[01-02]")["nodes"] == ["gpu02"]
    assert statuses(lab.deploy(status=1))["gpu02"] == "unreachable"
    # The shared connection is the only way back in, and it closes after ten idle minutes.
    lab.root("gpu02", "! systemctl is-active ssh")
    lab.inventory["out_of_service"] = {"gpu02": "no power supply"}
    assert summaries(lab.deploy(), "head") == ["take gpu02 out of service"]
    assert lab.command("plan", "--check")["changes"] == 0
    assert lab.command("verify", "--limit", "gpu[01-02]")["failed"] == 0
    lab.root("gpu02", "systemctl start ssh")
    del lab.inventory["out_of_service"]
    lab.deploy()
    assert lab.drain_reason("gpu02") == "none"


def test_lab_down_leaves_nothing_behind(lab):
    def guests():
        return run(
            "pgrep", "-f", "qemu-system.* -name (head|login|gpu0)", status=None
        ).stdout.split()

    ours = [
        pid
        for pid in guests()
        if run("readlink", f"/proc/{pid}/cwd").stdout.startswith(str(lab.folder))
    ]
    assert len(ours) == 4
    (lab.folder / "lab.json").unlink()  # as after a crash in the middle of `lab up`
    molecule("destroy", lab.site)
    assert not set(ours) & set(guests())
    assert not lab.folder.exists()
    assert "192.0.2.254" not in run("ip", "address").stdout
