"""Maintenance windows. test_slow_monitoring.py has their silences."""

import shlex
from pathlib import Path

import pytest

from tests.lab import packages
from tests.support import rackwright, rackwright_json

pytestmark = [pytest.mark.lab, pytest.mark.slow]
NODES = ("head", "login", "gpu01", "gpu02")


def test_a_maintenance_window(lab):
    def maintenance(action, *flags, status=0):
        return rackwright_json("maintenance", action, lab.site, "--lab", *flags, status=status)

    for repository, name in (("trixie-security", "fixed"), ("updates", "featured")):
        packages.made_up(lab, repository, name, "1")
        packages.offer(lab, repository, "gpu02")
        packages.install(lab, "gpu02", name)
        packages.made_up(lab, repository, name, "2")

    job = lab.start_job("ada", "-w gpu02")
    booked = maintenance("book", "--start", "1h", "--limit", "gpu02", "--reason", "a `new` fan")
    assert booked["late_jobs"] == [job]
    assert "a `new` fan" in lab.root("login", "cat /etc/motd.d/*").stdout
    lab.cancel(job)
    assert lab.user("ada", "srun -w gpu02 -t 5 hostname").stdout == "gpu02\n"
    lab.user("ada", "srun -w gpu02 -t 120 --immediate=5 true", status=1)
    assert "already booked" in maintenance("book", "--start", "2h", status=1)["error"]["cause"]
    maintenance("cancel")

    maintenance("book", "--start", "now", "--limit", "gpu02")
    lab.root("gpu02", "printf '#!/bin/sh\\necho fan; false' >/etc/rackwright/health.d/99-fan")
    lab.root("gpu02", "chmod +x /etc/rackwright/health.d/99-fan")
    assert "fan" in maintenance("run", "-y", status=1)["error"]["cause"]
    assert "rackwright-maintenance" in lab.root("head", "scontrol show reservation").stdout
    lab.root("gpu02", "rm /etc/rackwright/health.d/99-fan")
    lab.hang_up("gpu02")
    maintenance("run", "-y", "--reboot")
    assert [packages.version_on(lab, "gpu02", name) for name in ("fixed", "featured")] == ["2", "1"]
    assert "aintenance" not in lab.root("login", "cat /etc/motd.d/*").stdout
    assert lab.user("ada", "srun -w gpu02 hostname").stdout == "gpu02\n"


def test_a_window_reboots_every_node(lab):
    boots = {node: lab.boot_id(node) for node in NODES}
    lab.hang_up(*NODES)
    rackwright("maintenance", "book", lab.site, "--lab", "--start", "now")
    rackwright("maintenance", "run", lab.site, "--lab", "--yes", "--reboot")
    assert all(lab.boot_id(node) != boots[node] for node in NODES)
    assert lab.user("ada", "srun -N2 hostname | sort").stdout == "gpu01\ngpu02\n"


def test_users_are_mailed_about_a_window(lab):
    def with_mail(inventory):
        inventory["users"]["ada"]["email"] = "ada@example.org"
        inventory["mail"] = {"server": "127.0.0.1", "port": 2525, "encryption": "none"}
        inventory["mail"]["sender"] = "lab@example.org"

    sink = shlex.quote(Path(__file__).with_name("smtp_sink.py").read_text())
    lab.root("head", f"systemd-run -p StandardOutput=file:/tmp/mail python3 -c {sink}")
    variant = lab.variant(with_mail)
    rackwright("deploy", variant, "--yes", "--limit", "head", "--only", "mail")
    rackwright("maintenance", "book", variant, "--start", "2d")
    rackwright("maintenance", "cancel", variant)
    subjects = lab.root("head", "grep ^Subject: /tmp/mail").stdout
    assert "lab: maintenance from" in subjects and "lab: the maintenance is cancelled" in subjects
