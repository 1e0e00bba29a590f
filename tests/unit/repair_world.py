"""A made-up cluster for the repair's rounds. It knows what is really so, and asserts the rules."""

import contextlib
import math
from dataclasses import dataclass, field, replace

from rackwright.roles.repair.node.repair import cases
from rackwright.roles.repair.node.repair.deciding import AT_ONCE, Rules
from rackwright.roles.repair.node.repair.facts import CURES, Drain, Examination, Fault, Seen
from rackwright.roles.repair.node.repair.rounds import JobFailedError, StepError, run_round

BOOT_TIME, REAL_BOOT, ROUND, SLURMD_TIMEOUT = 900, 300, 60, 300
FAULTS = {
    "xid": Fault("GPU 1", "Xid 119", CURES[1:]),
    "lost": Fault("GPU 2", "Xid 79", CURES[2:]),
    "fabric": Fault("fabric-manager", "it is not running", ("restart", "reboot")),
    "worn": Fault("GPU 3", "its remapping has failed", needs_part=True),
    "mount": Fault("mounts", "/home hangs"),
}


class HeadDiedError(BaseException):
    pass


@dataclass
class Machine:
    is_on: bool = True
    is_frozen: bool = False
    shows_a_crash: bool = False
    is_plugged: bool = True
    booted_at: float = 0
    # By name: the mildest cure that really helps, or None.
    faults: dict = field(default_factory=dict)
    fails_its_job: bool = False
    # When the limit of its job passes, while that has a process.
    job_until: float | None = None
    # The rest is what the scheduler holds.
    drain: Drain = Drain.NOBODY
    is_reserved: bool = False
    is_in_a_window: bool = False
    has_stuck_job: bool = False
    heard_at: float = 0
    slurm_notices_at: float = 0
    has_listed_job: bool = False
    lost_job_until: float = 0
    # Our drain has held it, and neither a passed job nor an admin has let it back since.
    is_untested: bool = False


