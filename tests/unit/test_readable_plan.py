"""What `plan` prints for people, and how warnings and `init` read."""

import os
import pty
import re
import subprocess
import sys

import gevent
import pytest

from rackwright.cli import parser, remote, reports
from rackwright.engine import waiting
from rackwright.engine.changes import Change, Kind
from rackwright.engine.session import Session
from rackwright.rolekit.resources import Phase
from rackwright.rolekit.templates import shipped
from tests.support import example, rackwright_json, save
from tests.unit.hosts import fresh_host
from tests.unit.simulation.cluster import slurm_setting


def plan_of(simulation, capsys, *flags):
    capsys.readouterr()
    remote.plan(parser.parse(["plan", str(simulation.site), *flags]))
    return capsys.readouterr().out


def first_plan(cluster, capsys, **differences):
    session = Session(cluster)
    for node in cluster.nodes:
        session.observe(session.run_for(node.name), fresh_host(**differences), False)
    reports.print_plan(session, reports.DIFFS_OF_EDITS, [])
    return capsys.readouterr().out


def test_a_first_deploy_of_many_unlike_nodes_ends_in_one_screen(cluster_from, capsys):
    inventory = example("lab")
    del inventory["partitions"]
    inventory["nodes"][2:] = [
        inventory["nodes"][2] | {"names": f"g{n}x[1-2]", "address": f"10.0.{n}.[1-2]"}
        for n in range(30)
    ]
    inventory["files"] = {
        f"/etc/own{n}": {"text": "x", "nodes": f"g[{n}-29]x[1-2]"} for n in range(30)
    }
    inventory["users"] = {f"user{n}": {"uid": 3000 + n} for n in range(300)}
    listing, heading, summary = first_plan(cluster_from(inventory), capsys).partition("\nPlan: ")
    assert len((heading + summary).splitlines()) <= 60
    assert re.match(r"\d+ changes on 62 of 62 hosts", summary) and "accounts to add" in summary
    assert listing.count(": write /etc/slurm/slurm.conf\n") == 1
    assert "ClusterName" not in listing


def test_a_format_is_always_in_the_summary(lab_inventory, cluster_from, capsys):
    lab_inventory["nodes"][2]["scratch_disks"] = ["/dev/nvme1n1"]
    probes = fresh_host().probes | {"scratch disks": "blank /dev/nvme1n1\n"}
    shown = first_plan(cluster_from(lab_inventory), capsys, probes=probes)
    assert "Destructive or disruptive:\n  gpu[01-02]: FORMAT /dev/nvme1n1 for scratch\n" in shown


def test_no_format_gives_way_to_the_limit_of_a_screen(lab_inventory, cluster_from, capsys):
    session = Session(cluster_from(lab_inventory))
    session.run_for("gpu01").planned = [
        Change(Phase.RETIRE, "", f"{kind.name} {number}", "", [], kind=kind)
        for kind in (Kind.DESTROYS, Kind.DISRUPTS)
        for number in range(20)
    ]
    reports.print_plan(session, reports.NO_DIFFS, [])
    summary = capsys.readouterr().out.partition("Plan: ")[2]
    assert summary.count("DESTROYS") == 20 and "and 15 more" in summary


def test_the_summary_names_locks_restarts_reboots_and_their_jobs(simulation, capsys):
    simulation.edit(admins={"ada": {"uid": 2001}, "bo": {"uid": 2002}})
    assert simulation.command("deploy", "--only", "accounts")["changes"]
    simulation.edit(admins={"bo": {"uid": 2002}}, **slurm_setting("SlurmdPort=7000"))
    simulation.world.submit("8", "n2")
    simulation.world.machines["n2"].kernel_on_disk = "new"
    summary = plan_of(simulation, capsys).partition("Destructive or disruptive:\n")[2]
    for line in (
        "head,n[1-2]: lock out ada",
        "n2: reboot, because a new kernel is installed",
        "n[1-2]: restart slurmd",
        "n2: the reboot waits for 1 running job: 8",
        "n1: the restarts happen under 1 running job: 7",
    ):
        assert f"  {line}\n" in summary


def test_a_host_that_was_not_read_is_not_called_harmless(simulation, capsys):
    simulation.edit(**slurm_setting("MaxJobCount=5000"))
    simulation.down.add("n2")
    assert "  What n2 would need is not known.\n" in plan_of(simulation, capsys)


