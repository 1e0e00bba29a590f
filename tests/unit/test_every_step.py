"""Each remote step of a deploy, an upgrade and a restore is broken in turn.

Each time, nothing unsafe may follow, the report has to be true, and the same command has to bring
the cluster to the state that it reaches with no fault. `--slow` tries every variant of each fault.
"""

import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import pytest

from rackwright.engine.lockout import UNDO_SECONDS
from tests.unit.simulation import ssh, world
from tests.unit.simulation.cluster import INVENTORY, NODES, slurm_setting
from tests.unit.simulation.world import SSHD_SETTINGS

SEED = 14


@dataclass
class Scenario:
    command: tuple[str, ...]
    # For a command that has to fail even with no fault: what the admin does before the rerun.
    mend: Callable[[], object] | None = None


def deploy(simulation):
    simulation.edit(admins={"ops": {"uid": 1900}}, **slurm_setting("MaxJobCount=20000"))
    simulation.world.machines["n1"].path(SSHD_SETTINGS).unlink()
    return Scenario(("deploy",))


def first_deploy(simulation):
    simulation.world.jobs.clear()
    for name in NODES:
        simulation.reinstall(name)
    return Scenario(("deploy",))


def deploy_with(simulation, bad_line):
    simulation.edit(**slurm_setting(bad_line))
    return Scenario(("deploy",), lambda: simulation.edit(**slurm_setting("MaxJobCount=20000")))


def failed_trial(simulation):
    return deploy_with(simulation, world.UNPARSABLE)


def rollback(simulation):
    return deploy_with(simulation, world.STOPS["slurmctld"])


def removal_under_a_job(simulation):
    simulation.edit(partitions={"main": INVENTORY["partitions"]["main"]})
    return Scenario(("deploy",), simulation.edit)


def lockout(simulation):
    node = simulation.world.machines["n1"]
    node.path(SSHD_SETTINGS).unlink()
    node.chokes_on_settings = True
    return Scenario(
        ("deploy",), lambda: setattr(simulation.world.machines["n1"], "chokes_on_settings", False)
    )


def reboot(simulation):
    simulation.world.machines["n1"].kernel_on_disk = "new"
    return Scenario(("deploy", "--reboot", "--limit", "n1"))


def upgrade(simulation):
    return Scenario(("upgrade", "--kernel", "--limit", "n1"))


def slurm_upgrade(simulation):
    return Scenario(("upgrade", "--slurm", "--batch", "2"))


def restore(simulation):
    flags = simulation.back_up()
    simulation.reinstall("head")
    return Scenario(("restore", *flags))


def restore_under_a_newer_job(simulation):
    flags = simulation.back_up()
    simulation.world.submit("8", "n2")
    simulation.reinstall("head")
    return Scenario(("restore", *flags), lambda: simulation.world.jobs.pop("8"))


# At each step, these meet a failure, a time-out and a lost connection, each in a seeded variant.
MAIN = (deploy, upgrade, restore)
# These meet every variant.
SHORT = (removal_under_a_job, reboot)
# These meet one seeded fault at each step.
OTHERS = (first_deploy, failed_trial, rollback, lockout, slurm_upgrade, restore_under_a_newer_job)


def faults_at(step, number):
    """The variants of a failure, of a time-out and of a lost connection."""

    def faults(how, parts=("",)):
        return [ssh.Fault(step.node, number, how, part) for part in dict.fromkeys(parts)]

    lost = [*faults(ssh.LOST_BEFORE), *faults(ssh.DIES)]
    if step.verb == "login":
        return [faults(ssh.FAILS), faults(ssh.HANGS), lost]
    kinds = [
        faults(ssh.FAILS, step.parts),
        [*faults(ssh.TIMES_OUT, step.parts), *faults(ssh.HANGS) * max(1, len({*step.parts}))],
        [*lost, *faults(ssh.LOST_AFTER)],
    ]
    return [kind for kind in kinds if kind]


def chosen_faults(steps, prepare, is_thorough):
    chance, numbers = random.Random(f"{SEED} {prepare.__name__}"), Counter()
    for step in sorted(steps, key=lambda step: step.node):
        kinds = faults_at(step, numbers[step.node])
        numbers[step.node] += 1
        if is_thorough or prepare in SHORT:
            yield from dict.fromkeys(fault for kind in kinds for fault in kind)
        else:
            yield from map(chance.choice, kinds if prepare in MAIN else [chance.choice(kinds)])


