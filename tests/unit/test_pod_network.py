"""The keeper of the pods' routes, with the real ip in a network namespace. nft is a stand-in."""

import os

import pytest

from tests.support import role_program, run, save

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="a network namespace needs root")
FORWARDING = "/proc/sys/net/ipv4/ip_forward"
LINK = f"""
ip link add lan type veth peer name switch
ip address add 192.0.2.1/24 dev lan
ip link set lan up
ip link set switch up
echo 0 >{FORWARDING}
"""
ROUTE = "10.244.2.0/24 via 192.0.2.2"
WHOLE = f"forwarding 1, routes: {ROUTE} dev lan"


@pytest.fixture
def keep(tmp_path, program):
    """Runs two rounds, and gives each load of the rules and the state after each round."""
    save(tmp_path, "rules\n", "pods.nft")
    program(
        "nft",
        """case $* in
            "list table ip rackwright-pods") test -e table ;;
            "-f "*) cat "$2" && touch table ;;
            *) exit 2 ;;
        esac""",
    )

    def rounds(between="", routes=(ROUTE,), status=None):
        save(tmp_path, "".join(f"route replace {route}\n" for route in routes), "routes")
        state = f"echo forwarding $(cat {FORWARDING}), routes: $(ip route show root 10.244.0.0/16)"
        program("sleep", f"{state}\n[ ! -e paused ] || exec kill $PPID\ntouch paused\n{between}")
        keeper = ("sh", "-c", role_program("containerd", "pod-network.sh"), "-", tmp_path)
        apart = ("unshare", "--net", "sh", "-ec", f'{LINK}exec "$@"', "-")
        return run(*apart, *keeper, cwd=tmp_path, status=status).stdout.splitlines()

    return rounds


def test_rules_that_are_there_are_not_loaded_again(keep):
    assert keep() == ["rules", WHOLE, WHOLE]


def test_what_a_restart_of_the_network_and_of_nftables_took_comes_back(keep):
    restart = f"rm table; ip link set lan down; ip link set lan up; echo 0 >{FORWARDING}"
    assert keep(between=restart) == ["rules", WHOLE, "rules", WHOLE]


def test_a_node_that_cannot_be_routed_to_costs_no_other_its_route(keep):
    assert keep(routes=("10.244.1.0/24 via 198.51.100.1", ROUTE)) == ["rules", WHOLE, WHOLE]


def test_the_keeper_fails_rather_than_go_on_without_its_rules(keep, tmp_path):
    (tmp_path / "pods.nft").unlink()
    assert keep(status=1) == []
