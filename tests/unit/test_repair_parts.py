"""The repair's readings, its wire and a node's own guards. Programs are stand-ins."""

import fcntl
import json
import math
import socket
import threading
from types import SimpleNamespace

import pytest

from rackwright.blueprints.blueprint import build
from rackwright.cli import repairs
from rackwright.engine.changes import resolve
from rackwright.engine.vault import Vault
from rackwright.inventory import load
from rackwright.model import health
from rackwright.rolekit.resources import File
from rackwright.roles.portal.node import portal_answers
from rackwright.roles.repair.node.repair import (
    agent,
    cases,
    examining,
    facts,
    head,
    messages,
    slurm,
    trial,
    wire,
)
from rackwright.roles.repair.node.repair.facts import Drain, Examination, Fault, Seen
from rackwright.roles.repair.node.repair.rounds import StepError
from rackwright.roles.repair.node.repair.schedulers import Job
from tests.support import run, save
from tests.unit.repair_world import World

BMC = {"address": "198.51.100.[3-4]", "protocol": "ipmi", "user": "admin"}


def files_of(cluster, name):
    declared = build(cluster, cluster.by_name[name]).of_type(File)
    return {file.path: file.content for role, file in declared if role in ("repair", "bmc")}


@pytest.fixture
def site(lab_inventory):
    lab_inventory["nodes"][2]["bmc"] = dict(BMC)
    return lab_inventory | {"health": {"repair": "power-cycle"}}


@pytest.fixture
def the_head(site, cluster_from):
    return head.Head(
        json.loads(files_of(cluster_from(site), "head")["/etc/rackwright/repair.json"])
    )


def test_it_is_off_by_default(lab_inventory, cluster_from):
    cluster = cluster_from(lab_inventory)
    assert not any(files_of(cluster, node.name) for node in cluster.nodes)


@pytest.mark.parametrize("serves", ["files", "images"])
def test_only_a_node_that_serves_nothing_is_repaired_and_check_says_so(site, tmp_path, serves):
    if serves == "files":
        site["mounts"]["/data"] = {"type": "nfs", "server": "gpu01"}
    else:
        site["registry"] = {"node": "gpu01"}
    loaded = load.check(save(tmp_path, site))
    assert not files_of(loaded.cluster, "gpu01") and files_of(loaded.cluster, "gpu02")
    settings = json.loads(files_of(loaded.cluster, "head")["/etc/rackwright/repair.json"])
    assert list(settings["nodes"]) == ["gpu02"]
    causes = " ".join(warning.cause for warning in loaded.warnings)
    assert "gpu01 will not be repaired" in causes and "no admin would be told" in causes


def test_a_node_with_logins_is_repaired_and_refuses_a_reboot_itself(site, tmp_path):
    site["nodes"][2]["roles"] = ["compute", "login"]
    loaded = load.check(save(tmp_path, site))
    its_own = json.loads(files_of(loaded.cluster, "gpu01")["/etc/rackwright/repair-agent.json"])
    assert its_own["cures"] == ["restart", "reset"]
    settings = json.loads(files_of(loaded.cluster, "head")["/etc/rackwright/repair.json"])
    assert settings["with_logins"] == list(settings["nodes"]) == ["gpu01", "gpu02"]
    assert any("no repair will reboot gpu" in warning.cause for warning in loaded.warnings)


def test_the_inventory_and_the_nodes_know_the_same_cures():
    assert health.CURES == facts.CURES and repairs.FORMAT == cases.FORMAT