def state_of(simulation):
    """All that a user or a later deploy could notice."""
    state = {"drains": dict(simulation.world.drains), "jobs": sorted(simulation.world.jobs)}
    for name, machine in simulation.world.machines.items():
        for key in ("packages", "accounts", "enabled", "active", "kernel", "has_history"):
            state[f"{name} {key}"] = getattr(machine, key).__class__(getattr(machine, key))
        for file in machine.path("/etc").rglob("*"):
            state[str(file)] = file.is_file() and file.read_bytes()
        # A unit has read slurm.conf at its start, but only Slurm's daemons go by it.
        state[f"{name} active"] = {u: "slurm" in u and t for u, t in machine.active.items()}
        del state[f"{name} active"]["slurmdbd" if name == "head" else "munge"]
        state[f"{name} active"].pop("ssh", None)
    return state


def differences(simulation, goal):
    state = state_of(simulation)
    return sorted(key for key in state.keys() | goal.keys() if state.get(key) != goal.get(key))


def problems_in(report):
    hosts = report.get("hosts", {}).items()
    return report.get("error") or {name: host["error"] or host["blockers"] for name, host in hosts}


def check_hosts(simulation, report, old_configs):
    for name, host in report.get("hosts", {}).items():
        machine, error = simulation.world.machines[name], host["error"] or ""
        if "previous configuration is back" in error or "left as it is" in error:
            assert machine.config == old_configs[name], error
        if "previous configuration is back" in error and name == "head":
            assert machine.active.get("slurmctld") == old_configs[name], error
        if "the new one did not run" in error:
            assert simulation.world.head.active.get("slurmctld") in (None, old_configs["head"])
        if "it has been undone" in error:
            assert not machine.refuses_logins and not machine.text(SSHD_SETTINGS), error
        if host["status"] in ("failed", "unreachable"):
            assert error


def try_fault(simulation, scenario, fault, goal):
    old_configs = {name: machine.config for name, machine in simulation.world.machines.items()}
    had_controller = simulation.world.layout is not None
    report = simulation.command(*scenario.command, fault=fault)
    assert sum(step.node == fault.node for step in simulation.steps) > fault.number, "not reached"

    check_hosts(simulation, report, old_configs)
    if had_controller and simulation.world.layout is None:
        said = str(problems_in(report))
        assert "controller" in said or "slurmctld" in said, (
            f"the controller is down, unsaid: {said}"
        )
    if report["ok"]:
        assert not scenario.mend, "it only claimed success"
        assert not differences(simulation, goal), "it only claimed success"
    simulation.wait(UNDO_SECONDS)
    assert not simulation.world.harm
    assert not any(machine.refuses_logins for machine in simulation.world.machines.values())
    if report["ok"]:
        return

    if scenario.mend:
        scenario.mend()
    rerun = simulation.command(*scenario.command)
    assert rerun["ok"], f"after {problems_in(report)}, the rerun said {problems_in(rerun)}"
    assert not simulation.world.harm
    assert not differences(simulation, goal), f"after {problems_in(report)}"
    for name, host in {} if scenario.mend else report.get("hosts", {}).items():
        if host["status"] in ("changed", "unchanged"):
            assert not rerun["hosts"][name]["changes"], f"{name} was said to be done"


@pytest.mark.parametrize("prepare", [*MAIN, *SHORT, *OTHERS])
@pytest.mark.parametrize(
    "is_thorough",
    [pytest.param(False, id="seeded"), pytest.param(True, id="all", marks=pytest.mark.slow)],
)
def test_a_fault_at_every_step(simulation, prepare, is_thorough):
    scenario = prepare(simulation)
    revert = simulation.save()
    report, steps = simulation.command(*scenario.command), simulation.steps
    assert report["ok"] == (scenario.mend is None), report
    if scenario.mend:
        scenario.mend()
        assert simulation.command(*scenario.command)["ok"]
    assert not simulation.world.harm
    assert simulation.command("plan")["changes"] == 0
    goal, failures = state_of(simulation), []

    faults = list(chosen_faults(steps, prepare, is_thorough))
    assert len(faults) >= len(steps) > len(NODES)
    for fault in faults:
        revert()
        try:
            try_fault(simulation, scenario, fault, goal)
        except AssertionError as error:
            step = f"step {fault.number} of {fault.node} {fault.how} {fault.part[:60]!r}"
            line = error.__traceback__.tb_next.tb_lineno
            failures.append(f"{step}: line {line}: {str(error)[:900]}")
    if failures:
        pytest.fail("\n\n".join(failures), pytrace=False)
