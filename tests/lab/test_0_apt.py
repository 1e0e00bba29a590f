"""What apt can be in the middle of, or have been left with. apt, dpkg and the mirror are real."""

import re

import pytest

from rackwright.model.systems import SYSTEMS
from rackwright.rolekit import installing
from tests.lab.chroot import chroot
from tests.lab.driver import summaries
from tests.support import free_port, save

pytestmark = pytest.mark.lab

APT = "DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 apt-get -qq --no-install-recommends"
# It ends ten seconds after the deploy has begun to install.
BUSY = "touch /run/held; until [ -e /usr/sbin/policy-rc.d ]; do sleep 1; done; sleep 10"
HOLD_LOCK = """python3 -c 'import fcntl, os, sys
lock = open("/var/lib/apt/lists/lock", "w")
fcntl.lockf(lock, fcntl.LOCK_EX)
os.system(sys.argv[1])'"""


@pytest.fixture
def node(tmp_path):
    with chroot(tmp_path, "debian-13", bare=True) as node:
        node.describe([])
        yield node


def deploy(node, status=0):
    return node.rackwright("deploy", "--yes", only="base", status=status)


def installed(node):
    listing = node.run("dpkg-query -W -f '${db:Status-Status} ${Package}\\n'").stdout
    return set(re.findall(r"(?m)^installed (.*)", listing))


def build(node, name, field="Section: misc", script="true"):
    control = f"Package: {name}\nVersion: 1\nArchitecture: all\nMaintainer: tests\n{field}\n"
    node.run("mkdir -p p/DEBIAN && cat >p/DEBIAN/control", stdin=f"{control}Description: test\n")
    node.run("cat >p/DEBIAN/postinst && chmod 755 p/DEBIAN/*", stdin=f"#!/bin/sh\n{script}\n")
    node.run(f"dpkg-deb --build p {name}.deb")
    return f"{name}.deb"


def in_the_background(node, command):
    node.run(f"setsid {command} >/dev/null 2>&1 & until [ -e /run/held ]; do sleep 0.2; done")


def test_chrony_replaces_the_time_daemon_and_the_head_keeps_its_servers(node):
    node.run(f"{APT} update && {APT} install ntpsec")
    node.run("echo 'server ntp.campus.example.org iburst' >>/etc/ntpsec/ntp.conf")
    before = installed(node)
    deploy(node)
    assert before - installed(node) == {"ntpsec"}
    sources = node.run("chronyd -p | grep -E '^(server|pool)'").stdout.splitlines()
    # The last is the lab's own, from the configuration of systemd-timesyncd.
    names = ["2.debian.pool.ntp.org", "ntp.campus.example.org", "192.0.2.254"]
    assert [line.split()[1] for line in sources] == names
    assert deploy(node)["changes"] == 0


def test_the_deploy_waits_for_a_dpkg_at_work(node):
    in_the_background(node, f"dpkg -i {build(node, 'slow', script=BUSY)}")
    assert node.run("ls /var/lib/dpkg/updates").stdout
    assert "install chrony" in summaries(deploy(node), "gpu01")
    assert {"slow", "chrony"} <= installed(node)


@pytest.mark.slow
def test_the_deploy_waits_for_the_lists_and_completes_what_a_crash_left(node):
    crash = "[ -e /run/crashed ] || { touch /run/crashed; kill -9 $PPID; }"
    node.run(f"dpkg -i {build(node, 'cut-short', script=crash)}", status=None)
    assert "cut-short" not in installed(node)
    in_the_background(node, f"{HOLD_LOCK} '{BUSY}'")
    deploy(node)
    assert {"cut-short", "chrony"} <= installed(node)


@pytest.mark.slow
def test_only_a_broken_repository_of_the_inventorys_stops_the_install(node):
    node.run("echo 'deb file:/gone ./' >/etc/apt/sources.list.d/vendor.list")
    node.run("apt-get update", status=100)
    ours = "/etc/apt/sources.list.d/rackwright-site-slurm.sources"
    node.run(
        f"cat >{ours}", stdin=f"Types: deb\nURIs: http://127.0.0.1:{free_port()}/ours\nSuites: ./\n"
    )
    error = deploy(node, status=1)["hosts"]["gpu01"]["error"]
    assert "/ours" in error
    assert "a repository from the inventory cannot be read" in error
    node.run(f"rm {ours}")
    deploy(node)
    assert "chrony" in installed(node)


def test_what_apt_would_stop_at_is_named_before_any_change_and_each_fix_works(node):
    node.run(f"dpkg -i {build(node, 'vendor-clock', 'Conflicts: chrony')}")
    node.run(f"dpkg -i {build(node, 'agent', 'Depends: nothing-like-it')}", status=1)
    node.follow_the_fixes("base", "only half installed: agent")
    node.run("echo 'deb cdrom:[Debian DVD]/ trixie main' >>/etc/apt/sources.list")
    node.run("apt-mark hold systemd-timesyncd")
    causes = ("the installer's disc", "systemd-timesyncd, which is held", "installed vendor-clock")
    before = node.every_file()
    node.blockers("base")
    assert node.every_file() == before
    node.follow_the_fixes("base", *causes)
    deploy(node)
    assert "chrony" in installed(node)


