"""The guards of a deploy, each by name, on the simulated cluster."""

import pytest
from pyinfra.api.connect import connect_all
from pyinfra.api.exceptions import PyinfraError
from pyinfra.api.operations import run_ops
from pyinfra.context import ctx_host, ctx_state

from rackwright import api
from rackwright.blueprints.role import builtin_roles
from rackwright.engine import access, connecting
from rackwright.engine.lockout import UNDO_SECONDS
from rackwright.engine.vault import Vault
from rackwright.inventory import load
from tests.unit.simulation import ssh, world
from tests.unit.simulation.cluster import INVENTORY, NODES, ROLES, slurm_setting
from tests.unit.simulation.programs import Programs
from tests.unit.simulation.world import SSHD_SETTINGS

GOOD = "MaxJobCount=20000"


def configs(simulation):
    return {name: machine.config for name, machine in simulation.world.machines.items()}


def errors(report):
    return {name: host["error"] for name, host in report["hosts"].items()}


def blockers(report, name):
    return [f"{item['cause']}; {item['fix']}" for item in report["hosts"][name]["blockers"]]


def deploy_broken(simulation, node, piece, how=ssh.FAILS):
    return simulation.command("deploy", fault=simulation.fault_in(["deploy"], node, piece, how))


def run_plain_pyinfra(simulation, caplog, only=None):
    cluster = api.load(simulation.site)
    state = connecting.new_state(cluster, cluster.nodes, Vault(cluster), access.Credentials())
    caplog.set_level("INFO", "pyinfra")
    with ctx_state.use(state):
        connect_all(state)
        for host in state.inventory:
            with ctx_host.use(host):
                api.deploy(only)
        run_ops(state)


def test_a_second_deploy_sends_no_change(simulation):
    assert simulation.command("deploy")["changes"] == 0
    assert {step.verb for step in simulation.steps} == {"login", "lock", "read", "history"}


def test_a_failed_host_reports_how_far_it_got_and_the_others_finish(simulation):
    simulation.edit(admins={"ops": {"uid": 1900}})
    hosts = deploy_broken(simulation, "n1", "useradd")["hosts"]
    assert [host["status"] for host in hosts.values()] == ["changed", "failed", "changed"]
    assert "useradd exited with status 1" in hosts["n1"]["error"]
    assert len(hosts["n1"]["changes"]) < len(hosts["n2"]["changes"])
    assert "ops" not in simulation.world.machines["n1"].accounts


@pytest.mark.parametrize(("how", "cause"), [(ssh.HANGS, "timed out"), (ssh.LOST_AFTER, "was lost")])
def test_a_batch_with_no_reply_is_called_neither_done_nor_undone(simulation, how, cause):
    simulation.edit(admins={"ops": {"uid": 1900}})
    host = deploy_broken(simulation, "n1", "useradd", how)["hosts"]["n1"]
    assert cause in host["error"] and "it is not known how far it got" in host["error"]
    assert host["changes"] == []


@pytest.mark.parametrize("failure", [ssh.FAILS, ssh.TIMES_OUT])
def test_a_partition_stays_while_the_queue_cannot_be_read(simulation, failure):
    simulation.edit(partitions={"main": INVENTORY["partitions"]["main"]})
    (blocker,) = blockers(deploy_broken(simulation, "head", "probe jobs", failure), "head")
    assert blocker.startswith("removing partition old may end jobs, and the queue cannot be read")
    assert list(simulation.world.jobs) == ["7"]


def test_a_head_that_fails_before_the_trial_has_not_passed_it(simulation):
    before = configs(simulation)
    simulation.edit(admins={"ops": {"uid": 1900}}, **slurm_setting(world.UNPARSABLE))
    report = deploy_broken(simulation, "head", "useradd")
    assert "could not be tried on head" in errors(report)["n1"]
    assert configs(simulation) == before


def test_a_configuration_that_fails_its_trial_reaches_no_node(simulation):
    before = configs(simulation)
    simulation.edit(**slurm_setting(world.UNPARSABLE))
    said = errors(simulation.command("deploy"))
    assert "MaxJobCount is not a number" in said["head"] and "failed its trial" in said["n1"]
    assert "throwaway" in simulation.command("deploy", "--limit", "n1")["error"]["cause"]
    assert configs(simulation) == before


