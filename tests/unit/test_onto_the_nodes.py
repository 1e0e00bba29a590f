"""`exec`, `logs` and `completion`. The agent is real, and each node is this machine."""

import contextlib
import gzip
import json
import os
import shlex
import sys
import time
from datetime import datetime
from types import SimpleNamespace

import pytest

from rackwright.agent import serving
from rackwright.cli import parser, shells
from rackwright.engine.channel import Channel
from rackwright.engine.connecting import UnreachableError
from rackwright.engine.site import Site
from rackwright.files import read_logs
from rackwright.shells import job_records, running
from tests.support import ROOT, rackwright, run, save


@pytest.fixture
def command(lab_inventory, tmp_path, monkeypatch, capsys):
    """Runs a command, and returns (exit status, output, errors). The login node is down."""

    def shell(_, node):
        if node.name == "login":
            raise UnreachableError("login cannot be reached", "bring it up")

        def ask(verb, request, seconds):
            line = f"export NODE={node.name}; {request['command']}"
            return serving.shell(request | {"command": line})

        channel = SimpleNamespace(name=node.name, ask=ask)
        channel.run = lambda *words, **options: Channel.run(channel, *words, **options)
        return contextlib.nullcontext(channel)

    def call(verb, *words):
        arguments = parser.parse([verb, str(save(tmp_path, lab_inventory)), *words])
        status = getattr(shells, arguments.function.partition(".")[2])(arguments)
        return status, *capsys.readouterr()

    monkeypatch.setattr(Site, "shell", shell)
    return call


def test_exec_groups_equal_output_and_names_who_failed(command):
    status, output, errors = command("exec", "all", "--", "echo ${NODE%0?}; [ $NODE != gpu02 ]")
    assert output == "--- head (1 host)\nhead\n--- gpu[01-02] (2 hosts)\ngpu\n"
    assert errors == "failed on login: login cannot be reached\nfailed on gpu02: exit status 1\n"
    assert status == 1


def test_several_words_pass_as_they_are(command):
    words = ["$NODE; id", "--", "--json", "a  b", "\x1b[2J"]
    status, output, _ = command("exec", "head", "--", "printf", "%s\\n", *words)
    assert (status, output.splitlines()[1:]) == (0, [*words[:-1], "?[2J"])


@pytest.mark.parametrize(
    ("line", "error", "output"),
    [
        ("echo begun; sleep 600", "timed out after 1 s", "begun\n"),
        ("trap '' TERM; sleep 600", "timed out after 1 s", ""),
        ("echo left; sleep 600 &", "timed out after 1 s", "left\n"),
        ("exit 124", "exit status 124", ""),
        ("cat; echo oops >&2; exit 3", "exit status 3", "oops\n"),
    ],
)
def test_exec_has_a_time_limit_and_keeps_what_was_printed(command, line, error, output):
    status, printed, _ = command("exec", "head", "--timeout", "1", "--json", "--", line)
    found = json.loads(printed)["hosts"]["head"]
    assert (status, found["error"], found["output"]) == (1, error, output)


@pytest.mark.parametrize("line", ["exec s all rm -- -rf x", "exec -- s head ls", "exec s all --"])
def test_a_misplaced_separator_is_refused(line):
    with pytest.raises(SystemExit, match="2"):
        parser.parse(line.split())


def test_flags_may_stand_between_the_words_of_logs():
    found = parser.parse(["logs", "s", "-f", "gpu01", "--since", "2h", "slurmd"])
    assert (found.hosts, found.unit, found.follow) == ("gpu01", "slurmd", True)


def test_endless_output_is_cut_and_the_command_still_ends(command):
    printed = command("exec", "head", "--json", "--", "yes | head -c 5000000")[1]
    found = json.loads(printed)["hosts"]["head"]
    assert found["status"] == 0 and found["output"].endswith("(cut off here)\n")
    assert len(found["output"]) < running.MAX_OUTPUT + 20


def test_a_node_that_is_out_of_service_is_reached_only_alone(command, lab_inventory):
    lab_inventory["out_of_service"] = {"gpu02": "fan"}
    _, output, errors = command("exec", "compute", "--", "true")
    assert output == "--- gpu01 (1 host): no output\n" and "leaving out gpu02" in errors
    assert command("exec", "gpu02", "--", "true")[1].startswith("--- gpu02 ")


def stamp(moment):
    return datetime.fromtimestamp(moment).isoformat(timespec="milliseconds")


@pytest.fixture
def logs(lab_inventory, tmp_path, program):
    """Writes Slurm's logs and a stand-in's journal, from lines of (seconds ago, text)."""
    files = {f"{name}LogFile": f"{tmp_path}/{name}-%n.log" for name in ("Slurmd", "Slurmctld")}
    lab_inventory["slurm"]["settings"] = files
    now = time.time()
    program("journalctl", f"cat {tmp_path}/journal-$NODE 2>/dev/null; true")

    def write(name, *lines):
        if name.startswith("journal"):
            entries = (
                {"__REALTIME_TIMESTAMP": int((now - ago) * 1e6), "_COMM": source, "MESSAGE": text}
                for ago, source, text in reversed(lines)
            )
            data = "".join(f"{json.dumps(entry)}\n" for entry in entries).encode()
        else:
            data = "".join(f"[{stamp(now - ago)}] {text}\n" for ago, text in lines).encode()
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)

    return write


def said(output):
    return [line.split(" ", 2)[2] for line in output.splitlines() if line[:1].isdigit()]