def test_a_node_that_cannot_get_the_packages_is_left_as_it_is(node):
    def cause(**packages):
        node.describe([], packages=packages)
        (blocker,) = node.blockers("base,repositories")
        return blocker["cause"]

    mirror = node.run("cat /etc/apt/sources.list").stdout
    node.run("echo 'APT::Update::Post-Invoke {\"touch /etc/hook\";};' >/etc/apt/apt.conf.d/hook")
    before = node.every_file()
    assert "can read has chrony" in cause(proxy=f"http://127.0.0.1:{free_port()}")
    assert node.every_file() == before

    node.run(": >/etc/apt/sources.list")
    assert cause() == "apt has no repository to install from"
    node.run("echo 'deb nonsense' >/etc/apt/sources.list")
    assert "Malformed entry 1 in list file /etc/apt/sources.list" in cause()
    node.run("echo 'deb file:/gone ./' >/etc/apt/sources.list")
    assert "can read has chrony: The repository 'file:/gone" in cause()
    node.run(
        "mkdir /gone && touch /gone/Packages && sed -i 's/file/[trusted=yes] &/' /etc/apt/*.list"
    )
    assert cause() == "no repository of this node offers chrony"

    node.run("rm -r /gone")
    _, url, suite, _ = mirror.split()
    key = node.run("cat /etc/apt/trusted.gpg.d/debian-archive-trixie-stable.asc").stdout
    save(node.work, key, "debian.asc")
    debian = {"url": url, "suite": suite, "components": ["main"], "key": "debian.asc"}
    node.describe([], packages={"repositories": {"debian": debian}})
    node.rackwright("deploy", "--yes", only="base,repositories")
    assert "chrony" in installed(node)


@pytest.mark.slow
def test_old_lists_serve_while_their_mirror_delivers(node):
    node.run(f"{APT} update")
    node.describe([], packages={"proxy": f"http://127.0.0.1:{free_port()}"})
    (blocker,) = node.blockers("base,repositories")
    assert re.match("apt cannot fetch .*/chrony_", blocker["cause"])

    # The mirror's index now counts as expired, as that of a frozen mirror would.
    node.run("echo 'Acquire::Max-ValidTime 1;' >/etc/apt/apt.conf.d/frozen")
    assert "expired" in node.run("apt-get update", status=100).stderr
    node.describe([])
    deploy(node)
    assert "chrony" in installed(node)


def test_the_drivers_failed_build_does_not_block_another_try(node):
    node.run(f"dpkg -i {build(node, 'nvidia-kernel-dkms', script='false')}", status=1)
    trial = f"edit_as_planned() {{ :; }}\n{installing.trial(SYSTEMS['debian-13'])}"
    assert "unfinished nvidia-kernel-dkms" in node.run("sh -s chrony", stdin=trial).stdout
    assert node.run("sh -s", stdin=trial).stdout == ""


@pytest.mark.slow
def test_the_wait_for_apt_ends_and_names_the_process(node):
    # For the installer alone, each look at the clock finds it ten minutes later.
    clock = """#!/bin/sh
[ "$RACKWRIGHT_INSTALLING $1" = "1 +%s" ] || exec /bin/date "$@"
echo >>/run/looks; echo $(($(wc -l </run/looks) * 600))"""
    node.run("cat >/usr/local/bin/date && chmod 755 /usr/local/bin/date", stdin=clock)
    in_the_background(node, f"{HOLD_LOCK} 'touch /run/held; sleep 600'")
    error = deploy(node, status=1)["hosts"]["gpu01"]["error"]
    assert "at work for 20 minutes" in error
    node.run(f"kill {re.search(r'held by process ([0-9]+)', error)[1]}")
    deploy(node)


@pytest.mark.slow
def test_the_installer_removes_nothing_for_a_conflict_that_the_trial_could_not_see(node):
    node.run(f"dpkg -i {build(node, 'vendor-clock', 'Conflicts: chrony')}")
    install = installing.install(SYSTEMS["debian-13"], "chrony")
    error = node.execute(install, status=100).stderr
    assert {"vendor-clock", "systemd-timesyncd"} <= installed(node)
    node.run(re.search("`(.*?)`", error)[1], stdin="y\n")
    node.execute(install)


def test_nightly_updates_do_not_reboot(node):
    setting = "Unattended-Upgrade::Automatic-Reboot"
    node.run("cat >/etc/apt/apt.conf.d/99campus", stdin=f'{setting} "true";\n')
    deploy(node)
    assert node.run(f"apt-config dump {setting}").stdout == f'{setting} "false";\n'
