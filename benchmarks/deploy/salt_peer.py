"""Salt SSH applies the states of salt_states.py, on all hosts at once and in no common order.

A pre-flight script carries each host's states, and `state.template` applies them there. That starts
Salt once on a host, where `state.apply` starts it twice and compiles on the controller.
"""

import json

from benchmarks.deploy import installation, salt_states, ssh
from benchmarks.deploy.end_state import EndState
from benchmarks.deploy.peer import Peer

STATES_ON_THE_HOST = "/root/site.sls"
MINION_OPTIONS = {
    "grains_cache": True,
    "grains_cache_expiration": 86400,
    "enable_fqdns_grains": False,
    "enable_gpu_grains": False,
    # Without a scope, a restart needs no systemd-run.
    "systemd.scope": False,
}


class Salt(Peer):
    title = "Salt SSH"

    def warm_up(self) -> None:
        # Only a whole run leaves each host the bytecode of every module that the states use.
        self.deploy(changes=False)

    def _export(self, hosts: dict[str, EndState]) -> None:
        roster = {}
        for name, host in hosts.items():
            states = json.dumps(salt_states.high_data(name, host))
            script = self.folder / f"{name}.sh"
            script.write_text(
                f"umask 077\ncat >{STATES_ON_THE_HOST} <<'END'\n#!json\n{states}\nEND\n"
            )
            roster[name] = {
                "host": host["address"],
                "priv": str(self.watch.site / "key"),
                "ssh_options": ssh.reusing_options(self.watch.site),
                "ssh_pre_flight": str(script),
            }
        master = {"root_dir": str(self.folder), "ssh_minion_opts": MINION_OPTIONS}
        (self.folder / "roster").write_text(json.dumps(roster))
        (self.folder / "master").write_text(json.dumps(master))

    def _command(self) -> list[str]:
        return [
            *(installation.program("salt-ssh"), "--config-dir", str(self.folder)),
            *("--max-procs", str(len(self.watch.fleet.addresses)), "--static", "--out", "json"),
            *("--pre-flight", "*", "state.template", STATES_ON_THE_HOST),
        ]

    def _hosts_changed(self, output: str) -> list[bool]:
        return [
            any(state["changes"] for state in states.values())
            for states in json.loads(output).values()
            if all(state["result"] for state in states.values())
        ]
