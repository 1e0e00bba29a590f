"""The account that the deploy logs in with has whatever shell and login script its owner likes."""

import os

import pytest

from tests.lab.chroot import chroot
from tests.support import rackwright, rackwright_json

pytestmark = [pytest.mark.lab, pytest.mark.slow]

ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    with chroot(tmp_path_factory.mktemp("logins"), "debian-13", bare=True) as node:
        node.run("apt-get -qq update && apt-get -qq --no-install-recommends install tcsh zsh fish")
        node.run("useradd -m -p '*' admin && cp -r .ssh ~admin/ && chown -R admin ~admin")
        yield node


@pytest.fixture
def node(machine):
    machine.describe([], ssh={"config": "ssh_config", "user": "admin"})
    machine.run("usermod -s /bin/bash admin && : >~admin/.bashrc")
    machine.run("echo 'admin ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/admin")
    return machine


def plan(node, status=0):
    return node.rackwright("plan", only="base", status=status)["hosts"]["gpu01"]


def works(node):
    """A deploy has a channel for its lock, beside pyinfra's commands."""
    node.run("echo other >/etc/hostname")
    report = node.rackwright("deploy", "--yes", only="base")
    return report["changes"] and node.run("cat /etc/hostname").stdout == "gpu01\n"


@pytest.mark.parametrize("shell", ["tcsh", "zsh", "fish"])
def test_any_login_shell_will_do(node, shell):
    node.run(f"usermod -s /usr/bin/{shell} admin")
    assert works(node)


@pytest.mark.parametrize(
    "script",
    [
        r"printf 'Gr\374\337e'",
        r"printf 'Gr\374\337e\n' >&2",
        "mkdir -p conda; ln -sf /bin/false conda/python3; ln -sf /bin/false conda/sudo;"
        " export PATH=~/conda:$PATH PYTHONHOME=/nowhere LANG=de_DE LANGUAGE=de; umask 077",
    ],
)
def test_a_login_script_may_print_anything_and_set_anything(node, script):
    node.run("cat >~admin/.bashrc", stdin=script)
    assert works(node)


def test_a_login_script_that_never_runs_the_command_is_named_and_the_fix_works(node):
    node.run("echo 'exec zsh' >~admin/.bashrc")
    (blocker,) = plan(node, status=1)["blockers"]
    assert "only at a terminal" in blocker["fix"]
    node.run("echo '[ ! -t 0 ] || exec zsh' >~admin/.bashrc")
    assert not plan(node)["blockers"]


def test_a_sudo_that_insists_on_a_terminal_is_named_and_the_fix_works(node):
    node.run("echo 'Defaults requiretty' >>/etc/sudoers.d/admin")
    (blocker,) = plan(node, status=1)["blockers"]
    line = blocker["fix"].split("`")[1].replace("ACCOUNT", "admin")
    node.run("cat >>/etc/sudoers.d/admin", stdin=f"{line}\n")
    assert not plan(node)["blockers"]


def test_the_admins_locale_does_not_matter(node):
    users = {"zoe": {"uid": 2001, "full_name": "Zoë 陈"}}
    node.describe([], users=users, monitoring={}, guide={"help": "Frågor: 陈"})
    command = ("plan", node.work, "--only", "accounts,guide,prometheus,alerts")
    ascii_only = os.environ | ASCII_LOCALE
    assert rackwright_json(*command, env=ascii_only) == rackwright_json(*command)
    assert r"Fr\xe5gor" in rackwright(*command, env=ascii_only).stdout