def test_a_node_has_only_its_own_key_and_no_bmc_password(site, cluster_from):
    vault = Vault(cluster := cluster_from(site))
    vault.generate(["repair_key", "bmc_password"])
    keys = {
        name: resolve(files_of(cluster, name)["/etc/rackwright/repair-key"], vault)
        for name in ("head", "gpu01", "gpu02")
    }
    assert len(set(keys.values())) == 3 and keys["gpu02"] == wire.key_of("gpu02", keys["head"])
    assert not any("bmc" in path for path in files_of(cluster, "gpu01"))


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("198.51.100.3", "2 names but 1 addresses"),
        ("192.0.2.[3-4]", "192.0.2.3 is used twice"),
        ("198.51.100.[255-256]", "'198.51.100.256' is not"),
        ("198.51.100.[01-02]", "is not an IPv4 address"),
        ("-x,b", "is not an IPv4 address"),
    ],
)
def test_a_doubtful_address_of_a_bmc_is_refused(site, mistakes, address, cause):
    site["nodes"][2]["bmc"]["address"] = address
    (finding,) = mistakes(site)
    assert cause in finding.cause


@pytest.mark.parametrize(
    ("state", "reason", "whose"),
    [
        ("idle", "none", Drain.NOBODY),
        ("idle+powered_down", "none", Drain.NOBODY),
        ("idle+fail", "a new card", Drain.SOMEBODY_ELSE),
        ("down+not_responding", "Not responding", Drain.NOBODY),
        ("mixed+drain", "rackwright health: GPU", Drain.HEALTH_CHECK),
        ("down+drain+not_responding", "rackwright repair: it : Not responding", Drain.REPAIR),
        ("idle+drain", "rackwright needs an admin: GPU", Drain.HANDED_OVER),
        ("idle+drain", "Kill task failed (JobId=4)", Drain.SLURM),
        ("idle+drain+invalid_reg", "gres/gpu count reported lower than configured", Drain.SLURM),
        ("idle+drain+invalid_reg", "a new card", Drain.SOMEBODY_ELSE),
        ("idle+drain", "rackwright drain: switched off", Drain.SOMEBODY_ELSE),
        ("idle+drain", "rackwright: reboot", Drain.SOMEBODY_ELSE),
        ("down+drain+not_responding", "Not responding", Drain.SOMEBODY_ELSE),
        ("down+not_responding", "new fan : Not responding", Drain.SOMEBODY_ELSE),
    ],
)
def test_whose_drain_it_is(the_head, state, reason, whose):
    assert slurm.whose_drain(state, reason, the_head.settings["prefixes"]) is whose


def test_a_glance_at_slurm(the_head, program):
    program("squeue", "case $3 in COMPLETING) echo a; echo b ;; *) echo a ;; esac")
    program("scontrol", 'echo "$3" | tr , " "')
    program("sinfo", "printf 'a|mixed|none\\nb|idle+completing|none\\nc|idle+maintenance|x|y\\n'")
    assert the_head.glance() == {
        "a": Seen(Drain.NOBODY, True, has_jobs=True),
        "b": Seen(Drain.NOBODY, True, has_jobs=True, is_only_completing=True),
        "c": Seen(Drain.NOBODY, True, has_jobs=False, is_spoken_for=True),
    }


@pytest.mark.parametrize(
    ("sacct", "until"),
    [
        ("", 0),
        ("echo '7|ada|COMPLETED|100|200|60'", 0),
        ("echo '7|ada|NODE_FAIL|100|200|60'; echo '7|ada|PENDING|Unknown|Unknown|60'", 4000),
        ("echo '7|ada|CANCELLED by 2001|100|200|60'", 4000),
        ("echo '7|ada|RUNNING|100|Unknown|UNLIMITED'", math.inf),
        ("echo no database >&2; false", math.inf),
    ],
)
def test_how_long_a_silent_nodes_jobs_may_run(the_head, program, tmp_path, sacct, until):
    program("sacct", sacct)
    program("scontrol", "echo 'SlurmdTimeout           = 300 sec'")
    the_head.settings["bmc"] = "false"
    silent = Seen(Drain.NOBODY, responds=False, has_jobs=False)
    seen = the_head._ask_about_silence(cases.Case("gpu01", 900, 900), silent)
    assert (seen.jobs_may_run_until, seen.is_off, seen.crash) == (until, False, "")


