import os

import pytest

from rackwright.api import InventoryError, load
from rackwright.cli.main import main
from rackwright.engine.session import Session
from tests.support import example, save
from tests.unit.hosts import fresh_host
from tests.unit.simulation.cluster import Simulation


@pytest.fixture
def lab_inventory():
    """Without `access:`, so that a test turns on only what it is about."""
    return {key: value for key, value in example("lab").items() if key != "access"}


@pytest.fixture
def cluster_from(tmp_path):
    return lambda inventory: load(save(tmp_path, inventory))


@pytest.fixture
def mistakes(cluster_from):
    def find(inventory):
        with pytest.raises(InventoryError) as caught:
            cluster_from(inventory)
        assert all(finding.fix for finding in caught.value.findings)
        return caught.value.findings

    return find


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Puts a shell script of that name first on the PATH."""
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    return lambda name, script: save(tmp_path / "bin", f"#!/bin/sh\n{script}\n", name).chmod(0o755)


@pytest.fixture
def cli(capsys):
    """Runs an offline command in this process: (exit status, output, errors)."""
    return lambda *argv: (main([str(word) for word in argv]), *capsys.readouterr())


@pytest.fixture
def plan(lab_inventory, cluster_from):
    def make(name, only=None, **differences):
        session = Session(cluster_from(lab_inventory), only)
        session.observe(session.run_for(name), fresh_host(**differences), look_for_blockers=True)
        return session.run_for(name)

    return make


@pytest.fixture
def simulation(tmp_path, monkeypatch):
    """A deployed cluster with no guests. Job 7 runs on n1, in the partition `old`."""
    deployed = Simulation(tmp_path, monkeypatch)
    assert deployed.command("deploy")["ok"]
    deployed.world.submit("7", "n1", "old")
    return deployed
