"""The agent's writes and readings, on a real temporary file system and with real processes."""

import base64
import fcntl
import grp
import hashlib
import os
import pwd
import stat
from pathlib import Path

import pytest

from rackwright.agent import applying, reading, system
from rackwright.rolekit.observed import Observed
from rackwright.rolekit.readings import Refused, Unanswered
from tests.support import eventually

ME = {"owner": str(os.getuid()), "group": str(os.getgid())}


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    """The agent's own folder, moved out of /var/lib."""
    folder = tmp_path / "state"
    monkeypatch.setattr(system, "STATE", folder)
    monkeypatch.setattr(system, "MANIFEST", folder / "manifest.json")
    monkeypatch.setattr(applying, "MANIFEST", folder / "manifest.json")
    monkeypatch.setattr(applying, "ORIGINALS", folder / "originals")
    monkeypatch.setattr(applying, "PREVIOUS", folder / "previous")
    (tmp_path / "shadow").touch()
    monkeypatch.setattr(reading, "SHADOW", tmp_path / "shadow")
    return folder


@pytest.fixture
def config(tmp_path):
    """A file that the machine came with, alone in its folder."""
    file = tmp_path / "etc" / "slurm.conf"
    file.parent.mkdir()
    file.write_text("as it came\n")
    file.chmod(0o640)
    return file


def write(path, text, **differences):
    data = base64.b64encode(text.encode()).decode()
    usual = {"path": str(path), "data": data, "mode": 0o644, "validate": [], **ME}
    return "write", usual | differences


def apply(*steps):
    """Each step is a change of its own."""
    return applying.apply({"changes": [[step] for step in steps]})


def succeed(*steps):
    assert apply(*steps) == {"done": len(steps), "failure": None}


def read(paths=None, probes=None, seconds=30):
    request = {"paths": paths or {}, "probes": probes or {}, "units": [], "listings": []}
    return reading.read(request | {"package_manager": "apt", "packages": [], "seconds": seconds})


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_write_makes_the_folders_and_sets_the_mode(tmp_path):
    file = tmp_path / "etc" / "munge" / "munge.key"
    succeed(write(file, "key", mode=0o400))
    assert (file.read_text(), mode_of(file)) == ("key", 0o400)
    assert list(file.parent.iterdir()) == [file]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"validate": ["sh", "-c", 'echo "bad line: $(cat "$0")"; exit 1']}, "bad line: new"),
        ({"validate": ["no-such-validator"]}, "no-such-validator"),
        ({"owner": "no-such-account"}, "no-such-account"),
        ({"group": "no-such-group"}, "no-such-group"),
    ],
)
def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(config, fault, cause):
    result = apply(write(config, "new", **fault))
    assert result["done"] == 0
    assert cause in result["failure"]
    assert (config.read_text(), mode_of(config)) == ("as it came\n", 0o640)
    assert list(config.parent.iterdir()) == [config]


def test_a_new_file_is_private_until_it_has_its_owner(config):
    with system.replacing(config, b"secret") as unfinished:
        assert mode_of(unfinished) == 0o600
        assert config.read_text() == "as it came\n"
    assert config.read_text() == "secret"


def test_a_link_left_where_the_new_file_is_built_is_not_followed(config, tmp_path):
    bystander = tmp_path / "bystander"
    bystander.write_text("untouched")
    with system.replacing(config, b"") as unfinished:
        pass
    unfinished.symlink_to(bystander)
    succeed(write(config, "new"))
    assert (config.read_text(), bystander.read_text()) == ("new", "untouched")


def test_a_batch_stops_at_the_first_change_that_fails(tmp_path):
    first, last = tmp_path / "first", tmp_path / "last"
    result = apply(write(first, "1"), ("run", {"argv": ["false"]}), write(last, "3"))
    assert result == {"done": 1, "failure": "false exited with status 1"}
    assert first.exists()
    assert not last.exists()


def test_the_original_comes_back_after_any_number_of_deploys(config):
    where = {"path": str(config)}
    for text in ("first", "second"):
        succeed(("keep_original", where), write(config, text))
    succeed(("restore_or_remove", where))
    assert (config.read_text(), mode_of(config)) == ("as it came\n", 0o640)


def test_a_file_that_had_no_original_is_removed(tmp_path):
    file = tmp_path / "ours.conf"
    remove = ("restore_or_remove", {"path": str(file)})
    succeed(write(file, "ours"), remove, remove)
    assert not file.exists()


def test_a_rollback_after_a_killed_deploy_returns_to_what_last_worked(config):
    keep = ("keep_previous", {"paths": [str(config)]})
    succeed(keep, write(config, "from the deploy that was killed"))
    succeed(keep, write(config, "from the next deploy"), ("restore_previous", {}))
    assert (config.read_text(), mode_of(config)) == ("as it came\n", 0o640)


def test_a_rollback_after_a_good_deploy_returns_to_that_one(config):
    keep = ("keep_previous", {"paths": [str(config)]})
    succeed(keep, write(config, "good"), ("forget_previous", {}))
    succeed(keep, write(config, "bad"), ("restore_previous", {}))
    assert config.read_text() == "good"


def test_notes_are_merged_and_none_deletes_an_entry():
    succeed(
        ("note", {"edits": {"format": 1, "managed": {"path:/a": "base", "path:/b": "base"}}}),
        ("note", {"edits": {"managed": {"path:/a": None, "path:/c": "slurm"}}}),
    )
    assert read()["manifest"] == {"format": 1, "managed": {"path:/b": "base", "path:/c": "slurm"}}


