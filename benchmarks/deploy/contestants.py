"""Runs rackwright, Ansible or plain ssh once, and refuses a run that did not do what was meant."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.deploy.fleet import HERE, Fleet

# The key exchange and cipher are those that paramiko picks.
SSH_CONFIG = """\
User root
IdentityFile {site}/key
UserKnownHostsFile {site}/known_hosts
StrictHostKeyChecking accept-new
KexAlgorithms curve25519-sha256@libssh.org
Ciphers aes128-ctr
"""


class Timing(NamedTuple):
    seconds: float
    commands: int  # on the host that got most


class Contestants:
    def __init__(self, site: Path, fleet: Fleet, addresses: list[str]) -> None:
        self.site, self.fleet, self.addresses = site, fleet, addresses
        (site / "ssh_config").write_text(SSH_CONFIG.format(site=site))
        self.environment = os.environ | {
            "ANSIBLE_CONFIG": str(HERE / "ansible.cfg"),
            "ANSIBLE_HOME": str(site / "ansible"),
            "PWD": str(site),
            "PYTHONPATH": str(HERE.parents[1]),
            # Both tools get cached bytecode, as after an ordinary installation.
            "PYTHONPYCACHEPREFIX": str(site / "bytecode"),
            "PYTHONDONTWRITEBYTECODE": "",
        }

    def floor(self) -> Timing:
        argvs = [["ssh", "-F", "ssh_config", address, "true"] for address in self.addresses]
        return self._timed(*argvs)[0]

    def rackwright(self, *words: str) -> tuple[Timing, str]:
        return self._timed([sys.executable, "-m", "rackwright", *words, "."])

    def deploy(self, changes: bool) -> Timing:
        timing, output = self.rackwright("deploy", "--yes", "--json")
        statuses = {host["status"] for host in json.loads(output)["hosts"].values()}
        if statuses != {"changed" if changes else "unchanged"}:
            sys.exit(f"rackwright gave {statuses}:\n{output[:3000]}")
        return timing

    def planned(self) -> set[str]:
        hosts = json.loads(self.rackwright("plan", "--json")[1])["hosts"]
        return {change["summary"] for host in hosts.values() for change in host["changes"]}

    def connect_ansible(self, hosts: Path) -> None:
        """Opens the connections that ControlPersist keeps, and caches Ansible's bytecode."""
        ansible = [sys.executable, "-m", "ansible"]
        self._timed([*ansible, "adhoc", "-i", str(hosts), "-m", "ping", "all"])
        self._timed([*ansible, "playbook", "--syntax-check", "-i", str(hosts), f"{HERE}/site.yml"])

    def ansible(self, hosts: Path, changes: bool) -> Timing:
        argv = [sys.executable, "-m", "ansible", "playbook", "-i", str(hosts), f"{HERE}/site.yml"]
        timing, output = self._timed(argv)
        changed = [count != "0" for count in re.findall(r" changed=(\d+) ", output)]
        if changed != [changes] * len(self.addresses):
            sys.exit(f"Ansible changed other hosts than it should:\n{output[-6000:]}")
        return timing

    def _timed(self, *argvs: list[str]) -> tuple[Timing, str]:
        """Runs the commands side by side."""
        log, printed = self.site / "stderr", self.site / "stdout"
        before = self.fleet.commands()
        with log.open("w") as errors, printed.open("w") as output:
            started = time.perf_counter()
            children = [
                subprocess.Popen(
                    argv,
                    cwd=self.site,
                    env=self.environment,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=errors,
                )
                for argv in argvs
            ]
            statuses = [child.wait() for child in children]
            seconds = time.perf_counter() - started
        if any(statuses):
            sys.exit(f"{argvs[0]} failed:\n{printed.read_text()[-6000:]}{log.read_text()}")
        counts = zip(before, self.fleet.commands(), strict=True)
        return Timing(seconds, max(new - old for old, new in counts)), printed.read_text()
