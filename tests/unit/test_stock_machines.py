"""What a machine already has when the first deploy meets it. The readings are made up."""

import os
import time

import pytest

from rackwright.agent.header import digest_apart_from_header
from rackwright.blueprints.blocks import with_block, without_block
from rackwright.rolekit.observed import PathState, Unit
from rackwright.roles.infiniband import ipoib
from tests.support import EXAMPLES, ROOT, rackwright, run
from tests.unit.hosts import fresh_host, summaries


def text_file(text):
    return PathState(
        "file", 0o644, "root", "root", "another hash", text, digest_apart_from_header(text.encode())
    )


def written(run, path):
    """The lines that the plan adds to a file."""
    (diff,) = [change.diff for change in run.planned if change.summary.endswith(f" {path}")]
    return [line[1:] for line in diff.splitlines() if line.startswith("+")]


def hosts_after(plan, before, **probes):
    run = plan("gpu01", paths={"/etc/hosts": text_file(before)}, probes=probes)
    return [line.split(": ")[1] for line in written(run, "/etc/hosts") if "superseded" in line]


@pytest.mark.parametrize(
    "line",
    [
        "127.0.1.1\tfresh",
        "127.0.0.1 gpu01.example.org gpu01",
        "127.0.0.1 localhost gpu01",
        "::1 gpu01.example.org",
    ],
)
def test_a_nodes_own_name_is_never_loopback(plan, line):
    others = "127.0.0.1 localhost # not gpu01\n127.0.0.2 gpu011 gpu01-bmc\n192.0.2.3 gpu01\n"
    assert hosts_after(plan, f"{line}\n{others}") == [line]


@pytest.mark.parametrize(
    ("dns", "hosts", "is_superseded"),
    [
        ("10.0.0.5 STREAM gpu01\n", "", True),
        (None, "10.0.0.5 gpu01.example.org gpu01\n", True),
        ("gpu01: 10.0.0.5      -- link: eno1\n", "", True),
        ("127.0.1.1 STREAM gpu01\n", "", False),
        (None, "", False),
    ],
)
def test_without_an_address_the_loopback_line_goes_only_if_the_name_still_resolves(
    plan, lab_inventory, dns, hosts, is_superseded
):
    del lab_inventory["nodes"][2]["address"]
    found = hosts_after(plan, f"127.0.1.1 gpu01\n{hosts}", **{"base: address in DNS": dns})
    assert found == ["127.0.1.1 gpu01"] * is_superseded


def test_an_outage_of_dns_does_not_bring_the_loopback_line_back(plan, lab_inventory):
    with_address = plan("gpu01").blueprint.settled(fresh_host()).entries["path:/etc/hosts"][1]
    deployed = with_block("127.0.1.1 gpu01\n", with_address).replace("192.0.2.3 gpu01\n", "")
    assert without_block(deployed) == "127.0.1.1 gpu01\n"
    del lab_inventory["nodes"][2]["address"]
    probes = {"base: address in DNS": None}
    run = plan("gpu01", paths={"/etc/hosts": text_file(deployed)}, probes=probes)
    assert written(run, "/etc/hosts") == []


def test_the_head_keeps_the_campuss_time_servers_unless_the_inventory_names_some(
    plan, lab_inventory
):
    def sources():
        earlier = "pool 0.debian.pool.ntp.org iburst\nserver 127.127.1.0\nserver a.example.org\n"
        earlier += "NTP=10.0.0.1 a.example.org $(reboot)\npool 1.ntp.ubuntu.com nts\n"
        run = plan("head", probes={"base: time servers": earlier})
        lines = map(str.split, written(run, "/etc/chrony/chrony.conf"))
        return [words[1] for words in lines if words[:1] in (["server"], ["pool"])]

    assert sources() == ["2.debian.pool.ntp.org", "a.example.org", "10.0.0.1"]
    lab_inventory["time"] = {"servers": ["b.example.org"]}
    assert sources() == ["b.example.org"]


def test_a_wrong_date_blocks_only_until_chrony_is_there(plan):
    last_year = {"base: time": str(int(time.time()) - 365 * 86400)}
    (blocker,) = plan("login", probes=last_year).blockers
    assert "8760 h behind" in blocker.cause
    assert plan("login", probes=last_year, packages={"chrony": "4.6"}).blockers == []
    assert plan("login", probes={"base: time": str(int(time.time()) - 600)}).blockers == []


