"""The first deploy, the second, and the demo."""

import json
import os
import sys

import pytest

from rackwright.api import load
from rackwright.blueprints import blueprint
from rackwright.engine import packages
from rackwright.lab import machine
from tests.lab.driver import molecule, statuses
from tests.support import ROOT, rackwright, run

pytestmark = [pytest.mark.lab, pytest.mark.harmless]
NODES = ("head", "login", "gpu01", "gpu02")


@pytest.mark.slow
def test_molecule_converges_again_with_no_change_and_verifies(lab):
    assert "changed=0" in molecule("converge", lab.site).output
    assert "All assertions passed" in molecule("verify", lab.site).output


@pytest.mark.parametrize("node", ["gpu01", "gpu02"])
def test_the_deploy_met_a_stock_debian(lab, node):
    found = lab.as_found[node]
    units = {"systemd-timesyncd.service", "cloud-init.target", "apparmor.service"}
    units |= {"unattended-upgrades.service", "apt-daily.timer", "apt-daily-upgrade.timer"}
    assert units <= set(found["running"].split())
    assert "needrestart" in found["packages"].split()
    assert "manage_etc_hosts" in found["hosts"]
    assert "\n127.0.1.1 fresh" in found["hosts"]
    assert "ServerAddress=192.0.2.254" in found["time"]
    assert "Stratum=1" in found["time"]
    lab.root(node, "systemctl is-active chrony && ! pgrep -x systemd-timesyn")


def test_every_package_of_the_bare_node_came_from_the_deploy(lab):
    had = {node: set(found["packages"].split()) for node, found in lab.as_found.items()}
    ours = set(packages.names(blueprint.build(cluster := load(lab.folder), cluster.nodes[-1])))
    assert {"slurmd", "munge", "nfs-common", "chrony", "logrotate"} <= ours - had["gpu02"]
    assert ours - had["gpu01"] == {"chrony"}
    assert "http://192.0.2.254/" in lab.root("gpu02", "apt-cache policy slurmd").stdout
    assert lab.user("ada", "srun -w gpu02 hostname").stdout == "gpu02\n"
    assert {lab.root(node, "id -u slurm").stdout for node in NODES} == {"64030\n"}
    lab.root("gpu02", "test ! -e /usr/sbin/policy-rc.d")


def test_a_second_deploy_changes_nothing_and_takes_few_commands(lab):
    def sessions(node):
        log = lab.root(node, "journalctl --sync; journalctl -q -o cat -t sshd-session").stdout
        return log.count("Starting session: command for installer")

    for node in NODES:
        verbose = "echo LogLevel VERBOSE >/etc/ssh/sshd_config.d/log.conf; systemctl reload ssh"
        lab.root(node, verbose)
    before = {node: sessions(node) for node in NODES}
    report = lab.deploy()
    assert set(statuses(report).values()) == {"unchanged"}
    counts = {node: sessions(node) - before[node] for node in NODES}
    assert all(1 <= count <= 3 for count in counts.values()), counts


def test_the_demo_runs_from_a_wheel_outside_the_checkout(lab, tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, ROOT)
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    run(tmp_path / "venv/bin/pip", "install", *tmp_path.glob("*.whl"))
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    assert not any((packages / name).exists() for name in ("roles", "deploys", "files", "tests"))

    done = run(tmp_path / "venv/bin/rackwright", "demo", cwd=tmp_path)
    assert "Traceback" not in done.output
    assert " 0 failed, 5 skipped" in done.stdout
    assert done.stdout.count("has no libcuda.so.1") == 2
    assert "SKIPPED login: no enroot packages are supplied" in done.stdout
    assert "of ada on gpu02" in done.stdout
    assert done.stdout.count(" opens\n") == 1
    assert done.stdout.count("Operation not permitted") == 1


def test_guests_reach_nothing_but_the_lab(lab):
    routes = json.loads(lab.root("head", "ip -j route").stdout)
    assert [route["dst"] for route in routes] == ["192.0.2.0/24"]
    assert "pool" not in lab.root("head", "cat /etc/chrony/chrony.conf").stdout
    assert rackwright("lab", "ssh", "--user", "ada", "login", "id -un").stdout == "ada\n"


def test_only_emulated_guests_run_as_batch_work(lab):
    policy = os.SCHED_OTHER if machine.has_kvm() else os.SCHED_BATCH
    assert [os.sched_getscheduler(pid) for pid in lab.qemu_ids()] == [policy] * len(NODES)


@pytest.mark.parametrize("node", NODES)
def test_a_guests_clock_runs_at_the_hosts_rate(lab, node):
    parts_per_million = float(lab.root(node, "chronyc -c tracking").stdout.split(",")[7])
    assert abs(parts_per_million) < 10_000
