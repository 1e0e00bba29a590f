"""Why the agent cannot start on a node, with real sshd, PAM and sudo. Each fix is followed."""

import re
import shlex

import pytest

from tests.lab.campus import campus_node, quoted
from tests.support import rackwright, run

pytestmark = [pytest.mark.lab, pytest.mark.slow]

PASSWORD, NEW_PASSWORD = "correct horse 1", "battery staple 2"
# It answers each prompt on a terminal with the next argument, as somebody at a keyboard does.
TYPIST = """import os, pty, sys
command, *answers = sys.argv[1:]
child, terminal = pty.fork()
if not child:
    os.execlp("sh", "sh", "-c", command)
screen = b""
try:
    while text := os.read(terminal, 4096):
        screen += text
        if answers and screen.endswith(b"password: "):
            os.write(terminal, answers.pop(0).encode() + b"\\n")
except OSError:
    pass
print(screen.decode())
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))"""


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    with campus_node(tmp_path_factory.mktemp("refusals")) as node:
        node.run("useradd -m -s /bin/bash admin && cp -r .ssh ~admin/ && chown -R admin ~admin")
        node.describe([], ssh={"config": "ssh_config", "user": "admin"})
        yield node


@pytest.fixture
def node(machine):
    machine.run("usermod -G '' admin && chpasswd", stdin=f"admin:{PASSWORD}\n")
    machine.run("echo 'admin ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/admin")
    return machine


def plan(node, *flags, status=0):
    return node.rackwright("plan", *flags, only="firewall", status=status)["hosts"]["gpu01"]


def refusal(node, cause):
    (blocker,) = plan(node, status=1)["blockers"]
    assert blocker["cause"] == cause
    return blocker["fix"]


def type_into(command, *answers):
    return run("python3", "-c", TYPIST, shlex.join(map(str, command)), *answers).stdout


def test_an_expired_password_is_renewed_at_a_login(node):
    node.run("chage --lastday 0 admin")
    (blocker,) = plan(node, status=1)["blockers"]
    assert "password has expired" in blocker["cause"]
    assert "log in to the node once with ssh" in blocker["fix"]
    login = ("ssh", "-F", node.work / "ssh_config", "admin@gpu01")
    assert "updated successfully" in type_into(login, PASSWORD, NEW_PASSWORD, NEW_PASSWORD)
    assert plan(node)["blockers"] == []


def test_each_fix_leads_on_from_an_account_without_sudo(node):
    def store(fix, password):
        (command,) = quoted(fix)
        rackwright(*command.split()[1:], stdin=f"{password}\n", cwd=node.work)

    node.run("rm /etc/sudoers.d/admin")
    before = set(node.work.iterdir())
    try:
        store(refusal(node, "sudo asks for a password"), "a slip")
        fix = refusal(node, "sudo refused the password")
        store(fix, PASSWORD)
        group = re.search(r"the group (\w+)", refusal(node, "this account may not use sudo"))[1]
        node.run(f"usermod -aG {group} admin")
        assert plan(node)["blockers"] == []
    finally:
        run("rm", "-rf", *set(node.work.iterdir()) - before)
    flag = re.search(r"--[\w-]+", fix)[0]
    asking = ("rackwright", "plan", node.work, "--only", "firewall", "--json", flag)
    assert '"blockers": []' in type_into(asking, PASSWORD)


def test_a_missing_sudo_is_installed_or_done_without(node):
    node.run("SUDO_FORCE_REMOVE=yes dpkg --remove --force-depends sudo")
    assert refusal(node, "sudo is not installed") == "install it, or log in as root"
    assert plan(node, "--ssh-user", "root")["blockers"] == []
    node.install("sudo")
    assert plan(node)["blockers"] == []


def test_a_missing_python_is_installed(node):
    node.run("apt-get -qq remove python3-minimal")
    fix = refusal(node, "Python 3 is not installed")
    assert plan(node, "--ssh-user", "root", status=1)["blockers"][0]["fix"] == fix
    node.install(fix.removeprefix("install the package "))
    assert plan(node)["blockers"] == []
