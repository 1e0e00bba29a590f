"""The guards of a restore, on the simulated cluster."""

import pytest

from tests.support import save
from tests.unit.simulation import ssh

# Like Kubernetes's objects, its state is read through a daemon that starts late in a deploy.
LATE_ROLE = """
from rackwright.rolekit.resources import Phase, ProbedTask

def declare(cluster, node):
    yield ProbedTask("objects", Phase.CONTROLLER, ("ask-the-daemon",), lambda answer: [])
"""


@pytest.fixture
def restore(simulation):
    """The command that restores the head, which has just been reinstalled."""
    flags = simulation.back_up()
    simulation.reinstall("head")
    return ("restore", *flags)


def test_a_node_that_cannot_be_asked_about_its_jobs_stops_a_restore(simulation, restore):
    silent = ssh.Fault("n2", 0, ssh.HANGS)
    assert "any job on n2" in simulation.command(*restore, fault=silent)["error"]["cause"]
    assert "slurmctld" not in simulation.world.head.active
    assert simulation.command(*restore, "--end-jobs", fault=silent)["ok"]


def test_a_node_that_is_out_of_service_does_not(simulation, restore):
    simulation.edit(out_of_service={"n2": "no power"})
    assert simulation.command(*restore)["ok"]


def test_a_restore_that_was_cut_short_after_its_load_is_finished_once(simulation, restore):
    fault = simulation.fault_in(restore, "head", "restart -- slurmctld", ssh.FAILS)
    cause = simulation.command(*restore, fault=fault)["error"]["cause"]
    assert "the controller may be stopped" in cause
    assert simulation.command(*restore)["restored"] == ["accounting", "queue"]
    assert list(simulation.world.jobs) == ["7"] and "slurmctld" in simulation.world.head.active
    assert "--replace" in simulation.command(*restore)["error"]["fix"]


def test_a_load_that_never_ran_is_not_taken_for_done(simulation, restore):
    simulation.world.jobs.clear()
    fault = simulation.fault_in(restore, "head", "main()\n load", ssh.FAILS)
    assert "could not load" in simulation.command(*restore, fault=fault)["error"]["cause"]
    # The new controller makes an empty queue and history.
    assert simulation.command("deploy")["ok"]
    assert "--replace" in simulation.command(*restore)["error"]["fix"]


def test_a_refused_restore_leaves_the_guard_against_an_empty_controller(simulation, restore):
    assert "error" in simulation.command(*restore, fault=ssh.Fault("n2", 0, ssh.HANGS))
    (blocker,) = simulation.command("deploy", "--limit", "head")["hosts"]["head"]["blockers"]
    assert "a new, empty controller would end any job on n[1-2]" in blocker["cause"]
    assert "slurmctld" not in simulation.world.head.active
    assert simulation.command(*restore)["ok"]
    assert simulation.command("deploy", "--limit", "head")["ok"]


def test_a_hung_daemon_whose_state_is_to_be_replaced_does_not_block_the_restore(simulation):
    save(simulation.site / "late", LATE_ROLE, "__init__.py")
    simulation.edit(site_roles=["kernel", "late"])
    assert simulation.command("deploy")["ok"]
    replace = ("restore", *simulation.back_up(), "--replace")
    fault = simulation.fault_in(replace, "head", "probe task objects", ssh.TIMES_OUT)
    assert simulation.command(*replace, fault=fault).get("restored") == ["accounting", "queue"]
    fault = simulation.fault_in(("deploy",), "head", "probe task objects", ssh.TIMES_OUT)
    assert not simulation.command("deploy", fault=fault)["ok"]
