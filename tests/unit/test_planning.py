"""Comparing a blueprint with a host's state, which is made up here."""

import json

import pytest

from rackwright.blueprints import blocks
from rackwright.common.errors import RackwrightError
from rackwright.engine import wire
from rackwright.rolekit.observed import Account, GroupEntry, Mounted, PathState, Unit
from rackwright.rolekit.resources import Block
from tests.unit.hosts import summaries


def test_a_fresh_node_is_set_up_in_a_safe_order(plan):
    run = plan("gpu01")
    assert run.blockers == []
    listed = summaries(run)
    steps = ["move the home", "add user slurm", "install ", "start home.mount", "start slurmd"]
    positions = [next(n for n, line in enumerate(listed) if line.startswith(s)) for s in steps]
    assert positions == sorted(positions)


@pytest.mark.parametrize(
    ("host", "differences", "cause"),
    [
        ("gpu01", {"accounts": {"slurm": Account(995, 995, "", "/", "", False)}}, "uid 995 here"),
        ("gpu01", {"groups": {"x": GroupEntry(2001, [])}}, "belongs to group x"),
        ("gpu01", {"os_version": "12"}, "runs debian 12, not debian-13"),
        ("gpu01", {"has_cgroup_v2": False}, "cgroup v2"),
        ("gpu01", {"packages": {"slurm-client": "25.05.1-1"}}, "Slurm 25.05 is installed"),
        ("gpu01", {"manifest": {"cluster": "other"}}, "belongs to the cluster other"),
        ("gpu01", {"manifest": {"node": "gpu02"}}, "deployed as gpu02"),
        ("gpu01", {"mounts": {"/home": Mounted("/dev/sda3", "ext4")}}, "already mounted"),
        ("gpu01", {"probes": {"sshd settings": ""}}, "does not read"),
        ("gpu01", {"probes": {"sshd settings": "AuthorizedKeysFile /k/%u"}}, "keys from /k/%u"),
        ("gpu01", {"job_ids": ["7"]}, "munge.key would end the jobs running here: 7"),
        ("head", {"probes": {"jobs": "7|old|\n", "nodes": ""}}, "removing partition old"),
        ("head", {"probes": {"jobs": "7|gpu|gpu[02-03]\n", "nodes": ""}}, "taking gpu03 out"),
    ],
)
def test_blockers(plan, host, differences, cause):
    assert cause in "\n".join(blocker.cause for blocker in plan(host, **differences).blockers)


def test_a_restart_that_a_killed_deploy_left_is_made(plan):
    running = {"units": {"slurmd.service": Unit(True, True)}, "only": ["base"]}
    assert "restart slurmd" not in summaries(plan("gpu01", **running))
    left = {"pending": {"slurmd.service": "restart"}}
    assert "restart slurmd" in summaries(plan("gpu01", manifest=left, **running))


def test_restarts_are_noted_before_the_files_are_written(plan):
    steps = [step for change in plan("gpu01").planned for step in change.steps]
    before = steps[: next(n for n, (kind, _) in enumerate(steps) if kind == "write")]
    pending = [
        arguments["edits"].get("pending", {}) for kind, arguments in before if kind == "note"
    ]
    assert pending[-1]["slurmd.service"] == "restart"


def test_only_retires_nothing_of_other_roles(plan):
    entry = {"role": "mounts", "kind": "file", "notifies": {}, "needs_drain": False}
    state = {
        "manifest": {"managed": {"path:/etc/old": entry}},
        "paths": {"/etc/old": PathState("file", 0o644, "root", "root", "0", "")},
    }
    assert "remove /etc/old" in summaries(plan("login", **state))
    assert "remove /etc/old" not in summaries(plan("login", only=["base"], **state))


def test_diffs_hide_secrets_and_terminal_codes(plan):
    def public(content):
        return PathState("file", 0o644, "root", "root", "0", content)

    paths = {
        "/etc/slurm/slurmdbd.conf": public("hunter2"),
        "/etc/slurm/slurm.conf": public("JobCompPass=hunter2\n\x1b[2J\n"),
    }
    diffs = "\n".join(change.diff for change in plan("head", paths=paths).planned)
    assert "-JobCompPass=<hidden>\n-?[2J" in diffs
    assert "hunter2" not in diffs


def test_a_block_leaves_the_rest_of_the_file_alone():
    block = Block("/etc/hosts", "10.0.0.1 a\n", supersedes=r"127\.0\.1\.1\s")
    original = "127.0.0.1 localhost\n127.0.1.1 a\n10.9.9.9 nas"
    once = blocks.with_block(original, block)
    assert "\n127.0.1.1" not in once
    assert blocks.with_block(once, block) == once
    assert blocks.without_block(once) == original


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        ("sudo: a password is required", "sudo asks for a password"),
        ("sh: 1: sudo: not found", "sudo is not installed"),
        ("sudo: python3: command not found", "Python 3 is not installed"),
        ("This account is currently not available.", "currently not available"),
    ],
)
def test_a_node_that_cannot_run_the_agent_says_why(said, cause):
    with pytest.raises(RackwrightError, match=cause):
        wire.read_reply(["Welcome!", said])


def test_hidden_text_is_sent_but_never_printed():
    hidden = wire.Hidden("hunter2")
    assert "hunter2" not in f"{hidden} {hidden!r} {hidden!s} {[hidden]}"
    assert json.dumps(hidden) == '"hunter2"'
