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

from . import bundles, cases, commands, kubernetes, slurm, wire
from .cases import Case
from .deciding import SILENT, Rules
from .facts import POWER_CYCLE, Drain, Examination, Fault, Seen
from .rounds import StepError
from .schedulers import Job, Scheduler, yield_to_an_admin

DEPLOY_LOCK = Path("/run/rackwright-deploy.lock")
# After any of these, no program runs on. A memory error or a watchdog's warning may be survived.
_CRASH = re.compile(
    r"(?i)\bIERR\b|CATERR|catastrophic|thermal trip|run-time critical stop|kernel panic|fatal NMI"
)
# The health check's timer and our own round both take a while to see a fault.
_NOTICE_SECONDS = 180
_SCHEDULERS: dict[str, Scheduler] = {"slurm": slurm, "kubernetes": kubernetes}


class Head:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings, self.admins = settings, settings["admins"]
        cure, seconds = settings["strongest_cure"], settings["boot_seconds"]
        nodes = (settings["nodes"].keys(), settings["with_a_bmc"], settings["with_logins"])
        self.rules = Rules(cure, seconds, *nodes)
        self.now, self.save, self.bundle = time.time, cases.save, bundles.pack

    def is_deploying(self) -> bool:
        """This only reads the kernel's list. To try the lock would turn an admin's deploy away."""
        if not DEPLOY_LOCK.exists():
            return False
        inode = DEPLOY_LOCK.stat().st_ino
        return bool(re.search(rf"FLOCK .*:{inode} ", Path("/proc/locks").read_text()))

    def glance(self) -> dict[str, Seen]:
        found: dict[str, Seen] = {}
        for name in self.settings["schedulers"]:
            found |= _SCHEDULERS[name].nodes(self.settings["prefixes"])
        return found

    def look_closer(
        self, nodes: dict[str, Seen], watched: list[Case], is_halted: bool
    ) -> dict[str, Seen]:
        def look(case: Case) -> tuple[str, Seen]:
            seen = self._examine(case.node, nodes[case.node])
            # During a halt nothing would come of it, and there may be hundreds to ask.
            if not (seen.responds or seen.is_alive or is_halted):
                seen = self._ask_about_silence(case, seen)
            return case.node, seen

        with ThreadPoolExecutor(64) as pool:
            return nodes | dict(pool.map(look, watched))

    def drain(self, node: str, whose: Drain, text: str) -> None:
        # A test job or a bug report takes minutes, in which an admin may have drained the node.
        if (present := self.glance()[node].drain) is Drain.SOMEBODY_ELSE:
            return
        try:
            self._scheduler(node).drain(node, self.settings["prefixes"][whose.name] + text)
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

    def run_job(self, node: str) -> str:
        facts = self.settings["nodes"][node]
        remark = self._scheduler(node).run_job(node, facts, self.settings["prefixes"])
        yield_to_an_admin(self.glance()[node])
        return remark

    def unreserve_all_but(self, nodes: list[str]) -> None:
        if "slurm" in self.settings["schedulers"]:
            for node in set(slurm.reserved()) - set(nodes):
                slurm.unreserve(node)

    def killed_jobs(self, case: Case, seen: Seen) -> dict[str, str]:
        faults = seen.examination.faults if seen.examination else ()
        holders = {job for fault in faults for job in fault.jobs}
        if not holders and not {SILENT.subject, seen.daemon} & case.faults.keys():
            return {}
        # A slow round can open a case long after the node was last heard.
        since = max(min(case.opened, case.last_heard), case.opened - 3600) - _NOTICE_SECONDS
        try:
            jobs = self._scheduler(case.node).jobs_on(case.node, since)
        except StepError as error:
            print(f"the jobs of {case.node} are not known: {error}", file=sys.stderr)
            return {}
        killed = (job for job in jobs if _is_killed(job, seen, holders) and job.end >= since)
        return {job.id: job.user for job in killed if job.user != "root"}

    def _scheduler(self, node: str) -> Scheduler:
        return _SCHEDULERS[self.settings["nodes"][node]["scheduler"]]

    def _examine(self, node: str, seen: Seen) -> Seen:
        try:
            said = wire.ask(node, self.settings["port"], "examine", 240)
        except OSError:
            return seen
        except wire.RefusedError as error:
            print(f"{node} cannot be examined: {error}", file=sys.stderr)
            return dataclasses.replace(seen, is_alive=True)
        faults = tuple(
            Fault(**one | {"cures": tuple(one["cures"]), "jobs": tuple(one["jobs"])})
            for one in said["faults"]
        )
        examination = Examination(faults, said["boot_id"], said["is_busy"])
        return dataclasses.replace(seen, is_alive=True, examination=examination)

    def _ask_about_silence(self, case: Case, seen: Seen) -> Seen:
        if case.node not in self.rules.with_a_bmc:
            return seen
        bmc = self._ask_bmc(case.node, "events")
        seen = dataclasses.replace(seen, is_off=bmc["power"] == "off")
        scheduler = self._scheduler(case.node)
        try:
            since = case.last_heard - scheduler.seconds_to_miss_a_node()
            jobs = scheduler.jobs_on(case.node, since)
        except StepError as error:
            print(f"the jobs of {case.node} are not known: {error}", file=sys.stderr)
            return seen
        ends = [job.may_run_until for job in jobs]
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
            printed = commands.run(self.settings["bmc"], action, node, seconds=200)
            return dict(json.loads(printed)[node])
        except StepError as error:
            return {"power": None, "error": f"cannot be asked: {error}"}


def _is_killed(job: Job, seen: Seen, holders: set[str]) -> bool:
    if job.state == "RUNNING":
        # Kubernetes lists a pod so until its node is back.
        return seen.is_off or bool(seen.crash)
    if job.state == "NODE_FAIL":
        # On a node that answers, an evicted pod is left to finish.
        return job.is_over or not (seen.has_evicted_jobs and seen.is_alive)
    return job.state == "FAILED" and job.id in holders


def crash_in(events: list[dict[str, Any]], since: float) -> str:
    """An old crash, or one at an unknown time, says nothing about the node's jobs of today."""
    for event in events:
        is_new = event["time"] is not None and since < event["time"] < time.time() + 60
        if is_new and _CRASH.search(event["text"]) and "deassert" not in event["text"].lower():
            return str(event["text"])
    return ""
