"""A node with SELinux that lacks its tools. selinux_stand_ins.sh stands in for the kernel."""

import re

import pytest

from rackwright.rolekit.templates import beside
from tests.lab.campus import campus_node, quoted

pytestmark = [pytest.mark.lab, pytest.mark.slow]


def test_the_package_that_the_message_names_brings_the_missing_tool(tmp_path):
    with campus_node(tmp_path) as node:
        node.install("selinux-policy-default", "python3-setools", "python3-selinux")
        node.run("sh", stdin=beside(__file__, "selinux_stand_ins.sh"))
        node.run("dpkg --remove --force-depends policycoreutils")
        node.describe_pair()
        blocker = node.blocker("selinux")
        (command,) = quoted(blocker["fix"])
        assert "not found" in node.run(command, status=127).stderr
        node.install(re.search(r"if it is missing, install (\S+)", blocker["fix"])[1])
        assert node.report("plan", only="selinux")["blockers"] == []
