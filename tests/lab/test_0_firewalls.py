"""Real iptables, nft, ufw and firewalld, with real packets. Each printed fix is followed."""

import re

import pytest

from tests.lab.campus import HEAD, NODE, POD, STRANGER, campus_node, quoted
from tests.support import eventually

pytestmark = [pytest.mark.lab, pytest.mark.slow]

PODS = {
    "node": {"scheduler": "kubernetes", "memory": "8 GiB"},
    "kubernetes": {"version": "1.34"},
}
NATIVE_RULES = """table ip filter {
    chain INPUT { type filter hook input priority 0; policy drop; tcp dport 22 accept; }
}"""


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    with campus_node(tmp_path_factory.mktemp("firewalls")) as node:
        node.install("ufw", "iptables", "nftables")
        node.run("cp -a /etc/ufw /etc/default/ufw /etc/hosts --parents /root")
        yield node


@pytest.fixture
def node(machine):
    machine.run("cp -a /root/etc / && nft flush ruleset && rm -rf /var/lib/rackwright")
    machine.describe_pair()
    return machine


def deploy(node):
    return node.report("deploy", "--yes", only="firewall")


def follow_the_fix_for_handwritten_rules(node):
    assert not node.connects(HEAD, NODE)
    blocker = node.blocker("firewall")
    assert "shuts the other nodes out" in blocker["cause"]
    (command,) = quoted(blocker["fix"])
    node.run(command)
    assert node.report("plan", only="firewall")["blockers"] == []
    assert node.connects(HEAD, NODE)
    assert not node.connects(STRANGER, NODE)


@pytest.mark.parametrize(
    "refusal", ["-P INPUT DROP", "-A INPUT -j REJECT --reject-with icmp-host-prohibited"]
)
def test_iptables_is_opened_as_the_message_says(node, refusal):
    node.run("iptables -A INPUT -m conntrack --ctstate ESTABLISHED -j ACCEPT")
    node.run(f"iptables -A INPUT -p tcp --dport 22 -j ACCEPT && iptables {refusal}")
    follow_the_fix_for_handwritten_rules(node)
    # The rule can go into the file that iptables-persistent loads.
    node.run("iptables-save >rules.v4 && nft flush ruleset && iptables-restore rules.v4")
    assert node.connects(HEAD, NODE)
    assert not node.connects(STRANGER, NODE)


@pytest.mark.parametrize("iptables", ["/nowhere", "iptables-legacy"])
def test_a_table_that_only_has_iptables_names_is_opened_with_nft(node, iptables):
    node.run("nft -f -", stdin=NATIVE_RULES)
    node.run(f"ln -sf {iptables} /usr/sbin/iptables")
    try:
        follow_the_fix_for_handwritten_rules(node)
    finally:
        node.run("ln -sf /etc/alternatives/iptables /usr/sbin/iptables")


def test_a_name_that_does_not_resolve_gets_an_address(node):
    node.run("ufw --force enable")
    spare = {"names": "gpu02", "cpus": 2}
    node.describe_pair(others=[spare])
    blocker = node.blocker("firewall")
    assert "has to let gpu02 in" in blocker["cause"]
    key = re.fullmatch(r"give it an (\w+): in the inventory", blocker["fix"])[1]
    node.describe_pair(others=[spare | {key: STRANGER}])
    assert not node.connects(STRANGER, NODE)
    deploy(node)
    assert node.connects(STRANGER, NODE)


def test_a_command_from_the_message_shows_why_ufw_cannot_be_read(node):
    node.run("ufw --force enable && mv /etc/ufw/user6.rules /tmp/")
    blocker = node.blocker("firewall")
    assert "cannot be read" in blocker["cause"]
    outcomes = [node.run(command, status=None) for command in quoted(blocker["fix"])]
    (complaint,) = [done.output for done in outcomes if done.returncode]
    lost = re.search("'(/.*)'", complaint)[1]
    node.run(f"mv /tmp/user6.rules {lost}")
    assert deploy(node)["status"] == "changed"


def test_a_command_from_the_message_shows_that_the_resolver_hangs(node):
    node.run(f"ufw --force enable && echo {HEAD} head >>/etc/hosts")
    node.describe_pair(others=[{"names": "gpu02", "cpus": 2}])
    # The route exists, and nobody answers there.
    node.run("ip neighbour replace 192.0.2.53 lladdr 02:00:00:00:00:53 dev eth0")
    node.run("printf 'nameserver 192.0.2.53\\noptions timeout:30\\n' >/etc/resolv.conf")
    try:
        commands = quoted(node.blocker("firewall")["fix"])
        statuses = [node.run(f"timeout 5 {command}", None).returncode for command in commands]
    finally:
        node.run(": >/etc/resolv.conf")
    assert statuses == [0, 0, 124]
    node.run(f"echo {STRANGER} gpu02 >>/etc/hosts")
    assert deploy(node)["status"] == "changed"


def test_a_ufw_that_filters_outgoing_traffic_lets_it_go_to_the_nodes(node):
    node.run(f"ufw default deny outgoing && ufw deny out to {HEAD} && ufw --force enable")
    blocker = node.blocker("firewall")
    assert f"refuses traffic to {HEAD}" in blocker["cause"]
    listing, delete = quoted(blocker["fix"])
    number = re.search(rf"\[ *(\d+)\] {HEAD}", node.run(listing).stdout)[1]
    node.run(delete.replace("NUMBER", number), stdin="y\n")
    assert not node.connects(NODE, HEAD)
    deploy(node)
    assert node.connects(NODE, HEAD)
    assert not node.connects(NODE, STRANGER)
    assert deploy(node)["status"] == "unchanged"


def pods_are_reached_only_while_the_node_runs_them(node):
    def passes():
        return [node.connects(*ends) for ends in ((HEAD, POD), (POD, HEAD), (POD, NODE))]

    assert passes() == [False] * 3
    node.describe_pair(**PODS)
    deploy(node)
    assert passes() == [True] * 3
    assert not node.connects(STRANGER, NODE)
    assert deploy(node)["status"] == "unchanged"
    node.describe_pair()
    deploy(node)
    assert passes() == [False] * 3
    assert node.connects(HEAD, NODE)


def test_ufw_passes_the_traffic_of_pods(node):
    node.run("ufw --force enable")
    pods_are_reached_only_while_the_node_runs_them(node)


def test_firewalld_passes_the_traffic_of_pods(tmp_path):
    with campus_node(tmp_path) as node:
        node.install("firewalld")
        node.start_dbus()
        node.in_background("firewalld --nofork")
        eventually("firewalld", lambda: node.run("firewall-cmd --state", None).returncode == 0, 60)
        node.run("firewall-cmd --permanent --remove-forward && firewall-cmd --reload")
        pods_are_reached_only_while_the_node_runs_them(node)

        # The site has a zone for the same network, and NetworkManager gives eth0 one.
        node.run("firewall-cmd --permanent --zone work --add-source 10.244.0.0/16")
        node.run("firewall-cmd --permanent --add-interface eth0 && firewall-cmd --reload")
        pods_are_reached_only_while_the_node_runs_them(node)
