"""What the scenarios of a cluster that repairs itself share."""

import email
import email.policy
import json
import shlex
from pathlib import Path

from rackwright.model.health import REPAIRS
from tests.support import eventually, rackwright

XID = "echo 'NVRM: Xid (PCI:0000:01:00): 119, pid=1, Timeout waiting for RPC from GSP' >/dev/kmsg"


def bmc(number, protocol):
    return {"address": f"198.51.100.{number}", "protocol": protocol, "user": "root"}


def turn_on_mail(lab):
    """Turns on the mail that a rehearsal leaves out. It gives the messages to one person."""

    def with_mail(inventory):
        for name, person in (inventory["users"] | inventory["admins"]).items():
            person["email"] = f"{name}@example.org"
        inventory["mail"] = {"server": "127.0.0.1", "port": 2525, "encryption": "none"}
        inventory["mail"]["sender"] = "lab@example.org"

    def messages_to(name):
        texts = lab.root("head", "cat /var/tmp/mail").stdout.split("From: lab@")[1:]
        sent = [
            email.message_from_string(f"From: lab@{t}", policy=email.policy.default) for t in texts
        ]
        return [
            f"{one['Subject']}\n{one.get_content()}"
            for one in sent
            if one["To"] == f"{name}@example.org" and "Your account" not in one["Subject"]
        ]

    sink = shlex.quote(Path(__file__).with_name("smtp_sink.py").read_text())
    lab.root("head", f"systemd-run -p StandardOutput=file:/var/tmp/mail python3 -c {sink}")
    flags = ("--yes", "--limit", "head", "--only", "mail,repair")
    rackwright("deploy", lab.variant(with_mail), *flags)
    return messages_to


def cases(lab, node):
    """Read on the head, which is quicker than `history`. The newest comes last."""
    stored = json.loads(lab.root("head", f"cat {REPAIRS}").stdout)
    return [one for one in [*stored["closed"], *stored["open"].values()] if one["node"] == node]


def wait_for_repair(lab, node, cure):
    """Returns when the cure began. It has to be the only one of its case."""

    def repaired():
        found = cases(lab, node)
        assert not any(one["notice"] and not one["outcome"] for one in found), found
        done = (one for one in found if one["outcome"] == "repaired")
        return next((one for one in done if one["attempts"][-1]["cure"] == cure), None)

    case = eventually(f"the {cure} of {node}", repaired, 900, pause=5)
    assert [(one["cure"], one["error"]) for one in case["attempts"]] == [(cure, "")]
    return next(moment for moment, text in case["steps"] if text.startswith("tried a"))


def assert_soon_after(node, cure, began, ran):
    print(f"{node} ran a user's job {ran - began:.0f} s after its {cure}")
    assert ran - began < 300