def test_only_jobs_that_the_fault_has_ended_are_blamed_on_it(the_head, program):
    rows = ["1|ada|FAILED|1|990|60", "2|bo|FAILED|1|990|60", "3|cy|COMPLETED|1|990|60"]
    rows += ["4|di|FAILED|1|500|60", "5|ed|NODE_FAIL|1|990|60"]
    program("sacct", "\n".join(f"echo '{row}'" for row in rows))
    said = Examination((Fault("GPU 1", "Xid", jobs=("1", "3", "4")),), "boot", is_busy=False)
    seen = Seen(Drain.HEALTH_CHECK, True, False, examination=said)
    assert the_head.killed_jobs(cases.Case("gpu01", 1000, 1000), seen) == {"1": "ada", "5": "ed"}


@pytest.mark.parametrize(
    ("state", "facts", "is_told"),
    [
        ("RUNNING", {}, False),
        ("RUNNING", {"is_off": True}, True),
        ("RUNNING", {"crash": "IERR"}, True),
        ("NODE_FAIL", {"has_evicted_jobs": True}, True),
        ("NODE_FAIL", {"has_evicted_jobs": True, "is_alive": True}, False),
    ],
)
def test_which_unfinished_pods_count_as_killed(state, facts, is_told):
    job = Job("user-ada/a", "ada", state, 0, math.inf, math.inf, is_over=False)
    assert head._is_killed(job, Seen(Drain.NOBODY, False, False, **facts), set()) == is_told


def test_a_deploys_lock_is_seen_without_being_taken(the_head, tmp_path, monkeypatch):
    monkeypatch.setattr(head, "DEPLOY_LOCK", tmp_path / "lock")
    assert not the_head.is_deploying()
    with (tmp_path / "lock").open("w") as lock:
        assert not the_head.is_deploying()
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert the_head.is_deploying()
    assert not the_head.is_deploying()


def test_the_test_job_has_to_pass_on_every_gpu():
    def printed(*cudas, devices=("open", "open")):
        reports = ({"devices": dict(enumerate(devices)), "cuda": cuda} for cuda in cudas)
        return "".join(f"\nrackwright-job {json.dumps(report)}\n" for report in reports)

    assert trial.judge(printed("", ""), 2, 2) == ""
    assert "CUDA was skipped" in trial.judge(printed(None, None), 2, 2)
    for bad in ("", printed(""), printed("", "cuInit failed"), printed("", "", devices=["open"])):
        with pytest.raises(StepError):
            trial.judge(bad, 2, 2)


@pytest.fixture
def node(site, cluster_from, tmp_path, program, monkeypatch):
    """A node's agent. It gives the answer to a request, and the commands that were run."""
    site["health"]["repair"] = "reset"
    settings = json.loads(
        files_of(cluster_from(site), "gpu01")["/etc/rackwright/repair-agent.json"]
    )
    for name in ("STEPS", "OFFERED", "HOLDERS"):
        monkeypatch.setattr(examining, name, tmp_path / name)
    monkeypatch.setattr(examining, "GPU_FAULTS", "gpu-faults")
    monkeypatch.setattr(agent, "GPU_RESET", "gpu-reset")
    examining.STEPS.mkdir()
    for name in ("systemctl", "systemd-run", "gpu-reset"):
        program(name, f'echo {name} "$@" >>{tmp_path}/ran')
    program("pgrep", "false")

    def ask(what, **failing):
        for name, said in failing.items():
            save(examining.STEPS, f"#!/bin/sh\necho {said}; false", f"30-{name}").chmod(0o755)
        ran = save(tmp_path, "", "ran")
        return agent.answer(what, settings), ran.read_text().splitlines()

    return ask