def test_a_new_files_text_is_shown_on_request_and_always_in_json(simulation, capsys):
    simulation.edit(**slurm_setting("MaxJobCount=5000"))
    simulation.world.machines["n2"].path("/etc/slurm/slurm.conf").unlink()
    shown = plan_of(simulation, capsys)
    assert "  head,n1: update /etc/slurm/slurm.conf\n" in shown and "+MaxJobCount=5000" in shown
    assert "n2: write /etc/slurm/slurm.conf" in shown and "+ClusterName" not in shown
    assert "+ClusterName" in plan_of(simulation, capsys, "--diff")
    assert "+ClusterName" in plan_of(simulation, capsys, "--json")


def test_a_slow_phase_names_the_hosts_that_it_waits_for(simulation, monkeypatch, capsys):
    answer = simulation.answer

    def slow(machine, verb, request):
        if (machine.name, verb) in (("n1", "read"), ("n2", "apply")):
            gevent.sleep(0.05)
        return answer(machine, verb, request)

    monkeypatch.setattr(waiting, "QUIET_SECONDS", 0.01)
    monkeypatch.setattr(simulation, "answer", slow)
    simulation.edit(**slurm_setting("MaxJobCount=5000"))
    simulation.command("deploy")
    said = capsys.readouterr().err
    assert "reading: still waiting for n1\n" in said and "files: still waiting for n2\n" in said


@pytest.mark.parametrize(
    ("at_a_terminal", "variables", "is_coloured"),
    [(True, {}, True), (True, {"NO_COLOR": "1"}, False), (False, {"FORCE_COLOR": "1"}, False)],
)
def test_colour_is_only_for_a_terminal(
    lab_inventory, tmp_path, at_a_terminal, variables, is_coloured
):
    ours, theirs = pty.openpty() if at_a_terminal else os.pipe()
    argv = [sys.executable, "-m", "rackwright", "check", save(tmp_path, lab_inventory)]
    subprocess.run(argv, stdout=theirs, stderr=theirs, env={"TERM": "xterm", **variables})
    shown = os.read(ours, 4096)
    os.close(ours), os.close(theirs)
    assert b"warning" in shown and (b"\x1b[" in shown) == is_coloured


def test_an_accepted_warning_is_quiet_and_no_other(lab_inventory, tmp_path, cli, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    lab_inventory["groups"] = {"vision": {"expires": "2001-01-01"}}
    lab_inventory["roster"] = [save(tmp_path, "user,full_name\nada,Bo Li\n", "a.csv").name]
    lab_inventory["users"]["ada"]["full_name"] = "Ada Byron"
    file = save(tmp_path, lab_inventory)
    said = cli("check", file)[2]
    count = said.count(": warning: ")
    assert count > 1
    accepted = said.rpartition("To accept a warning, add ")[2]
    file.write_text(file.read_text() + accepted)
    assert len(rackwright_json("check", file)["problems"]) == count - 1

    keys = {"ada": "she married", "groups.vision.expires": "over", "inventory": "a test"}
    save(tmp_path, lab_inventory | {"accepted_warnings": keys | {"typo": "why"}})
    causes = [problem["cause"] for problem in rackwright_json("check", file)["problems"]]
    assert "no warning is about 'typo'" in causes
    assert all(cause.startswith("no warning is about") for cause in causes)
    assert cli("render", file, "--out", tmp_path / "out")[2] == ""


def test_an_error_cannot_be_accepted(lab_inventory, mistakes):
    lab_inventory["partitions"]["gpu"]["nodes"] = "gpu09"
    (finding,) = mistakes(lab_inventory | {"accepted_warnings": {"partitions.gpu.nodes": "no"}})
    assert finding.key == "partitions.gpu.nodes"


FEATURES = re.findall(r"(?m)^## .*\n((?:# .*\n)+)", shipped("new-site.yaml"))


def test_the_features_that_init_shows_work_once_uncommented(cli, tmp_path):
    cli("init", tmp_path)
    save(tmp_path, "user,email,ssh_key\nbo,bo@example.org,\n", "staff.csv")
    text = (tmp_path / "cluster.yaml").read_text()
    assert len(FEATURES) > 8
    for feature in FEATURES:
        text = text.replace(feature, re.sub("(?m)^# ", "", feature))
        assert rackwright_json("check", save(tmp_path, text))["problems"] == [], feature
