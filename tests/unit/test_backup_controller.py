"""When a backup controller starts, and how it hands back. scontrol is a stand-in."""

import re
import struct

import pytest

from rackwright.blueprints import blueprint
from rackwright.rolekit.resources import File, Service
from tests.support import ROOT, run, save

FAILOVER = ROOT / "roles/slurmctld/node/failover.sh"
UNIT = "/etc/systemd/system/slurmctld.service.d/rackwright.conf"


@pytest.fixture
def declared(lab_inventory, cluster_from):
    lab_inventory["nodes"][1]["roles"].append("backup-head")
    lab_inventory["mounts"] = {"/nas": {"type": "nfs", "server": "nas.example.org"}}
    cluster = cluster_from(lab_inventory | {"slurm": {"state_folder": "/nas/queue"}})

    def find(node, kind, name):
        items = (item for _, item in blueprint.build(cluster, cluster.by_name[node]).of_type(kind))
        return next(item for item in items if name == (item.path if kind is File else item.name))

    return find


@pytest.fixture
def state(tmp_path, program, monkeypatch):
    conf = save(tmp_path, f"ClusterName=lab\nStateSaveLocation={tmp_path}/state\n", "slurm.conf")
    monkeypatch.setenv("SLURM_CONF", str(conf))
    program("id", "echo 64030")
    (tmp_path / "state").mkdir()
    return tmp_path / "state"


@pytest.fixture
def ask(state, program):
    def as_the_head(heartbeat_of, backup="UP", on_shutdown="touch shut-down", status=0):
        if heartbeat_of is not None:
            (state / "heartbeat").write_bytes(struct.pack(">QQ", 1_800_000_001, heartbeat_of))
        ping = f"Slurmctld(primary) at head is DOWN\nSlurmctld(backup) at login is {backup}"
        program("scontrol", f"[ $1 = ping ] && echo '{ping}' || {{ {on_shutdown}; exit 1; }}")
        return run("sh", FAILOVER, "before-head", status=status).stdout

    return as_the_head


def test_the_backup_starts_only_once_the_head_has_written_the_clusters_id(declared, state):
    head, backup = (declared(node, Service, "slurmctld") for node in ("head", "login"))
    assert head.phase < backup.phase
    assert "has to run first" in run("sh", FAILOVER, "before-backup", status=1).stdout
    save(state, "lab|290", "clustername")
    run("sh", FAILOVER, "before-backup")


def test_a_new_unit_restarts_the_backup_but_not_the_head(declared):
    assert declared("login", File, UNIT).restarts == ("slurmctld",)
    assert declared("head", File, UNIT).restarts == ()


@pytest.mark.parametrize(
    ("node", "line"),
    [
        ("head", r"ExecStartPre=-(\S+) before-head"),
        ("login", r"ExecStartPre=(/\S+) before-backup"),
        ("login", r"ExecStopPost=(/\S+) after-backup"),
    ],
)
def test_each_controllers_unit_runs_its_steps(declared, node, line):
    (path,) = re.findall(line, declared(node, File, UNIT).content)
    assert "scontrol shutdown" in declared(node, File, path).content


def test_the_head_waits_until_the_backup_has_saved_its_state(ask, state):
    ends_slowly = f"(sleep 2; touch dbd.messages; sh {FAILOVER} after-backup) >/dev/null 2>&1 & :"
    ask(1, on_shutdown=ends_slowly)
    assert sorted(path.name for path in state.iterdir()) == ["dbd.messages", "heartbeat"]


@pytest.mark.parametrize(("heartbeat_of", "backup"), [(None, "UP"), (0, "UP"), (1, "DOWN")])
def test_a_backup_that_is_not_in_control_is_left_alone(ask, state, heartbeat_of, backup):
    ask(heartbeat_of, backup)
    assert {path.name for path in state.iterdir()} <= {"heartbeat"}


def test_a_backup_that_does_not_shut_down_is_reported(ask, program):
    program("sleep", "")
    assert "may be lost" in ask(1, status=1)


def test_only_a_shutdown_that_the_head_asked_for_starts_the_backup_again(state):
    run("sh", FAILOVER, "after-backup")
    (state / "hand-back").touch()
    run("sh", FAILOVER, "after-backup", status=1)
    assert list(state.iterdir()) == []
