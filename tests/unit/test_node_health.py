"""When node-health drains a node and lets it back. Slurm's commands and the clock are scripts."""

import re

import pytest

from tests.support import role_program, run, save

DRAIN = "State=DRAIN Reason=rackwright health: a fan has stopped"
UNDRAIN = "State=UNDRAIN"
OURS = "idle+drain rackwright health: a fan has stopped"


@pytest.fixture
def watch(tmp_path, program):
    """One round, at a time, with what sinfo shows. It returns what scontrol was told."""
    text = re.sub(
        r"/(etc|var/lib)/rackwright",
        rf"{tmp_path}/rackwright",
        role_program("health", "node-health.sh"),
    )
    script = save(tmp_path, re.sub(r"(?m)^export PATH=.*", "", text), "node-health")
    program("scontrol", f'shift 2; echo "$@" >>{tmp_path}/told')
    program("sleep", "true")

    def round_at(second, view, is_sick=False, mode="--watch", status=0):
        step = "echo a fan has stopped; exit 1" if is_sick else "true"
        save(tmp_path / "rackwright/health.d", f"#!/bin/sh\n{step}\n", "10-fan").chmod(0o755)
        program("date", f"echo {1_800_000_000 + second}")
        program("sinfo", "exit 1" if view is None else f"echo '{view}'")
        told = save(tmp_path, "", "told")
        run("sh", script, mode, "gpu01", status=status)
        return told.read_text().splitlines()

    return round_at


def test_a_sick_node_is_drained_once_and_returns_when_it_has_been_well_for_a_while(watch):
    assert watch(0, "idle none") == []
    assert watch(0, "idle none", is_sick=True) == [DRAIN]
    assert watch(10, OURS, is_sick=True) == []
    assert watch(29, OURS) == []
    assert watch(30, OURS) == [UNDRAIN]


def test_a_relapse_doubles_the_wait(watch):
    watch(0, "idle none", is_sick=True)
    assert watch(20, OURS) == [UNDRAIN]
    watch(100, "idle none", is_sick=True)
    assert watch(139, OURS) == []
    assert watch(140, OURS) == [UNDRAIN]


def test_an_admins_drain_is_neither_reworded_nor_lifted(watch):
    assert watch(0, "idle+drain new memory", is_sick=True) == []
    assert watch(600, "idle+drain new memory") == []


def test_a_silent_controller_only_delays_the_return(watch):
    watch(0, "idle none", is_sick=True)
    assert watch(600, None) == []
    assert watch(630, OURS) == [UNDRAIN]


def test_no_job_starts_on_a_sick_node(watch):
    assert watch(0, "idle none", mode="--before-job") == []
    assert watch(0, "idle none", is_sick=True, mode="--before-job", status=1) == [DRAIN]


def test_a_run_by_hand_lists_what_was_not_checked(watch, tmp_path):
    step = "#!/bin/sh\necho chatter; echo not checked: the pump\n"
    save(tmp_path / "rackwright/health.d", step, "05-pump").chmod(0o755)
    assert watch(0, "idle none") == []
    assert run("sh", tmp_path / "node-health").output == "not checked: the pump\n"
    assert watch(30, "idle none", is_sick=True) == [DRAIN]
    assert run("sh", tmp_path / "node-health", status=1).output == "a fan has stopped\n"