@pytest.mark.parametrize(
    ("line", "cause"),
    [(world.STOPS["slurmctld"], "the log of slurmctld"), (world.CRASHES, "and then died")],
)
def test_every_node_is_rolled_back_if_the_controller_does_not_stay_up(simulation, line, cause):
    before = configs(simulation)
    simulation.edit(**slurm_setting(line))
    said = errors(simulation.command("deploy"))
    assert cause in said["head"]
    assert all("previous configuration is back" in said[name] for name in NODES)
    assert configs(simulation) == before
    assert simulation.world.head.active["slurmctld"] == before["head"]


def test_a_failed_slurmd_rolls_back_only_its_own_node(simulation):
    before = configs(simulation)
    simulation.edit(**slurm_setting(GOOD))
    said = errors(deploy_broken(simulation, "n1", "restart -- slurmd"))
    assert said["n1"].endswith("previous configuration is back: slurmd failed on the new one")
    assert simulation.world.machines["n1"].active["slurmd"] == before["n1"]
    assert [GOOD in text for text in configs(simulation).values()] == [True, False, True]


def test_a_second_admin_is_told_who_has_the_lock(simulation):
    simulation.edit(**slurm_setting(GOOD))
    simulation.other_admin = "grace@laptop"
    assert "grace@laptop" in simulation.command("deploy")["error"]["cause"]
    assert "apply" not in {step.verb for step in simulation.steps}


def test_a_deploy_with_no_lock_stops_unless_it_is_told_to_go_on(simulation):
    simulation.edit(admins={"ops": {"uid": 1900}})
    slow_head, node = ssh.Fault("head", 0, ssh.HANGS), simulation.world.machines["n1"]
    (blocker,) = blockers(simulation.command("deploy", "--limit", "n1", fault=slow_head), "n1")
    assert "timed out after 10 s" in blocker and "ssh.timeout" in blocker
    assert "--no-lock" in blocker and "ops" not in node.accounts
    assert simulation.command("deploy", "--limit", "n1", "--no-lock", fault=slow_head)["ok"]
    assert "ops" in node.accounts


@pytest.fixture
def locking_out(simulation):
    node = simulation.world.machines["n1"]
    node.path(SSHD_SETTINGS).unlink()
    node.chokes_on_settings = True
    return simulation


def test_a_change_that_refuses_logins_is_undone_at_once(locking_out):
    said = errors(locking_out.command("deploy"))["n1"]
    assert said.startswith("no new login got in") and said.endswith("it has been undone")
    node = locking_out.world.machines["n1"]
    assert not (node.refuses_logins or node.path(SSHD_SETTINGS).exists() or node.timers)


def test_a_node_that_we_have_lost_undoes_a_lockout_by_itself(locking_out):
    said = errors(deploy_broken(locking_out, "n1", f"write {SSHD_SETTINGS}", ssh.LOST_AFTER))
    assert said["n1"].endswith(f"the node undoes it within {UNDO_SECONDS} s")
    node = locking_out.world.machines["n1"]
    assert node.refuses_logins
    locking_out.wait(UNDO_SECONDS)
    assert not (node.refuses_logins or node.path(SSHD_SETTINGS).exists())


def test_a_change_that_lets_logins_in_is_kept(simulation):
    node = simulation.world.machines["n1"]
    node.path(SSHD_SETTINGS).unlink()
    assert simulation.command("deploy")["ok"]
    simulation.wait(UNDO_SECONDS)
    assert node.path(SSHD_SETTINGS).exists()


def test_a_node_reboots_only_when_asked_and_only_after_its_job(simulation):
    node = simulation.world.machines["n1"]
    node.kernel_on_disk = "new"
    assert simulation.command("deploy")["hosts"]["n1"]["status"] == "needs-reboot"
    simulation.wait(60)
    assert (node.boots, simulation.world.drains) == (1, {})
    assert simulation.command("deploy", "--reboot")["ok"]
    assert (node.boots, simulation.world.drains, simulation.world.harm) == (2, {}, [])


def test_a_node_that_does_not_come_back_fails_and_stays_drained(simulation):
    simulation.world.machines["n1"].kernel_on_disk = "new"
    command = ("deploy", "--reboot")
    order = simulation.fault_in(command, "n1", "systemctl reboot", ssh.DIES)
    report = simulation.command(*command, fault=ssh.Fault("n1", order.number + 1, ssh.DIES))
    assert errors(report)["n1"] == "it has not come back 30 minutes after its reboot"
    assert "n1" in simulation.world.drains