def test_a_node_chooses_what_to_cure_and_refuses_all_else(node, program, tmp_path):
    found = [{"bus": "0000:02:00.0", "text": "it had Xid 119", "cure": "reset", "kills_jobs": True}]
    program("gpu-faults", f"echo a warning >&2; echo '{json.dumps(found)}'")
    save(tmp_path, json.dumps([{"bus": "0000:01:00.0"}, {"bus": "0000:02:00.0"}]), "OFFERED")
    save(tmp_path, "7 0\n8 0,1\n9 1\n", "HOLDERS")
    assert node("restart")[1][-1] == "systemctl restart slurmd"
    assert node("restart", clock="late")[1][-1] == "systemctl restart chrony"
    assert node("reset", gpus="Xid") == ({}, ["gpu-reset 0000:02:00.0"])
    faults = node("examine", disks="worn", mounts="hung")[0]["faults"]
    assert [
        (one["subject"], one["cures"][:1], one["needs_part"], one["jobs"]) for one in faults
    ] == [
        ("clock", ("restart",), False, ()),
        ("disks", (), True, ()),
        ("GPU 0000:02:00.0", ("reset",), False, ("8", "9")),
        ("mounts", (), False, ()),
    ]
    program("gpu-faults", "echo it has crashed; false")
    assert node("examine")[0]["faults"][2]["text"] == "it has crashed"
    for word in ("reboot", "power-cycle", "reset; id"):
        answer, ran = node(word)
        assert "does not allow" in answer["error"] and ran == []
    for busy in ("echo 4242", "echo cannot read /proc >&2; exit 3"):
        program("pgrep", busy)
        assert node("reset") == ({"error": "a job still has a process on the node"}, [])


def converse(heads_key, nodes_key):
    """What the node has taken for the head's request, or its refusal."""
    ours, theirs = socket.socketpair()

    def the_heads_side():
        with ours, ours.makefile("rwb") as stream:
            wire.Conversation(stream, heads_key, is_the_head=True).send({"ask": "reboot"})

    threading.Thread(target=the_heads_side).start()
    with theirs, theirs.makefile("rwb") as stream:
        return wire.Conversation(stream, nodes_key, is_the_head=False).receive()


def test_a_node_takes_only_a_request_with_its_own_key():
    assert converse(b"key", b"key") == {"ask": "reboot"}
    with pytest.raises(wire.RefusedError):
        converse(wire.key_of("gpu01", b"key"), wire.key_of("gpu02", b"key"))


def test_mail_waits_for_those_whom_it_has_not_reached(program, tmp_path):
    state = cases.State(outbox=[cases.Mail(["ada", "bo"], "news", "text", 10**11)])
    settings = {"mail": "send-mail", "cluster": "lab"}
    for script, left in (("false", ["ada", "bo"]), ("echo ada; false", ["bo"])):
        program("send-mail", script)
        messages.send_mail(state, settings)
        assert state.outbox[0].users == left
    program("send-mail", f'echo "$@" >{tmp_path}/sent; echo bo')
    messages.send_mail(state, settings)
    assert not state.outbox and (tmp_path / "sent").read_text() == "tell lab: news bo\n"


def relapsed():
    world = World()
    for _ in range(2):
        world.machines["n2"].faults["xid"] = "reset"
        world.wait(3600)
    return world


def test_history_and_the_portal_read_what_the_service_has_stored(tmp_path, monkeypatch, capsys):
    file = save(tmp_path, relapsed().stored, "cases.json")
    monkeypatch.setattr(portal_answers, "REPAIRS", file)
    monkeypatch.setattr(repairs, "REPAIRS", str(file))
    shell = SimpleNamespace(run=lambda _, *argv: run(*argv).stdout)
    listed = [repairs.as_json(one) for one in repairs.read(shell)]
    assert [(one["number"], one["cures"], one["outcome"]) for one in listed] == [
        (2, [], "needs an admin"),
        (1, ["reset"], "repaired"),
    ]
    repairs.print_list(repairs.read(shell))
    repairs.show(shell, 1, None, as_data=False)
    shown = " ".join(capsys.readouterr().out.split())
    assert "n2 reset repaired Xid 119" in shown and "it has passed the GPU job" in shown
    assert [one["is_handed_over"] for one in portal_answers.repairs()] == [True, False]