class World:
    def __init__(
        self, count=6, strongest="power-cycle", admins=("ops",), with_logins=(), runs_pods=False
    ):
        self.time, self.admins = 10**6, list(admins)
        self.machines = {f"n{n}": Machine(heard_at=self.time) for n in range(count)}
        # n0 serves files, and n1 has no BMC.
        names = list(self.machines)
        self.rules = Rules(strongest, BOOT_TIME, names[1:], names[2:], with_logins)
        self.runs_pods = runs_pods
        self.stored, self.cures, self.evidence = cases.to_json(cases.State()), [], set()
        self.has_deploy = self.has_mute_bmcs = self.has_mute_slurm = self.are_all_cut = False
        self.refuses_drains = self.starts_no_job = False
        self.calls_to_live, self.killed = math.inf, {}

    @property
    def state(self):
        return cases.from_json(self.stored)

    def is_up(self, one):
        return one.is_on and not one.is_frozen and self.time >= one.booted_at

    def answers(self, one):
        return self.is_up(one) and one.is_plugged

    def responds(self, one):
        return self.time - one.heard_at < SLURMD_TIMEOUT / 3

    def wait(self, seconds, with_head=True):
        for _ in range(seconds // ROUND):
            self.time += ROUND
            for one in self.machines.values():
                self._go_on(one)
            if with_head:
                with contextlib.suppress(HeadDiedError, StepError):
                    run_round(self.state, self)
            held = [one for one in self.machines.values() if one.drain is Drain.REPAIR]
            assert len(held) <= AT_ONCE

    def _go_on(self, one):
        if one.job_until and (not self.is_up(one) or self.time > one.job_until):
            one.job_until = None
        if not self.answers(one) or self.time < one.slurm_notices_at:
            if self.time - one.heard_at > SLURMD_TIMEOUT:
                one.has_listed_job = False
            return
        # slurmd ends a job that the controller has given up.
        one.heard_at, one.job_until = self.time, one.job_until if one.has_listed_job else None
        one.has_listed_job = bool(one.job_until)
        one.lost_job_until = one.job_until or 0
        if one.faults and one.drain is Drain.NOBODY:
            one.drain = Drain.HEALTH_CHECK
        elif not one.faults and one.drain is Drain.HEALTH_CHECK:
            one.drain = Drain.NOBODY

    def start_job(self, name, limit=86_400):
        one = self.machines[name]
        if one.drain is Drain.NOBODY and not one.is_reserved and self.answers(one):
            assert not one.is_untested, "a node is back without its test job"
            one.job_until = one.lost_job_until = self.time + limit
            one.has_listed_job = True

    def admin(self, name, drain):
        self.machines[name].drain, self.machines[name].is_untested = drain, False

    def _lives(self):
        self.calls_to_live -= 1
        if self.calls_to_live < 0:
            self.calls_to_live = math.inf
            raise HeadDiedError

    def _may_touch(self, name):
        self._lives()
        assert name in self.rules.repairable and not self.has_deploy
        assert self.machines[name].drain is not Drain.SOMEBODY_ELSE
        return self.machines[name]

    # These are the hands of a round.

    def now(self):
        return self.time

    def save(self, state):
        self._lives()
        self.stored = cases.to_json(state)
        self._lives()

    def is_deploying(self):
        return self.has_deploy

    def glance(self):
        if self.has_mute_slurm:
            raise StepError("the controller does not answer")
        return {
            name: Seen(
                one.drain,
                self.responds(one),
                has_jobs=one.has_listed_job or one.has_stuck_job,
                is_only_completing=one.has_stuck_job and not one.has_listed_job,
                is_spoken_for=one.is_in_a_window,
            )
            for name, one in self.machines.items()
        }

    def look_closer(self, nodes, watched, is_halted):
        for name in (case.node for case in watched):
            one = self.machines[name]
            if self.answers(one):
                faults = tuple(FAULTS[fault] for fault in one.faults)
                said = Examination(faults, str(one.booted_at), bool(one.job_until))
                nodes[name] = replace(nodes[name], examination=said, is_alive=True)
            elif not self.has_mute_bmcs:
                bmc = {"is_off": not one.is_on, "crash": "IERR" * one.shows_a_crash}
                nodes[name] = replace(nodes[name], jobs_may_run_until=one.lost_job_until, **bmc)
        return nodes

    def drain(self, name, whose, text):
        one = self._may_touch(name)
        if self.refuses_drains:
            raise StepError("Invalid node state specified")
        one.drain, one.is_untested = whose, True

    def save_evidence(self, case):
        self._may_touch(case.node)
        self.evidence.add(case.number)

    def cure(self, name, cure):
        one = self._may_touch(name)
        assert CURES.index(cure) <= CURES.index(self.rules.strongest_cure)
        assert (
            one.drain in (Drain.REPAIR, Drain.SLURM)
            and self.state.open[name].number in self.evidence
        )
        assert not one.job_until, "a job is killed"
        assert not one.is_in_a_window
        if name in self.rules.with_logins and cure in ("reboot", "power-cycle"):
            assert not one.is_on or one.shows_a_crash, "a login is ended"
        if cure == "power-cycle":
            assert not self.are_all_cut and name in self.rules.with_a_bmc
        if self.has_mute_bmcs if cure == "power-cycle" else not self.answers(one):
            raise StepError("there is no answer")
        self.cures.append((name, cure))
        helped = CURES[: CURES.index(cure) + 1]
        one.faults = {fault: needs for fault, needs in one.faults.items() if needs not in helped}
        if cure in ("reboot", "power-cycle"):
            one.is_on, one.is_frozen, one.shows_a_crash = True, False, False
            one.booted_at = self.time + REAL_BOOT

    def run_job(self, name):
        one = self._may_touch(name)
        if not self.runs_pods:
            one.is_reserved, one.drain = True, Drain.NOBODY
        self._lives()
        if one.faults or self.starts_no_job or not self.answers(one):
            raise StepError("Unable to allocate resources")
        if one.fails_its_job:
            raise JobFailedError("cuInit failed")
        self._lives()
        one.is_untested, one.drain = False, Drain.NOBODY
        return ""

    def unreserve_all_but(self, names):
        self._lives()
        for name, one in self.machines.items():
            one.is_reserved &= name in names

    def bundle(self, case, earlier):
        assert case.number in self.evidence
        return "bundle"

    def killed_jobs(self, case, seen):
        return self.killed
