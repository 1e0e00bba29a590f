"""A throwaway native copy of the lab's image, reached over SSH on loopback."""

import re
import shlex
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from rackwright.lab import image, repository, tools
from rackwright.model.systems import SYSTEMS
from rackwright.rolekit.installing import installer
from rackwright.rolekit.templates import shipped
from tests.support import eventually, free_port, new_key, rackwright_json, run, save

# Debian 12's chroot needs another image, so it waits for --slow. test_1_one_machine.py boots one.
DEBIANS = [pytest.param("debian-12", marks=pytest.mark.slow), "debian-13"]


class Chroot:
    def __init__(self, work, port):
        self.work = work
        (work / "ssh_config").write_text(
            f"Host *\n HostName 127.0.0.1\n Port {port}\n User root\n IdentityFile {work}/key\n"
            f" UserKnownHostsFile {work}/known_hosts\n StrictHostKeyChecking accept-new\n"
        )

    def describe(self, gpus, **sections):
        node = {"names": "gpu01", "roles": ["head", "compute"], "cpus": 2, "gpus": gpus}
        save(self.work, {"name": "a", "nodes": [node], "ssh": {"config": "ssh_config"}} | sections)

    def run(self, command, status=0, stdin=""):
        ssh = ("ssh", "-F", self.work / "ssh_config", "gpu01")
        return run(*ssh, command, status=status, stdin=stdin)

    def execute(self, command, status=0):
        """Runs one of the product's own commands, such as `installing.install` gives."""
        return self.run(shlex.join(command.argv), status=status)

    def upgrade_packages(self, *step):
        """The part of `upgrade` before the reboot, which a chroot cannot do."""
        scripts = (shipped("upgrade-packages.sh"), installer(SYSTEMS["debian-13"]))
        self.run(shlex.join(["sh", "-c", *scripts, *step]))

    def rackwright(self, *command, only="nvidia", status=0):
        return rackwright_json(*command, self.work, "--only", only, status=status)

    def every_file(self):
        """Sizes and times. Merely asking rpm a question touches its database's -shm file."""
        listing = self.run("find /etc /var -type f ! -name '*-shm' -printf '%p %s %T@\\n'")
        return set(listing.stdout.splitlines())

    def blockers(self, only):
        """What stops a first deploy, which has to leave no trace."""
        report = self.rackwright("deploy", "--yes", only=only, status=1)
        self.run("test ! -e /var/lib/rackwright")
        return report["hosts"]["gpu01"]["blockers"]

    def follow_the_fixes(self, only, *causes):
        """Runs the first command that each fix quotes."""
        for cause, blocker in zip(causes, self.blockers(only), strict=True):
            assert cause in blocker["cause"]
            self.run(re.search("`(.*?)`", blocker["fix"])[1], stdin="y\n")


@contextmanager
def chroot(work, system, bare):
    disk = image.ensure(SYSTEMS[system], set(), print).disk(bare)
    (work / "key.pub").write_text(new_key(work / "key"))
    (work / "proxy.conf").write_text(tools.run("apt-config", "dump", "Acquire::http::Proxy"))
    port = free_port()
    private = ["unshare", "--mount", "--uts", "--ipc", "--pid", "--fork", "--kill-child"]
    script = Path(__file__).with_name("sshd_in_chroot.sh")
    with subprocess.Popen(
        [*private, "sh", script, disk, work, str(port), *repository.mirror()]
    ) as sshd:
        try:
            node = Chroot(work, port)
            eventually("sshd", lambda: node.run("true", None).returncode == 0, 60)
            yield node
        finally:
            sshd.kill()
    run("rm", "-rf", work / "upper", status=None)
