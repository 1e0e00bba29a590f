"""What a command does when its lock goes away, on the simulated cluster."""

import gevent
import pytest

from rackwright.engine import access, lock
from rackwright.engine.site import Site
from rackwright.inventory import load
from tests.unit.simulation import ssh
from tests.unit.simulation.cluster import slurm_setting
from tests.unit.simulation.world import SSHD_SETTINGS

GOOD = "MaxJobCount=20000"
ADMINS = {"admins": {"ops": {"uid": 1900}}}


def after_the_change(simulation, monkeypatch, piece, happen):
    """Something happens once n1 has been sent a command or a write with this text."""
    answer = simulation.answer

    def answer_and_watch(machine, verb, request):
        reply = answer(machine, verb, request)
        if machine.name == "n1" and verb == "apply" and piece in str(request):
            happen()
        return reply

    monkeypatch.setattr(simulation, "answer", answer_and_watch)


@pytest.fixture
def node(simulation, monkeypatch):
    """n1 has work in an early phase and in a late one. The head goes down between them."""
    simulation.edit(**ADMINS)
    machine = simulation.world.machines["n1"]
    machine.path(SSHD_SETTINGS).unlink()
    after_the_change(simulation, monkeypatch, "useradd", lambda: simulation.down.add("head"))
    return machine


@pytest.mark.parametrize("limit", ["n1", "head,n1"])
def test_no_phase_starts_without_the_lock(simulation, node, limit):
    report = simulation.command("deploy", "--limit", limit)
    host = report["hosts"]["n1"]
    assert host["status"] == "failed" and "`rackwright deploy --no-lock`" in host["error"]
    assert "because the deploy lock is lost: head cannot be reached" in host["error"]
    assert {change["phase"] for change in host["changes"]} == {"ids"}
    assert "ops" in node.accounts and not node.path(SSHD_SETTINGS).exists()
    assert simulation.command("deploy")["ok"] and node.path(SSHD_SETTINGS).exists()


def test_with_no_lock_the_deploy_goes_on(simulation, node):
    assert simulation.command("deploy", "--limit", "n1", "--no-lock")["ok"]
    assert node.path(SSHD_SETTINGS).exists()


def test_the_nodes_are_rolled_back_without_the_lock(simulation):
    nodes = [simulation.world.machines[name] for name in ("n1", "n2")]
    before = [machine.config for machine in nodes]
    simulation.edit(**slurm_setting(GOOD))
    nodes[0].path(SSHD_SETTINGS).unlink()
    fault = simulation.fault_in(["deploy"], "head", "write /etc/slurm/slurm.conf", ssh.DIES)
    said = simulation.command("deploy", fault=fault)["hosts"]["n1"]["error"]
    assert "previous configuration is back" in said and "the deploy lock is lost" in said
    assert [machine.config for machine in nodes] == before
    assert not nodes[0].path(SSHD_SETTINGS).exists()


def test_a_rejected_configuration_lets_no_other_node_go_on_unlocked(simulation):
    simulation.edit(**slurm_setting(GOOD))
    simulation.reinstall("n2")
    before = simulation.world.machines["n1"].config
    fault = simulation.fault_in(["deploy"], "head", "restart -- slurmctld", ssh.DIES)
    hosts = simulation.command("deploy", fault=fault)["hosts"]
    assert simulation.world.machines["n1"].config == before
    assert "the deploy lock is lost" in hosts["n2"]["error"]


def test_a_configuration_that_the_head_has_run_is_not_rolled_back(simulation):
    simulation.edit(**slurm_setting(GOOD))
    restart = simulation.fault_in(["deploy"], "head", "restart -- slurmctld", ssh.DIES)
    report = simulation.command("deploy", fault=ssh.Fault("head", restart.number + 1, ssh.DIES))
    assert report["hosts"]["n1"]["error"].startswith("stopped before the phase slurmd")
    assert all(GOOD in machine.config for machine in simulation.world.machines.values())


def test_nothing_is_rolled_back_under_another_admins_lock(simulation, monkeypatch):
    simulation.edit(**slurm_setting(GOOD))
    after_the_change(
        simulation, monkeypatch, "slurm.conf", lambda: setattr(simulation, "other_admin", "grace")
    )
    said = simulation.command("deploy")["hosts"]["n1"]["error"]
    assert "another admin is changing the cluster: grace" in said and "--no-lock" not in said
    assert GOOD in simulation.world.machines["n1"].config


@pytest.mark.parametrize(
    "command", [("deploy", "--reboot"), ("upgrade", "--kernel", "--limit", "head")]
)
def test_the_lock_is_taken_again_after_the_head_has_rebooted(simulation, command):
    head = simulation.world.head
    # Both leave work for after the reboot: the first to a deploy, the second to an upgrade.
    simulation.world.machines["n1"].active.pop("slurmd")
    simulation.edit(**ADMINS)
    head.kernel_on_disk = "new" if command[0] == "deploy" else head.kernel
    assert simulation.command(*command)["ok"]
    assert head.boots == 2 and not simulation.world.harm
    steps = [step for step in simulation.steps if step.node == "head"]
    rebooted = next(n for n, step in enumerate(steps) if "systemctl reboot" in str(step.parts))
    assert "lock" in [step.verb for step in steps[rebooted:]]


def test_a_change_to_the_heads_logins_may_cut_the_locks_connection(simulation):
    simulation.edit(**slurm_setting(GOOD))
    simulation.world.head.path(SSHD_SETTINGS).unlink()
    change = simulation.fault_in(["deploy"], "head", f"write {SSHD_SETTINGS}", ssh.LOST_BEFORE)
    verbs = [step.verb for step in simulation.steps if step.node == "head"]
    cut = ssh.Fault("head", verbs.index("lock", change.number), ssh.LOST_BEFORE)
    assert simulation.command("deploy", fault=cut)["ok"]
    assert GOOD in simulation.world.machines["n1"].active["slurmd"]


def test_a_lock_that_was_never_taken_cannot_be_lost(simulation):
    site = Site(load.load(simulation.site), access.Credentials(), print)
    simulation.steps.clear()
    simulation.down.add("head")
    site.session().renew_lock()
    assert simulation.steps == []


def test_renewal_in_the_background_outlasts_a_head_that_is_down(simulation, monkeypatch):
    monkeypatch.setattr(lock, "_RENEW_SECONDS", 0.01)
    told = []
    with Site(load.load(simulation.site), access.Credentials(), told.append).locked():
        simulation.down.add("head")
        with gevent.Timeout(30):
            while not told:
                gevent.sleep(0.01)
            simulation.down.clear()
            simulation.has_lock = False
            while not simulation.has_lock:
                gevent.sleep(0.01)
    assert told == ["head has dropped the deploy lock, until it is back"]