def test_a_damaged_manifest_is_not_taken_for_an_empty_one(state):
    state.mkdir()
    (state / "manifest.json").write_text('{"format": 1, "mana')
    assert "manifest.json is damaged" in apply(("note", {"edits": {"format": 1}}))["failure"]
    with pytest.raises(system.AgentError, match="is damaged"):
        read()
    assert (state / "manifest.json").read_text() == '{"format": 1, "mana'


def test_a_command_gets_its_input_and_variables(tmp_path):
    argv = ["sh", "-c", 'cat >"$TARGET"']
    stdin, env = base64.b64encode(b"a password").decode(), {"TARGET": str(tmp_path / "got")}
    succeed(("run", {"argv": argv, "stdin": stdin, "env": env}))
    assert (tmp_path / "got").read_text() == "a password"


def test_a_command_with_patience_is_tried_again(tmp_path):
    fails_once = ["sh", "-c", '[ -e "$0" ] || { touch "$0"; exit 1; }', str(tmp_path / "tried")]
    succeed(("run", {"argv": fails_once, "patience": 60}))


def test_a_command_that_hangs_fails_and_its_children_are_ended(tmp_path):
    argv = ["sh", "-c", 'sleep 600 & echo $! >"$0"; wait', str(tmp_path / "pid")]
    result = apply(("run", {"argv": argv, "timeout": 2}))
    assert result == {"done": 0, "failure": "sh timed out\nno answer in 2 s"}
    child = Path("/proc", (tmp_path / "pid").read_text().strip())
    # A process that has ended has no program, even before it is reaped.
    eventually("the child to end", lambda: not (child / "exe").exists(), seconds=30)


def test_nobody_reads_a_host_in_the_middle_of_a_batch(state):
    with system.locked(exclusive=True, seconds=0):
        reader = os.open(state, os.O_RDONLY)
        with pytest.raises(BlockingIOError):
            fcntl.flock(reader, fcntl.LOCK_SH | fcntl.LOCK_NB)
    fcntl.flock(reader, fcntl.LOCK_SH | fcntl.LOCK_NB)
    os.close(reader)


def test_reading_a_fresh_host_leaves_no_trace(state):
    assert read()["manifest"] == {}
    assert not state.exists()


@pytest.mark.parametrize(
    ("mode", "wanted", "is_sent"),
    [
        (0o644, "another hash", True),
        (0o644, hashlib.sha256(b"as it came\n").hexdigest(), False),
        (0o644, "secret", False),
        (0o640, "another hash", False),
        (0o640, None, False),
        (0o640, "text", True),
    ],
)
def test_a_files_text_leaves_the_node_only_for_a_public_diff_or_a_merge(
    config, mode, wanted, is_sent
):
    config.chmod(mode)
    owners = pwd.getpwuid(os.getuid()).pw_name, grp.getgrgid(config.stat().st_gid).gr_name
    digest, text = hashlib.sha256(b"as it came\n").hexdigest(), "as it came\n" if is_sent else None
    found = read({str(config): wanted})["paths"]
    assert found == {str(config): ["file", mode, *owners, digest, text, digest]}


def test_a_probe_that_says_no_is_told_from_one_that_gives_no_answer(config):
    probes = {
        "quiet": ["true"],
        "fails": ["sh", "-c", "echo half an answer; echo why >&2; exit 1"],
        "absent": ["no-such-program"],
        "hangs": ["sleep", "600"],
        "killed": ["sh", "-c", "kill -9 $$"],
        "child killed": ["sh", "-c", "sh -c 'kill -9 $$'; exit"],
        "cannot start": [str(config)],
    }
    observed = Observed.from_reply(read(probes=probes, seconds=2))
    assert observed.probes == dict.fromkeys(probes) | {"quiet": ""}
    kinds = [type(observed.reading(name)) for name in probes]
    assert kinds == [str, Refused, Refused, *[Unanswered] * 4]
    assert observed.reading("fails").said == "why"
    assert observed.reading("hangs").said == "no answer in 2 s"


@pytest.mark.parametrize(
    "query",
    [
        "kill -9 $$",
        "echo 'dpkg-query: error: parsing file /var/lib/dpkg/status' >&2; exit 2",
        "echo 'error: cannot open Packages database in /var/lib/rpm' >&2; exit 1",
    ],
)
def test_a_failed_package_query_does_not_mean_that_nothing_is_installed(monkeypatch, query):
    monkeypatch.setitem(reading.PACKAGE_QUERIES, "apt", ["sh", "-c", query])
    with pytest.raises(system.AgentError, match="installed packages cannot be read"):
        read()


def test_an_unreadable_shadow_file_does_not_mean_that_nobody_is_locked():
    reading.SHADOW.unlink()
    reading.SHADOW.mkdir()
    with pytest.raises(OSError, match="shadow"):
        read()


def test_an_unreadable_list_of_pods_does_not_mean_that_none_runs(monkeypatch, tmp_path):
    (tmp_path / "containers" / "one" / "config.json").mkdir(parents=True)
    monkeypatch.setattr(reading, "CONTAINERS", str(tmp_path / "containers"))
    with pytest.raises(OSError, match=r"config\.json"):
        read()