def test_no_empty_controller_starts_under_a_job(simulation):
    simulation.reinstall("head")
    (blocker,) = blockers(simulation.command("deploy"), "head")
    assert "would end the running jobs: 7" in blocker
    (blocker,) = blockers(simulation.command("deploy", fault=ssh.Fault("n1", 0, ssh.DIES)), "head")
    assert "any job on n1, which could not be asked" in blocker


def test_plain_pyinfra_starts_no_empty_controller_either(simulation, caplog):
    simulation.reinstall("head")
    with pytest.raises(PyinfraError):
        run_plain_pyinfra(simulation, caplog)
    assert "Blocked on head: a new, empty controller would end the running jobs: 7" in caplog.text
    assert list(simulation.world.jobs) == ["7"] and not simulation.world.head.packages


@pytest.fixture
def new_to_ldap(simulation, monkeypatch):
    """The inventory has gained a directory, and SSSD is not set up yet."""
    roles = tuple(role for role in builtin_roles() if role.name in (*ROLES, "ldap", "logins"))
    monkeypatch.setattr(load, "builtin_roles", lambda: roles)
    ldap = {"servers": ["ldaps://ldap.example.org"], "base": "dc=example", "groups": ["hpc"]}
    simulation.edit(ldap=ldap, access={"job_logins_only": True})
    return simulation


def asks_sssd(simulation):
    return "domains=locks" in simulation.world.machines["n1"].text("/etc/pam.d/sshd")


def test_a_role_is_not_deployed_before_one_that_it_needs(new_to_ldap):
    (blocker,) = blockers(new_to_ldap.command("deploy", "--only", "logins"), "n1")
    assert "--only logins,ldap" in blocker and not asks_sssd(new_to_ldap)
    assert new_to_ldap.command("deploy", "--only", "ldap")["ok"]
    assert new_to_ldap.command("deploy", "--only", "logins")["ok"] and asks_sssd(new_to_ldap)


def test_plain_pyinfra_deploys_a_role_only_with_one_that_it_needs(new_to_ldap, caplog):
    with pytest.raises(PyinfraError):
        run_plain_pyinfra(new_to_ldap, caplog, ["logins"])
    assert "Blocked on n1: sshd would ask SSSD's domain `locks`" in caplog.text
    assert not asks_sssd(new_to_ldap)
    run_plain_pyinfra(new_to_ldap, caplog, ["logins", "ldap"])
    assert asks_sssd(new_to_ldap)


def test_a_deploy_halts_once_another_admin_has_taken_its_lock(simulation, monkeypatch):
    before, answer = configs(simulation), simulation.answer

    def lose_the_lock_at_the_first_change(machine, verb, request):
        if verb == "apply":
            simulation.other_admin = "grace@laptop"
        return answer(machine, verb, request)

    monkeypatch.setattr(simulation, "answer", lose_the_lock_at_the_first_change)
    simulation.edit(admins={"ops": {"uid": 1900}}, **slurm_setting(GOOD))
    assert all("grace@laptop" in error for error in errors(simulation.command("deploy")).values())
    assert configs(simulation) == before


def test_a_controller_that_dies_later_in_the_deploy_fails_it(simulation, monkeypatch):
    def has_crashed(_, machine, unit):
        return unit == "slurmctld" and GOOD in simulation.world.machines["n1"].active["slurmd"]

    simulation.edit(**slurm_setting(GOOD))
    with monkeypatch.context() as patch:
        patch.setattr(world.World, "has_crashed", has_crashed)
        said = errors(simulation.command("deploy"))["head"]
    assert said.startswith("could not keep slurmctld running: it answered at first, and then died")
    (due,) = simulation.command("plan")["hosts"]["head"]["changes"]
    assert due["summary"] == "restart slurmctld"


def test_a_deploy_does_not_pass_over_a_controller_that_keeps_crashing(simulation, monkeypatch):
    properties = Programs._properties

    def just_restarted(programs, unit):
        crashes = (
            f"NRestarts=4\nActiveEnterTimestampMonotonic={int(simulation.world.now) * 10**6}\n"
        )
        return properties(programs, unit) + (crashes if unit == "slurmctld" else "")

    monkeypatch.setattr(Programs, "_properties", just_restarted)
    said = errors(simulation.command("deploy"))["head"]
    assert "it answered at first, and then died" in said and "scancel that job" in said
