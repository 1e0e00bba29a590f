"""`rackwright status` from its command line to its screen. The nodes' programs are stand-ins."""

import contextlib
import json
import re
import shlex
from types import SimpleNamespace

import pytest

from rackwright.cli import parser, watch
from rackwright.cli.remote import target_words
from rackwright.cli.status_screen import screen
from rackwright.engine.site import Site
from rackwright.rolekit import drains
from rackwright.verify import problems
from tests.support import ROOT, run, save

UNITS = """
shift 4
for unit; do
    [ $unit = munge ] || echo
    [ $unit = "$CRASHING" ] && restarts=9 || restarts=0
    printf 'ActiveState=active\\nNRestarts=%s\\n' $restarts
    echo ActiveEnterTimestampMonotonic=$(cut -d. -f1 /proc/uptime)000000
done
"""


@pytest.fixture
def status(lab_inventory, tmp_path, program, monkeypatch, capsys):
    """Slurm calls both nodes idle, whatever else is wrong."""
    idle = {"state": "idle", "in_service": True, "reason": "", "gpus": {}, "gpus_used": {}}
    nodes = [idle | {"name": name} for name in ("gpu01", "gpu02")]
    monkeypatch.setattr(watch, "_state", lambda *_: {"nodes": nodes, "queue": []})

    def shell(_, node):
        def ask(verb, request, seconds):
            done = run("env", f"NODE={node.name}", "sh", "-c", request["command"], status=None)
            return done.returncode, done.stdout, done.stderr

        return contextlib.nullcontext(SimpleNamespace(name=node.name, ask=ask))

    monkeypatch.setattr(Site, "shell", shell)
    sound = {
        "runuser": f'export HOME={tmp_path}; shift 3; exec "$@"',
        # The profile would set a PATH without the stand-ins.
        "bash": 'shift 4; exec "$@"',
        "mktemp": f"echo {tmp_path}/file",
        "systemctl": UNITS,
        "squeue": "",
        "sbatch": "",
    }

    def show(**scripts):
        for name, script in (sound | scripts).items():
            program(name, script)
        arguments = parser.build().parse_args(["status", str(save(tmp_path, lab_inventory))])
        return watch.status(arguments), " ".join(capsys.readouterr().out.split())

    return show


def test_a_sound_cluster_has_no_problems(status):
    code, shown = status()
    assert code == 0 and shown.endswith("No problems.")
    assert shown.startswith("lab has 2 of 2 compute nodes in service. The queue is empty.")


@pytest.mark.parametrize(
    ("scripts", "problem", "command"),
    [
        ({"dd": "echo No space left on device >&2; false"}, "On head, no job can be saved", "exec"),
        ({"sbatch": "[ $NODE != login ]"}, "On login, sbatch fails", "verify"),
        (
            {"systemctl": f"CRASHING=slurmctld{UNITS}"},
            "On head, slurmctld failed, and was restarted",
            "logs",
        ),
        ({"squeue": "echo '7|ada|PartitionTimeLimit'"}, "Jobs that can never start", "exec"),
    ],
    ids=["full disk", "broken login node", "crashing controller", "stranded job"],
)
def test_idle_nodes_do_not_hide_that_no_job_would_run(status, scripts, problem, command):
    code, shown = status(**scripts)
    assert f"1 problem: {problem}" in shown
    advice = shown.partition(" next: rackwright ")[2]
    assert parser.parse(shlex.split(advice)).name_of_command == command
    assert code == 1


def advice_in(text):
    return [parser.parse(shlex.split(line)) for line in re.findall("next: rackwright (.*)", text)]


@pytest.mark.parametrize(
    ("reason", "words", "command"),
    [
        (f"{drains.BY_HAND}a {{new}} fan", "an admin has drained it (a {new} fan)", "resume"),
        (f"{drains.BY_INVENTORY}fan", "the inventory says so (fan)", "deploy"),
        (f"{drains.FOR_HEALTH} Xid 79", "its health check fails: Xid 79", "exec"),
        (drains.FOR_REBOOT, "it waits for a reboot", "deploy"),
        ("Low RealMemory", "it is drained (Low RealMemory)", "logs"),
    ],
)
def test_drained_nodes_share_one_sentence(lab_inventory, cluster_from, reason, words, command):
    out = {"state": "drained", "in_service": False, "reason": reason, "gpus": {}}
    nodes = [out | {"name": name} for name in ("gpu01", "gpu02")]
    found = list(problems.of_nodes(cluster_from(lab_inventory), nodes))
    shown = screen("lab", ["my site"], found, nodes, [])
    assert f"On gpu[01-02], no job starts, because {words}" in shown
    (advice,) = advice_in(shown)
    assert (advice.name_of_command, advice.inventory) == (command, "my site")
    assert found[0].cause == f"drained: {reason}"


@pytest.mark.parametrize(
    "flags",
    [["--lab"], ["--ssh-user", "ada", "--ssh-key", "my key", "--ask-password"], []],
    ids=["lab", "login", "plain"],
)
def test_the_next_command_aims_where_status_did(flags):
    asked = parser.parse(["status", "my site", *flags])
    steps = [problems.VERIFY, problems.READ_LOGS, problems.TRY_A_LOGIN]
    found = [problems.Problem("gpu01", "it is ill", step) for step in steps]
    advice = advice_in(screen("lab", target_words(asked), found, [], []))
    aim = vars(asked).keys() - {"function", "name_of_command"}
    assert len(advice) == 3
    for command in advice:
        assert {key: vars(command)[key] for key in aim} == {key: vars(asked)[key] for key in aim}


def test_every_built_in_alert_is_a_sentence_with_a_next_command(lab_inventory, cluster_from):
    rules = "".join(file.read_text() for file in ROOT.glob("roles/*/alerts.yml"))
    names = set(re.findall(r"alert: (\w+)", rules)) - {"Heartbeat", "NodeDrained"}
    labels = {"node": "gpu01", "name": "a.service", "mountpoint": "/a {b}", "user": "ada"}
    cluster = cluster_from(lab_inventory | {"monitoring": {}})
    assert "GpuHeldIdle" in names
    for name in [*names, "SitesOwn"]:
        firing = json.dumps([{"metric": labels | {"alertname": name}}])
        answer = SimpleNamespace(succeeded=True, stdout=firing)
        found = list(problems.of_alerts(cluster, SimpleNamespace(run=lambda *_, a=answer: a)))
        shown = screen("lab", ["."], found, [], [])
        assert (name in shown) == (name == "SitesOwn") and len(advice_in(shown)) == 1
        assert found[0].cause == f"{name} a.service /a {{b}} ada"