def test_logs_are_merged_by_time_and_no_line_comes_twice(command, logs):
    logs("Slurmctld-head.log.2.gz", (7200, "too old"), (50, "rotated"))
    logs("Slurmctld-head.log", (30, "both"))
    logs("Slurmctld-head.log.notes", (20, "not a log"))
    logs("journal-head", (30, "slurmctld", "slurmctld: both"), (10, "sshd", [104, 105, 27]))
    logs("Slurmd-gpu01.log", (40, "between"))
    status, output, errors = command("logs", "head,login,gpu01")
    assert said(output) == [
        "head slurmctld: rotated",
        "gpu01 slurmd: between",
        "head slurmctld: both",
        "head sshd: hi?",
    ]
    assert status == 1 and "failed on login" in errors

    _, output, errors = command("logs", "head,gpu01", "--lines", "1")
    assert said(output) == ["head sshd: hi?"] and "only the last 1 line" in errors


def test_a_journal_that_cannot_be_read_is_not_an_empty_one(command, logs, program):
    program("journalctl", "echo Bad message >&2; false")
    status, _, errors = command("logs", "head")
    assert status == 1 and "journalctl failed: Bad message" in errors


def test_a_jobs_lines_come_from_the_head_and_its_nodes(command, logs, program):
    now = int(time.time())
    program("sacct", f"echo '7|7|ada|OUT_OF_MEMORY|0:125|gpu02|{now - 9000}|{now - 99}|{now - 40}'")
    logs("Slurmctld-head.log", (8000, "submit JobId=7 x"), (90, "JobId=70"), (80, "JobId=17"))
    logs("Slurmd-gpu02.log", (98, "[7.batch] begun"), (70, "Launching batch job 7 for UID 7"))
    logs("Slurmd-gpu01.log", (60, "job 7 is not here"))
    oom = [(ago, "kernel", f"oom-kill {ago}") for ago in (200, 45, 5)]
    logs("journal-gpu02", *oom, (4, "sshd", "sshd[7] port 7"))
    status, output, _ = command("logs", "--job", "7")
    assert output.startswith("job 7 of ada: OUT_OF_MEMORY on gpu02, exit code 0:125\n")
    assert (status, said(output)) == (
        0,
        [
            "head slurmctld: submit JobId=7 x",
            "gpu02 slurmd: [7.batch] begun",
            "gpu02 slurmd: Launching batch job 7 for UID 7",
            "gpu02 kernel: oom-kill 45",
        ],
    )


def test_a_job_that_still_waits_has_no_nodes():
    channel = SimpleNamespace(
        run=lambda *_: "8_[1-3]|8|ada|PENDING|0:0|None assigned|5|None|Unknown"
    )
    job = job_records.look_up(channel, "8")
    assert (job.runs, job.nodes, job.started) == (["job 8_[1-3] of ada: PENDING"], [], None)


def test_following_gives_each_line_once_across_a_rotation(tmp_path, program, monkeypatch):
    program("journalctl", "")
    log, start = tmp_path / "slurmd.log", time.time() - 100
    request = {"since": {"time": start}, "count": 9, "follows": True, "pattern": None}
    request |= {"files": {"slurmd": str(log)}, "matches": [], "kernel": None, "places": {}}

    def look(after):
        monkeypatch.setattr(read_logs, "time", SimpleNamespace(time=lambda: start + after))
        reply = read_logs.read(request)
        request.update(since={"time": reply["until"]}, places=reply["places"])
        return [line.text for line in reply["lines"]]

    log.write_text(f"[{stamp(start + 1)}] one\n[{stamp(start + 9.5)}] two\ngoes on\n")
    assert look(10) == ["one"]
    log.rename(tmp_path / "slurmd.log.1")
    log.write_text(f"[{stamp(start + 12)}] three\n")
    assert look(20) == ["two", "goes on", "three"]
    assert look(30) == []


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["logs", "head", "--since", "soon"], "'soon' is not a time"),
        (["logs"], "no node is named"),
        (["exec", "gpu09", "--", "true"], "has no node gpu09"),
        (["ssh", "head"], "a shell needs a terminal"),
        (["ssh", "gpu[01-02]"], "a shell is for one node"),
    ],
)
def test_bad_input_is_refused_before_any_login(words, cause):
    assert cause in rackwright(words[0], ROOT / "inventories/lab", *words[1:], status=1).stderr


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("hist", ["history"]),
        ("deploy lab --re", ["--reboot"]),
        ("ssh lab g", ["gpu01", "gpu02"]),
        ("exec lab head,c", ["head,compute"]),
        ("plan lab --limit lo", ["login"]),
        ("plan lab --only slurmd", ["slurmd", "slurmdbd"]),
        ("ssh nowhere g", []),
    ],
)
def test_bash_completes(typed, offered):
    line = shlex.quote(f"rackwright {typed}")
    script = f"""
    eval "$(rackwright completion bash)"
    COMP_LINE={line}; COMP_POINT=${{#COMP_LINE}}
    $(complete -p rackwright | grep -o '_python\\w*') rackwright
    echo ${{COMPREPLY[@]}}
    """
    assert sorted(run("bash", "-c", script, cwd=ROOT / "inventories").stdout.split()) == offered


def test_no_ordinary_start_loads_the_completion_library():
    argv = [sys.executable, "-X", "importtime", "-m", "rackwright", "check", "inventories/lab"]
    imported = run(*argv, cwd=ROOT, env=os.environ).stderr
    assert "pydantic" in imported and "argcomplete" not in imported
