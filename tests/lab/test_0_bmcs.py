"""The head's program `bmc` with the real ipmitool and pyghmi, on the lab's simulated BMCs.

Each BMC switches a QEMU with no machine in it.
"""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time

import pytest

from rackwright.lab import bmcs, monitor
from rackwright.roles.repair.node.repair.head import crash_in
from tests.support import ROOT, eventually, run, save

pytestmark = pytest.mark.lab
PASSWORD = "a;long%pass-word"
ADDRESSES = {"ipmi": "127.77.0.1", "redfish": "127.77.0.2"}
NOBODY, MUTE = "127.77.0.3", "127.77.0.4"
# The program with its files in one folder.
PROGRAM = """
import pathlib, sys
folder = pathlib.Path(sys.argv.pop(1))
import bmc_client
bmc_client.PASSWORD = folder / "password"
from bmc_client import command, redfish
command.SETTINGS, redfish.CERTIFICATES = folder / "bmcs.json", folder / "pins"
command.OFF_SECONDS, command.READ_SECONDS = 0, 20
sys.exit(command.main())
"""


class Rack:
    def __init__(self, folder):
        self.folder, self.running = folder, {}
        save(folder, PASSWORD, "password")
        self.bmcs = {name: self.bmc(address, name) for name, address in ADDRESSES.items()}

    def bmc(self, address, protocol):
        usual = {"user": "admin", "cipher_suite": 3, "system": None}
        return usual | {"address": address, "protocol": protocol}

    def start(self, name):
        self.running[name] = bmcs.start(self.folder / name, ADDRESSES[name], name)

    def stop(self, name):
        for process in self.running.pop(name):
            process.kill()
            process.wait()

    def ask(self, *words, this_node="head"):
        save(self.folder, json.dumps({"this_node": this_node, "bmcs": self.bmcs}), "bmcs.json")
        environment = os.environ | {"PYTHONPATH": str(ROOT / "roles/bmc/node")}
        done = run(sys.executable, "-Bc", PROGRAM, self.folder, *words, env=environment)
        assert PASSWORD not in done.output and not done.stderr
        return json.loads(done.stdout)

    def power(self, action, **options):
        answers = self.ask(action, *ADDRESSES, **options)
        return {one["error"] or one["power"] for one in answers.values()}

    def ipmitool(self, *words):
        login = ("-U", "admin", "-f", self.folder / "password")
        run("ipmitool", "-I", "lanplus", "-C", 3, "-H", ADDRESSES["ipmi"], *login, *words)


@pytest.fixture
def rack(tmp_path):
    made = Rack(tmp_path)
    with contextlib.ExitStack() as stack:
        for name, address in ADDRESSES.items():
            (guest := tmp_path / name).mkdir()
            qemu = ["qemu-system-x86_64", "-machine", "none", "-nodefaults", "-display", "none"]
            qemu += ["-qmp", f"unix:{monitor.SOCKET},server=on,wait=off"]
            stack.callback(stack.enter_context(subprocess.Popen(qemu, cwd=guest)).kill)
            bmcs.create(guest, address, PASSWORD)
            made.start(name)
            stack.callback(made.stop, name)
        eventually("the BMCs", lambda: made.power("status") == {"on"}, 30)
        yield made


def test_both_protocols_really_switch_the_power(rack):
    def has_power():
        return {monitor.has_power(rack.folder / name) for name in ADDRESSES}

    assert rack.power("off") == rack.power("off") == {"off"} and has_power() == {False}
    assert rack.power("cycle") == rack.power("on") == {"on"} and has_power() == {True}
    for name in ADDRESSES:
        monitor.ask(rack.folder / name, "stop")
    assert rack.power("status") == rack.power("on") == {"on"}
    assert {monitor.state(rack.folder / name) for name in ADDRESSES} == {"paused"}
    # A controller's own BMC is given one order, and the other's two.
    for this_node in ADDRESSES:
        assert rack.power("cycle", this_node=this_node) == {"on"}
        assert {monitor.state(rack.folder / name) for name in ADDRESSES} == {"running"}


def test_a_bmc_that_is_gone_slow_or_refuses_is_named_and_the_others_go_on(rack):
    for protocol, address in ADDRESSES.items():
        rack.bmcs[f"gone-{protocol}"] = rack.bmc(NOBODY, protocol)
        rack.bmcs[f"refusing-{protocol}"] = rack.bmc(address, protocol) | {"user": "other"}
    rack.bmcs["slow"] = rack.bmc(MUTE, "redfish")
    with socket.create_server((MUTE, 443)):
        answers = rack.ask("status", *rack.bmcs, "new")
    assert {name: one["error"] or one["power"] for name, one in answers.items()} == {
        "ipmi": "on",
        "redfish": "on",
        "gone-ipmi": "gives no answer over IPMI",
        "gone-redfish": "gives no answer over Redfish (Connection refused)",
        "refusing-ipmi": "refuses the user or the password",
        "refusing-redfish": "refuses the user or the password",
        "slow": "gives no answer within 20 s",
        "new": "is not known here yet; deploy the head",
    }
    save(rack.folder, "wrong", "password")
    assert rack.power("off") == {"refuses the user or the password"}


def test_another_certificate_gets_no_order_until_it_is_accepted(rack):
    rack.stop("redfish")
    bmcs.renew_certificate(rack.folder / "redfish")
    rack.start("redfish")
    eventually(
        "the refusal", lambda: "certificate" in rack.ask("off", "redfish")["redfish"]["error"]
    )
    assert monitor.has_power(rack.folder / "redfish")
    assert rack.ask("status", "--new-certificate", "redfish")["redfish"]["power"] == "on"
    assert rack.power("off") == {"off"}


def test_events_are_timed_by_our_clock_and_only_a_new_crash_counts(rack):
    def events(name):
        answer = rack.ask("events", name)[name]
        assert not answer["events_error"]
        return answer["events"]

    assert events("ipmi") == events("redfish") == []
    # These are a processor's IERR, and then a correctable error of the memory.
    for event in ((0x07, 1, 0x6F, 0, 0xFF, 0xFF), (0x0C, 2, 0x6F, 0, 0xFF, 0xFF)):
        # Set SEL Time, to a day in 2020, and Add SEL Entry.
        rack.ipmitool("raw", 0x0A, 0x49, 0, 0, 0, 0x5F)
        rack.ipmitool("raw", 0x0A, 0x44, 0, 0, 2, 0, 0, 0, 0, 0x20, 0, 4, *event)
    now = time.strftime("%FT%T+00:00", time.gmtime())
    logged = f"{now} CPU 1 has an internal error (IERR).\n{now} Correctable ECC\n"
    save(rack.folder / "redfish/bmc", logged, "events")
    for name in ADDRESSES:
        crash, harmless = found = events(name)
        assert "Correctable ECC" in harmless["text"]
        assert crash["time"] == pytest.approx(time.time(), abs=120)
        assert "IERR" in crash_in(found, time.time() - 300)
        assert not crash_in(found, time.time() + 10) and not crash_in([harmless], 0)
