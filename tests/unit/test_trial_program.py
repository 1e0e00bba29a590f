"""How the trial of a slurm.conf reads its controller, which here is a script."""

import itertools
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from rackwright.roles.slurmctld.node import try_controller

UP = "echo Running as primary controller"


@pytest.fixture
def complaint_of(program, tmp_path):
    def attempt(script):
        program("slurmctld", script)
        return try_controller.complaint(tmp_path)

    return attempt


def test_a_controller_that_stays_up_passes_and_is_ended(complaint_of, tmp_path):
    assert complaint_of(f"echo $$ >{tmp_path}/pid; {UP}; exec sleep 600") is None
    assert not Path("/proc", (tmp_path / "pid").read_text().strip()).exists()


def test_one_that_dies_after_it_came_up_fails(complaint_of):
    assert complaint_of(f"{UP}; echo fatal: no plugin") == "fatal: no plugin"


def test_the_complaint_names_the_real_file_and_leaves_out_the_empty_state(complaint_of):
    script = 'echo "error: Could not open node state file"; echo "error: Parse error in $3 line 7"'
    assert complaint_of(script) == "error: Parse error in /etc/slurm/slurm.conf line 7"


def test_one_that_ends_in_silence_has_not_passed(complaint_of):
    assert complaint_of("exit 0") is not None


def test_one_that_never_comes_up_has_not_passed(complaint_of, monkeypatch):
    clock = SimpleNamespace(monotonic=itertools.count(step=30).__next__, sleep=time.sleep)
    monkeypatch.setattr(try_controller, "time", clock)
    assert complaint_of("exec sleep 600") is not None


def test_the_trial_can_reach_no_node_state_or_database():
    config = (
        "SlurmctldHost=head(10.0.0.1)\nstatesavelocation=/state\nAccountingStorageHost=head\n"
        "ResumeProgram=/bin/wake\nMaxJobCount=20.000\n"
        'NodeName=gpu01 NodeAddr=10.0.0.2 CPUs=2\nPartitionName=a AllowQos="x y" Nodes=gpu01\n'
    )
    assert try_controller.LEFT_OUT.sub("", config) == (
        "MaxJobCount=20.000\nNodeName=gpu01 CPUs=2\nPartitionName=a Nodes=gpu01\n"
    )
