"""What `init` writes keeps strangers out, and `check` says so where an inventory does not."""

import json

import jsonschema
import pytest

from rackwright.api import load
from rackwright.blueprints import blueprint
from rackwright.inventory.load import check
from rackwright.inventory.schema import schema_text
from rackwright.lab.scale import scale_down
from rackwright.roles.firewall.table import RULES
from tests.support import EXAMPLES, save


def paths_on(cluster, node):
    return blueprint.build(cluster, node).entries.keys()


@pytest.mark.parametrize("name", EXAMPLES)
def test_init_writes_a_firewall_and_job_logins_only(cli, tmp_path, name):
    cli("init", tmp_path, "--example", name)
    cluster = load(tmp_path)
    assert cluster.inventory.access.job_logins_only
    assert all(f"path:{RULES}" in paths_on(cluster, node) for node in cluster.group_leaders)


def test_plain_init_gives_researchers_python_and_containers(cli, tmp_path):
    cli("init", tmp_path)
    inventory = load(tmp_path).inventory
    assert inventory.software.python and inventory.containers.enroot


def test_an_inventory_without_them_gets_neither_and_one_warning(cli, tmp_path, lab_inventory):
    file = save(tmp_path, lab_inventory)
    status, output, _ = cli("check", file, "--json")
    (problem,) = json.loads(output)["problems"]
    assert status == 0
    assert "add access: {job_logins_only: true, firewall: {}}" in problem["fix"]
    assert cli("check", file)[2].count("warning") == 1
    assert cli("render", file, "--out", tmp_path / "out")[2] == ""
    cluster = load(file)
    assert not {f"path:{RULES}", "path:/etc/pam.d/sshd"} & paths_on(cluster, cluster.nodes[-1])


def test_the_warning_names_only_what_is_undecided(cli, tmp_path, lab_inventory):
    lab_inventory["access"] = {"job_logins_only": False}
    assert "add access: {firewall: {}}" in cli("check", save(tmp_path, lab_inventory))[2]


@pytest.mark.parametrize("is_wanted", [False, True])
def test_a_plain_yes_or_no_ends_the_warning(cli, tmp_path, lab_inventory, is_wanted):
    lab_inventory["access"] = {"job_logins_only": is_wanted, "firewall": is_wanted}
    jsonschema.validate(lab_inventory, json.loads(schema_text()))
    file = save(tmp_path, lab_inventory)
    assert cli("check", file)[2] == ""
    rehearsed = load(save(tmp_path / "lab", scale_down(check(file)).inventory))
    for cluster in (load(file), rehearsed):
        assert (f"path:{RULES}" in paths_on(cluster, cluster.head)) == is_wanted
