"""Fixes for hardware that is not the inventory's. A made-up sysfs and a veth stand in for it."""

import os
import re
import shlex

import pytest
import yaml

from rackwright.model.systems import SYSTEMS
from rackwright.roles.infiniband.ipoib import UNIT_FILE
from tests.lab.campus import NODE, campus_node, quoted
from tests.support import rackwright, save

pytestmark = [pytest.mark.lab, pytest.mark.slow]


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with campus_node(tmp_path_factory.mktemp("hardware")) as node:
        yield node


def test_the_printed_command_discovers_the_gpus_that_the_node_has(node):
    def causes():
        return [b["cause"] for b in node.report("plan", only="gpus", status=None)["blockers"]]

    node.describe_pair(node={"gpus": {"model": "a100-sxm4-80gb", "count": 2}})
    blocker = node.blocker("gpus")
    assert "the node has" in blocker["cause"]
    (command,) = quoted(blocker["fix"])
    (group,) = yaml.safe_load(rackwright(*shlex.split(command)[1:]).stdout)["nodes"]
    node.describe_pair(node={"gpus": group["gpus"]})
    assert causes() == []


def test_the_printed_command_names_an_unknown_model_with_no_inventory(node, tmp_path):
    node.describe_pair(node={"gpus": {"model": "unknown"}})
    (fix,) = re.findall("(?m)^.*unknown model\n(.*)", rackwright("check", node.work).stderr)
    (command,) = quoted(fix)
    assert command == f"rackwright discover {NODE}"
    save(tmp_path / ".ssh", (node.work / "ssh_config").read_text(), "config")
    elsewhere = {"cwd": tmp_path, "env": os.environ | {"HOME": str(tmp_path)}}
    (group,) = yaml.safe_load(rackwright(*shlex.split(command)[1:], **elsewhere).stdout)["nodes"]
    node.describe_pair(node={"gpus": group["gpus"]})
    assert "unknown model" not in rackwright("check", node.work).stderr


def test_the_interface_that_the_message_offers_gets_the_address(node):
    node.run("ip link add ibp65s0 type veth && mkdir -p /sys/class/net/ibp65s0")
    node.install(*SYSTEMS["debian-13"].package_names("rdma"))
    infiniband = {"address": "10.31.0.3", "interface": "ib0"}
    node.describe_pair(node={"infiniband": infiniband})
    blocker = node.blocker("infiniband")
    assert blocker["fix"].startswith("name one of those")
    offered = blocker["cause"].partition(", but ")[2]
    node.describe_pair(node={"infiniband": infiniband | {"interface": offered}})
    node.report("deploy", "--yes", only="infiniband")
    # The chroot has no systemd to start the unit.
    for command in re.findall("(?m)^ExecStart=(.*)", node.run(f"cat {UNIT_FILE}").stdout):
        node.run(command)
    assert "10.31.0.3/" in node.run("ip -brief address show up dev ibp65s0").stdout
