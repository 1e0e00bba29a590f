"""On the head: the readings and the steps of a round, on the real cluster."""

from __future__ import annotations

import base64
import dataclasses
import json
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from . import bundles, cases, slurm, trial, wire
from .cases import Case, State
from .deciding import NO_SLURMD, SILENT, Rules
from .facts import POWER_CYCLE, Drain, Examination, Fault, Seen
from .rounds import StepError

DEPLOY_LOCK = Path("/run/rackwright-deploy.lock")
# After any of these, no program runs on. A memory error or a watchdog's warning may be survived.
_CRASH = re.compile(
    r"(?i)\bIERR\b|CATERR|catastrophic|thermal trip|run-time critical stop|kernel panic|fatal NMI"
)
# The health check's timer and our own round both take a while to see a fault.
_NOTICE_SECONDS = 180


class Head:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings, self.admins = settings, settings["admins"]
        cure, seconds = settings["strongest_cure"], settings["boot_seconds"]
        self.rules = Rules(cure, seconds, settings["nodes"].keys(), settings["with_a_bmc"])
        self.now, self.save, self.bundle = time.time, cases.save, bundles.pack

    def is_deploying(self) -> bool:
        """This only reads the kernel's list. To try the lock would turn an admin's deploy away."""
        if not DEPLOY_LOCK.exists():
            return False
        inode = DEPLOY_LOCK.stat().st_ino
        return bool(re.search(rf"FLOCK .*:{inode} ", Path("/proc/locks").read_text()))

    def glance(self) -> dict[str, Seen]:
        return slurm.nodes(self.settings["prefixes"])

    def look_closer(self, nodes: dict[str, Seen], state: State) -> dict[str, Seen]:
        watched = [
            one for one in state.open.values() if one.node in nodes and not one.is_handed_over
        ]
        with ThreadPoolExecutor(64) as pool:
            found = pool.map(lambda case: self._examine(case.node, nodes[case.node]), watched)
            nodes = nodes | dict(zip((case.node for case in watched), found))
        # During a halt nothing would come of it, and there may be hundreds to ask.
        if not state.is_halted:
            for case in watched:
                if not (nodes[case.node].responds_to_slurm or nodes[case.node].is_alive):
                    nodes[case.node] = self._ask_about_silence(case, nodes[case.node])
        return nodes

    def drain(self, node: str, whose: Drain, text: str) -> None:
        # A test job or a bug report takes minutes, in which an admin may have drained the node.
        if (present := self.glance()[node].drain) is Drain.SOMEBODY_ELSE:
            return
        reason = self.settings["prefixes"][whose.name] + text
        try:
            slurm.run("scontrol", "update", f"NodeName={node}", "State=DRAIN", f"Reason={reason}")
        except StepError:
            # Slurm 21.08 takes no change to an invalid node, which gets no job anyway.
            if present is not Drain.SLURM:
                raise

    def save_evidence(self, case: Case) -> None:
        try:
            sent = self._ask_node(case.node, "evidence", 600)["files"]
            files = {name: base64.b64decode(text) for name, text in sent.items()}
        except StepError as error:
            files = {"missing.txt": f"The node has given no evidence: {error}\n".encode()}
        if case.node in self.rules.with_a_bmc:
            files["bmc.json"] = json.dumps(self._ask_bmc(case.node, "events"), indent=1).encode()
        bundles.keep(case, files)

    def cure(self, node: str, cure: str) -> None:
        if cure != POWER_CYCLE:
            self._ask_node(node, cure, 900)
        elif error := self._ask_bmc(node, "cycle")["error"]:
            raise StepError(f"its BMC {error}")

    def reserve(self, node: str) -> None:
        slurm.reserve(node)
        if self.glance()[node].drain is Drain.SOMEBODY_ELSE:
            raise StepError("an admin has drained the node")
        slurm.run("scontrol", "update", f"NodeName={node}", "State=RESUME")

    def run_job(self, node: str) -> str:
        return trial.run_job(node, self.settings["nodes"][node])

    def unreserve_all_but(self, nodes: list[str]) -> None:
        for node in set(slurm.reserved()) - set(nodes):
            slurm.unreserve(node)

    def killed_jobs(self, case: Case, seen: Seen) -> dict[str, str]:
        faults = seen.examination.faults if seen.examination else ()
        holders = {job for fault in faults for job in fault.jobs}
        if not holders and not {SILENT.subject, NO_SLURMD.subject} & case.faults.keys():
            return {}
        # A slow round can open a case long after the node was last heard.
        since = max(min(case.opened, case.last_heard), case.opened - 3600) - _NOTICE_SECONDS
        try:
            jobs = slurm.jobs_on(case.node, since)
        except StepError as error:
            print(f"the jobs of {case.node} are not known: {error}", file=sys.stderr)
            return {}
        return {
            job.id: job.user
            for job in jobs
            if job.state == "NODE_FAIL" or (job.state == "FAILED" and job.id in holders)
            if job.end >= since and job.user != "root"
        }

    def _examine(self, node: str, seen: Seen) -> Seen:
        try:
            said = wire.ask(node, self.settings["port"], "examine", 240)
        except OSError:
            return seen
        except wire.RefusedError as error:
            print(f"{node} cannot be examined: {error}", file=sys.stderr)
            return dataclasses.replace(seen, is_alive=True)
        faults = tuple(
            Fault(f["subject"], f["text"], tuple(f["cures"]), f["needs_part"], tuple(f["jobs"]))
            for f in said["faults"]
        )
        examination = Examination(faults, said["boot_id"], said["is_busy"])
        return dataclasses.replace(seen, is_alive=True, examination=examination)

    def _ask_about_silence(self, case: Case, seen: Seen) -> Seen:
        if case.node not in self.rules.with_a_bmc:
            return seen
        bmc = self._ask_bmc(case.node, "events")
        seen = dataclasses.replace(seen, is_off=bmc["power"] == "off")
        try:
            since = case.last_heard - slurm.deafness_seconds()
            jobs = slurm.jobs_on(case.node, since)
        except StepError as error:
            print(f"the jobs of {case.node} are not known: {error}", file=sys.stderr)
            return seen
        # Only a job's own node can report that it is complete.
        ends = [job.may_run_until for job in jobs if job.state != "COMPLETED"]
        crash = crash_in(bmc.get("events", []), max([since, *(job.start for job in jobs)]))
        return dataclasses.replace(seen, crash=crash, jobs_may_run_until=max(ends, default=0))

    def _ask_node(self, node: str, what: str, seconds: int) -> dict[str, Any]:
        try:
            return wire.ask(node, self.settings["port"], what, seconds)
        except OSError as error:
            raise StepError(f"it does not answer ({error.strerror or error})") from None
        except wire.RefusedError as error:
            raise StepError(str(error)) from None

    def _ask_bmc(self, node: str, action: str) -> dict[str, Any]:
        try:
            return dict(
                json.loads(slurm.run(self.settings["bmc"], action, node, seconds=200))[node]
            )
        except StepError as error:
            return {"power": None, "error": f"cannot be asked: {error}"}


def crash_in(events: list[dict[str, Any]], since: float) -> str:
    """An old crash, or one at an unknown time, says nothing about the node's jobs of today."""
    for event in events:
        is_new = event["time"] is not None and since < event["time"] < time.time() + 60
        if is_new and _CRASH.search(event["text"]) and "deassert" not in event["text"].lower():
            return str(event["text"])
    return ""
