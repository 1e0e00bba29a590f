"""The throwaway controller of both Debian releases accepts good configurations, and no others."""

import shlex

import pytest

from rackwright.api import load
from rackwright.engine import rollback
from tests.lab.chroot import DEBIANS, chroot
from tests.support import EXAMPLES, example, save, slurm_example

pytestmark = pytest.mark.lab


@pytest.fixture(scope="module", params=DEBIANS)
def trial(request, tmp_path_factory):
    work = tmp_path_factory.mktemp("trial")
    with chroot(work, request.param, bare=False) as node:

        def attempt(inventory, status):
            inventory |= {"os": request.param, "nvidia": {"driver": "external"}}
            for key in ("containers", "access", "software"):
                inventory.pop(key, None)
            for group in inventory["nodes"]:
                group.pop("os", None)
            command = rollback.trial(load(save(work / "site", inventory)))
            return node.run(shlex.join(command.argv), status, command.stdin).stderr

        yield attempt


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_passes(trial, name):
    assert trial(slurm_example(name), 0) == ""


def test_nodes_that_only_dns_knows_pass(trial):
    nodes = [{"names": "head", "roles": ["head"]}, {"names": "gpu[001-200]"}]
    assert trial({"name": "a", "nodes": nodes}, 0) == ""


@pytest.mark.parametrize(
    ("key", "value"),
    [("SchedulerType", "sched/missing"), ("KillWait", "soon"), ("SelectTypeParameters", "CR_No")],
)
def test_a_bad_setting_is_named(trial, key, value):
    assert value in trial(example() | {"slurm": {"settings": {key: value}}}, 1)
