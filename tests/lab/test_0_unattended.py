"""With job_logins_only, a user starts nothing on a compute node: the real cron, at and polkit."""

import pytest

from tests.lab.campus import campus_node
from tests.support import eventually

pytestmark = [pytest.mark.lab, pytest.mark.slow]

ADMINS = {"root", "ops", "sudoer", "service"}
EVERYBODY = {*ADMINS, "ada"}
LINGER = "pkcheck --action-id org.freedesktop.login1.set-self-linger --process $$"


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with campus_node(tmp_path_factory.mktemp("unattended")) as node:
        node.install("cron", "at", "polkitd")
        node.run("useradd -m -u 2001 ada && useradd -m -u 1900 ops && useradd -m -G sudo sudoer")
        node.run("useradd -m --system service")
        for name in EVERYBODY:
            node.run(f"crontab -u {name} -", stdin=f"@reboot touch /tmp/ran/{name}\n")
        node.start_dbus()
        yield node


def deploy(node, job_logins_only):
    """On a node of Kubernetes's, which needs no package of Slurm's."""
    node.describe_pair(
        node={"scheduler": "kubernetes"},
        kubernetes={},
        admins={"ops": {"uid": 1900}},
        access={"job_logins_only": job_logins_only},
    )
    node.report("deploy", "--yes", only="logins")
    assert node.report("plan", only="logins")["changes"] == []


def who_runs(node, daemon, expected):
    node.run("rm -rf /tmp/ran /run/crond.reboot; mkdir -m 1777 /tmp/ran")
    node.run(f"{daemon} >/dev/null 2>&1 </dev/null")
    eventually("the commands", lambda: expected <= set(node.run("ls /tmp/ran").stdout.split()), 30)
    # Each command has a child of the daemon. With none left, nothing more can run.
    eventually("the children", lambda: node.run(f"pgrep -c -x {daemon}").stdout == "1\n", 30)
    node.run(f"kill $(pidof {daemon}); while pidof {daemon}; do sleep 0.2; done")
    return set(node.run("ls /tmp/ran").stdout.split())


def may_linger(node):
    """D-Bus starts a new polkitd, which reads the rules."""
    node.run("! pidof polkitd || kill $(pidof polkitd); sleep 1")
    return node.run(f"runuser -u ada -- sh -c '{LINGER}'", None).returncode == 0


@pytest.mark.parametrize("job_logins_only", [True, False])
def test_cron_at_and_lingering_are_for_admins(node, job_logins_only):
    deploy(node, job_logins_only)
    expected = ADMINS if job_logins_only else EVERYBODY
    assert who_runs(node, "cron", expected) == expected
    for name in sorted(EVERYBODY):
        node.run(f"cd / && runuser -u {name} -- at -M now", stdin=f"touch /tmp/ran/{name}\n")
    assert who_runs(node, "atd", expected) == expected
    assert may_linger(node) != job_logins_only
