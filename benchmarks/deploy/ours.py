"""Runs rackwright, and refuses a run that did not do what was meant."""

import json
import os
import sys

from benchmarks.deploy.fleet import HERE
from benchmarks.deploy.stopwatch import Stopwatch, Timing


class Rackwright:
    def __init__(self, watch: Stopwatch) -> None:
        self.watch = watch
        self.environment = os.environ | {
            "PYTHONPATH": str(HERE.parents[1]),
            # A checkout gets cached bytecode, as an ordinary installation has.
            "PYTHONPYCACHEPREFIX": str(watch.site.with_name("bytecode")),
            "PYTHONDONTWRITEBYTECODE": "",
        }

    def deploy(self, changes: bool) -> Timing:
        timing, output = self._run("deploy", "--yes", "--json")
        statuses = {host["status"] for host in json.loads(output)["hosts"].values()}
        if statuses != {"changed" if changes else "unchanged"}:
            sys.exit(f"rackwright gave {statuses}:\n{output[:3000]}")
        return timing

    def require_empty_plan(self) -> None:
        self._run("plan", "--check")

    def planned(self) -> set[str]:
        hosts = json.loads(self._run("plan", "--json")[1])["hosts"]
        return {change["summary"] for host in hosts.values() for change in host["changes"]}

    def _run(self, *words: str) -> tuple[Timing, str]:
        return self.watch.run(self.environment, [sys.executable, "-m", "rackwright", *words, "."])
