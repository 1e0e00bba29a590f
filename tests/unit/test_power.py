"""`power`, what `status` makes of a BMC, and the power cycle after a reboot that hangs."""

import contextlib
import io
import json
from types import SimpleNamespace

import pytest

from rackwright.cli.status_screen import screen
from rackwright.common.errors import RackwrightError
from rackwright.common.hostlist import expand
from rackwright.engine import connecting, reboot
from rackwright.engine.bmcs import BmcAnswer
from rackwright.model.bmc import BMC_PROGRAM
from rackwright.rolekit import drains
from rackwright.servicing.power import SWITCHED_OFF, Switching
from rackwright.verify import problems


class Controller:
    """Stands for Slurm and the program `bmc` on the head. `did` has all that changes something."""

    name = "head"

    def __init__(self):
        self.did, self.reasons, self.jobs, self.off, self.gone = [], {}, [], set(), set()

    def run(self, purpose, *argv, seconds=0):
        if argv[0] == "sinfo":
            return "".join(f"{name}|idle+drain|{why}\n" for name, why in self.reasons.items())
        if argv[0] == "squeue":
            if isinstance(jobs := self.jobs.pop(0) if self.jobs else "", Exception):
                raise jobs
            return jobs
        if BMC_PROGRAM in argv and argv[0] == "sh":
            action, *names = argv[argv.index(BMC_PROGRAM) + 1 :]
            self.did += [] if action == "status" else [f"{action} {' '.join(names)}"]
            return json.dumps({name: self._answer(name) for name in names})
        if "State=DRAIN" in argv:
            self.reasons |= dict.fromkeys(expand(argv[2].partition("=")[2]), SWITCHED_OFF)
        self.did.append(f"{purpose} later" if argv[0] == "systemd-run" else purpose)
        self.did[-1] += " once booted" if "State=DOWN" in " ".join(argv) else ""
        return ""

    def _answer(self, name):
        if name in self.gone:
            return {"power": None, "error": "gives no answer"}
        return {"power": "off" if name in self.off else "on", "error": ""}


@pytest.fixture
def power(lab_inventory, cluster_from):
    cluster, controller = cluster_from(lab_inventory), Controller()

    def switch(action, hosts="gpu[01-02]", insists=False):
        return Switching(cluster, controller, insists).run(action, cluster.select(hosts))

    switch.head = controller
    return switch


def test_a_node_is_drained_while_it_is_off_and_an_admins_drain_stays(power):
    power.head.reasons = {"gpu01": f"{drains.BY_HAND}a fan", "gpu02": f"{drains.FOR_HEALTH} Xid"}
    power("off")
    power.head.off = {"gpu01", "gpu02"}
    power("on")
    assert power.head.did == [
        *("drain gpu02", "off gpu01 gpu02"),
        *("on gpu01 gpu02", "resume gpu02 once booted"),
    ]


def test_power_on_never_takes_a_running_node_down(power):
    power.head.reasons = {"gpu01": SWITCHED_OFF}
    power("on", "gpu01")
    assert power.head.did == ["on gpu01", "resume gpu01"]


@pytest.mark.parametrize(
    ("hosts", "jobs", "cause", "did"),
    [
        ("head,gpu01", [], "runs the cluster's controller", []),
        ("gpu01", ["7\n"], "job 7 would be killed", []),
        ("gpu01", ["", "8\n"], "job 8 would be killed", ["drain gpu01", "resume gpu01"]),
        ("gpu01", [RackwrightError("Slurm is silent", "mend")], "Slurm is silent", []),
    ],
)
def test_refusals_change_nothing(power, hosts, jobs, cause, did):
    power.head.jobs = jobs
    with pytest.raises(RackwrightError, match=cause) as refusal:
        power("cycle", hosts)
    assert "--force" in refusal.value.fix and power.head.did == did


def test_with_force_the_head_goes_last_and_a_silent_bmc_holds_nobody_up(power):
    power.head.jobs, power.head.gone = ["7\n"], {"gpu02"}
    assert power("cycle", "head,gpu[01-02]", insists=True)["gpu02"].error
    assert power.head.did == [
        *("drain gpu01", "cycle gpu01", "resume gpu01 once booted", "switch the power later")
    ]


@pytest.mark.parametrize(
    ("answer", "words", "step"),
    [
        (BmcAnswer("off", ""), "; it is switched off.", "power . gpu01 on"),
        (BmcAnswer("on", ""), "; its power is on, so it hangs", "power . gpu01 status"),
        (BmcAnswer(None, "is gone"), "; its BMC is gone.", "exec . gpu01"),
    ],
)
def test_status_tells_off_from_hung(lab_inventory, cluster_from, answer, words, step):
    down = {"state": "down", "in_service": False, "responds": False, "reason": "", "gpus": {}}
    nodes = [down | {"name": "gpu01"}, down | {"name": "gpu02"}]
    found = list(problems.of_nodes(cluster_from(lab_inventory), nodes))
    told = list(problems.with_power(found, {"gpu01": answer}))
    shown = screen("lab", ["."], told, nodes, [])
    assert words in shown and f"next: rackwright {step}" in shown
    assert [one.cause for one in told] == [one.cause for one in found]


@pytest.mark.parametrize(
    ("is_silent", "comes_back_at", "has_bmc", "cycled_at", "error"),
    [
        (True, 600, True, [], None),
        (True, 1200, True, [915], None),
        (False, 1500, True, [], None),
        (True, 10**6, True, [915], "30 minutes after a power cycle"),
        (True, 10**6, False, [], "30 minutes after its reboot"),
    ],
    ids=["in time", "hangs", "boots slowly", "dead", "no BMC"],
)
def test_a_reboot_that_stays_silent_gets_one_power_cycle(
    monkeypatch, is_silent, comes_back_at, has_bmc, cycled_at, error
):
    clock, cycles = [0], []
    fake = SimpleNamespace(monotonic=lambda: sum(clock), sleep=clock.append)
    monkeypatch.setattr(reboot, "time", fake)
    monkeypatch.setattr(reboot.connecting, "connect", lambda _: None)
    monkeypatch.setattr(reboot.pyinfra_internals, "client_of", lambda _: io.StringIO())

    def read_boot():
        if is_silent and sum(clock) < comes_back_at:
            raise connecting.UnreachableError("timed out", "look")
        return reboot.Boot("new", is_booting=sum(clock) < comes_back_at)

    rescue = reboot.Rescue(900, lambda: cycles.append(sum(clock))) if has_bmc else None
    with pytest.raises(reboot.NotBackError, match=error) if error else contextlib.nullcontext():
        reboot.wait_until_back(None, "old", read_boot, rescue)
    assert cycles == cycled_at
