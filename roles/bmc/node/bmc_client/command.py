"""The program `bmc`. It asks all the BMCs at once, and ends within a time limit.

bmc status|events|on|off|cycle [--new-certificate] NODE...
bmc console NODE

It prints JSON with an entry for each node: `power`, or else an `error` that completes "its BMC".
`events` is like `status`, and adds `events`, or else an `events_error`.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

from . import BmcError, Client
from .ipmi import ENVIRONMENT, Ipmi

SETTINGS = Path("/etc/rackwright/bmcs.json")
READINGS = ("status", "events")
READ_SECONDS = 30
SWITCH_SECONDS = 120
# Cards keep their state unless the power stays away for a moment.
OFF_SECONDS = 5

Answer = dict[str, Any]


def connect(bmc: dict[str, Any], trusts_a_new_certificate: bool) -> Client:
    if bmc["protocol"] == "ipmi":
        return Ipmi(bmc)
    from .redfish import Redfish

    return Redfish(bmc, trusts_a_new_certificate)


def switch(client: Client, wanted: str, answer: Answer) -> None:
    """Returns once the BMC reports that state. A BMC takes an order long before it has acted."""
    is_ordered, late = False, f"has not switched the power {wanted} in time, and may still do so"
    answer["error"] = late
    while True:
        # A BMC may drop a request while it switches, and a cycle must not end half way for that.
        try:
            if client.power() == wanted:
                return
            if not is_ordered:
                client.order(wanted)
                is_ordered = True
        except BmcError as error:
            answer["error"] = f"{late}; it {error}"
        time.sleep(2)


def carry_out(client: Client, action: str, is_this_node: bool, answer: Answer) -> None:
    """Fills the answer in step by step, so that it says how far things got when time ran out."""
    if action not in READINGS:
        # A BMC that is gone or refuses is named at once.
        client.power()
    if action == "cycle" and is_this_node:
        # Once this machine is off, nobody is left to switch it on, so the BMC has to do both.
        client.order("restart")
    elif action in ("off", "cycle"):
        switch(client, "off", answer)
    if action == "cycle":
        time.sleep(OFF_SECONDS)
    if action in ("on", "cycle"):
        switch(client, "on", answer)
    answer.update(power=client.power(), error="")
    if action == "events":
        answer["events_error"] = "has not listed its events in time"
        answer.update(events=[event._asdict() for event in client.events()], events_error="")


def ask_all(settings: dict[str, Any], arguments: argparse.Namespace) -> dict[str, Answer]:
    seconds = READ_SECONDS if arguments.action in READINGS else SWITCH_SECONDS
    answers: dict[str, Answer] = {
        name: {"power": None, "error": f"gives no answer within {seconds} s"}
        for name in arguments.nodes
    }

    def ask(name: str) -> None:
        answer = answers[name]
        try:
            if name not in settings["bmcs"]:
                raise BmcError("is not known here yet; deploy the head")
            client = connect(settings["bmcs"][name], arguments.new_certificate)
            carry_out(client, arguments.action, name == settings["this_node"], answer)
        except (BmcError, OSError) as error:
            answer["events_error" if answer["power"] else "error"] = str(error)

    threads = [threading.Thread(target=ask, args=(name,), daemon=True) for name in answers]
    deadline = time.monotonic() + seconds
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    return {name: dict(answer) for name, answer in answers.items()}


def open_console(bmc: dict[str, Any]) -> int:
    ipmi = Ipmi(bmc)
    try:
        ipmi.power()
    except BmcError as error:
        sys.exit(f"error: its BMC {error}")
    # A BMC has one console, and keeps it for a visitor whose connection has broken.
    subprocess.run([*ipmi.argv, "sol", "deactivate"], capture_output=True, check=False)
    os.execvpe("ipmitool", [*ipmi.argv, "sol", "activate"], ENVIRONMENT)


def main() -> int:
    parser = argparse.ArgumentParser(prog="bmc")
    parser.add_argument("action", choices=("status", "events", "on", "off", "cycle", "console"))
    parser.add_argument("nodes", metavar="NODE", nargs="*")
    parser.add_argument("--new-certificate", action="store_true")
    arguments, settings = parser.parse_intermixed_args(), json.loads(SETTINGS.read_text())
    if arguments.action != "console":
        print(json.dumps(ask_all(settings, arguments)))
        return 0
    if len(arguments.nodes) != 1 or arguments.nodes[0] not in settings["bmcs"]:
        sys.exit("error: name one node whose BMC is known here; a new one needs a deploy")
    return open_console(settings["bmcs"][arguments.nodes[0]])
