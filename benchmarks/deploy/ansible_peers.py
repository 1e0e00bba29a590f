"""Ansible runs site.yml, by itself or with Mitogen."""

import json
import re
import shlex

from benchmarks.deploy import installation, ssh
from benchmarks.deploy.end_state import EndState
from benchmarks.deploy.fleet import HERE
from benchmarks.deploy.peer import Peer
from benchmarks.deploy.stopwatch import Stopwatch


class Ansible(Peer):
    title = "Ansible"

    def __init__(self, watch: Stopwatch) -> None:
        super().__init__(watch)
        self.inventory = self.folder / "hosts.json"
        self.environment |= {
            "ANSIBLE_CONFIG": str(HERE / "ansible.cfg"),
            "ANSIBLE_HOME": str(self.folder),
            "ANSIBLE_SSH_ARGS": shlex.join(["-F", "none", *ssh.reusing_flags(watch.site)]),
        }

    def warm_up(self) -> None:
        # Ansible keeps nothing between runs, so a whole run would warm no more than this does.
        ping = [installation.program("ansible"), "-i", str(self.inventory), "-m", "ping", "all"]
        self.watch.run(self.environment, ping)

    def _export(self, hosts: dict[str, EndState]) -> None:
        variables = {name: host | {"ansible_host": host["address"]} for name, host in hosts.items()}
        self.inventory.write_text(json.dumps({"all": {"hosts": variables}}))

    def _command(self) -> list[str]:
        playbook = str(HERE / "site.yml")
        return [installation.program("ansible-playbook"), "-i", str(self.inventory), playbook]

    def _hosts_changed(self, output: str) -> list[bool]:
        return [count != "0" for count in re.findall(r" changed=(\d+) ", output)]


class Mitogen(Ansible):
    title = "Ansible with Mitogen"

    def __init__(self, watch: Stopwatch) -> None:
        super().__init__(watch)
        strategies = installation.package("ansible_mitogen") / "plugins/strategy"
        self.environment |= {
            "ANSIBLE_STRATEGY_PLUGINS": str(strategies),
            # The other strategies are no faster, and would not start the controller first.
            "ANSIBLE_STRATEGY": "mitogen_linear",
        }