def test_a_time_daemon_with_two_names_is_stopped_once(plan):
    shown = "Id=ntpsec.service\nActiveState=active\nUnitFileState=enabled\n\n" * 2
    shown += "Id=openntpd.service\nActiveState=inactive\nUnitFileState=\n"
    run = plan("login", probes={"base: time daemons": shown})
    assert [step for step in summaries(run) if "replaces" in step] == [
        "stop ntpsec, which chrony replaces"
    ]


@pytest.mark.parametrize("probe", ["base: time servers", "base: time daemons", "logs: other rules"])
def test_a_failed_reading_blocks(plan, probe):
    (blocker,) = plan("head", probes={probe: None}).blockers
    assert "cannot be read" in blocker.cause


def test_logs_that_no_package_rotates_get_rules_of_ours(plan, lab_inventory):
    def rotated(others):
        run = plan("head", probes={"logs: other rules": others})
        if "write /etc/logrotate.d/rackwright-slurm" not in summaries(run):
            return []
        lines = written(run, "/etc/logrotate.d/rackwright-slurm")
        return sorted(line.split('"')[1] for line in lines if line.startswith('"'))

    assert rotated("/var/log/slurm/*.log {\n") == []
    assert rotated("/var/log/a.log /var/log/slurm/slurmctld.log {\n") == [
        "/var/log/slurm/slurmdbd.log"
    ]
    lab_inventory["slurm"] = {"settings": {"SlurmctldLogFile": "/var/log/ctl-%h.log"}}
    assert rotated("") == ["/var/log/ctl-head.log", "/var/log/slurm/slurmdbd.log"]


def test_ipoib_finds_its_port_but_leaves_a_working_unit_alone(plan, lab_inventory):
    group = lab_inventory["nodes"][2]
    group["infiniband"] = {"address": "10.31.0.[1-2]", "interface": "ib0"}
    by_name = "".join(f"{line}\n" for line in written(plan("gpu01"), ipoib.UNIT_FILE))
    assert "ExecStart=ip address replace 10.31.0.1/24 dev ib0\nExecStart=ip link" in by_name
    (blocker,) = plan("gpu01", listings={ipoib.INTERFACES: ["eth0", "ibp65s0"]}).blockers
    assert blocker.cause == "there is no interface ib0, but ibp65s0"

    del group["infiniband"]["interface"]
    for is_active in (True, False):
        units = {"rackwright-ipoib.service": Unit(is_active, True)}
        run = plan("gpu01", paths={ipoib.UNIT_FILE: text_file(by_name)}, units=units)
        assert (ipoib.FINDER in str(written(run, ipoib.UNIT_FILE))) != is_active


def test_the_first_active_ipoib_port_is_found(tmp_path):
    ports = {"eth0": (1, "4: ACTIVE"), "ibp1s0": (32, "1: DOWN"), "ibp65s0": (32, "4: ACTIVE")}
    for name, (kind, state) in ports.items():
        port = tmp_path / name / "device/infiniband/mlx5_0/ports/1"
        port.mkdir(parents=True)
        (port / "state").write_text(state)
        (tmp_path / name / "type").write_text(str(kind))
        (tmp_path / name / "dev_port").write_text("0")
    script = (ROOT / "roles/infiniband/node/ipoib-interface.sh").read_text()
    script = script.replace("/sys/class/net", str(tmp_path))
    assert run("sh", "-c", script).stdout == "ibp65s0\n"
    (port / "state").write_text("2: INIT")
    assert run("sh", "-c", script).stdout == "ibp1s0\n"


@pytest.mark.parametrize("name", EXAMPLES)
def test_no_file_is_read_or_written_in_the_locales_encoding(tmp_path, name):
    strict = {"PYTHONWARNDEFAULTENCODING": "1", "PYTHONWARNINGS": "default::EncodingWarning"}
    site = ROOT / "inventories" / name
    said = rackwright("render", site, "--out", tmp_path / "out", env=os.environ | strict).stderr
    assert [line for line in said.splitlines() if "EncodingWarning" in line] == []
