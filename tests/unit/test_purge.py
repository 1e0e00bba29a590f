"""The purge, on real files. A ctime cannot be set, so these tests move the clock instead."""

import io
import json
import os
import pwd
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rackwright.roles.scratch.node.purge import RefusedError, guards, notices, visitors
from rackwright.roles.scratch.node.purge.notices import Ledger
from rackwright.roles.scratch.node.purge.policy import Policy, purge
from tests.support import run

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="the purge needs root")
DAY = 86_400
UID = 54_321


class Area:
    def __init__(self, folder, **policy):
        self.root, self.jobs, self.outside = (folder / name for name in ("users", "jobs", "other"))
        self.ada = self.root / "ada"
        for made in (self.ada, self.jobs, self.outside):
            made.mkdir(parents=True)
        os.chown(self.ada, UID, UID)
        self.state = folder / "notices.json"
        self.policy = {"purge_after": 30 * DAY, "warn_before": 3 * DAY, "keep_newer_than": DAY}
        self.policy |= policy

    def purge(self, day, dry_run=False):
        policy, log = Policy(str(self.root), str(self.jobs), **self.policy), io.StringIO()
        ledger = Ledger(self.state, [policy.root, policy.exempt])
        purge(policy, ledger, log, dry_run, time.time() + day * DAY)
        return [json.loads(line) for line in log.getvalue().splitlines()]

    def warn_and_purge(self):
        self.purge(day=40)
        return self.purge(day=44)

    def add(self, path, used_on_day=0, size=0):
        file = self.ada / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(b"x" * size)
        os.utime(file, (time.time() + used_on_day * DAY,) * 2)
        return file

    @property
    def notice(self):
        return "".join(file.read_text() for file in self.ada.glob("SCRATCH-NOTICE-*"))


@pytest.fixture
def area():
    # Not tmp_path, which only root can enter: notices are written with the owner's rights.
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o755)
    yield Area(folder)
    run("umount", "--recursive", "--quiet", folder / "users", status=None)
    run("rm", "-rf", "--one-file-system", folder)


def test_the_first_purge_only_warns_and_the_warning_runs_its_time(area):
    old, new = area.add("run/old"), area.add("new", used_on_day=35)
    area.purge(day=40)
    assert f"{old}\n" in area.notice
    assert str(new) not in area.notice
    area.purge(day=42.9)
    assert old.exists()
    assert str(old) in [entry["deleted"] for entry in area.purge(day=43.1)]
    assert not old.parent.exists()
    assert new.exists()


def test_a_file_that_was_not_in_the_warning_is_not_deleted(area):
    file = area.add("a", used_on_day=20)
    area.purge(day=40)
    area.purge(day=400)
    assert file.exists()
    area.purge(day=404)
    assert not file.exists()


def test_a_dataset_unpacked_today_is_new_whatever_its_times_say(area):
    file = area.add("set/a", used_on_day=-400)
    for day in (0, 4, 29):
        area.purge(day)
    assert file.exists()


def test_a_dry_run_changes_nothing_and_starts_no_warning(area):
    file = area.add("a")
    assert area.purge(day=40, dry_run=True)[0]["at_risk"] == str(file)
    assert (area.state.exists(), area.notice) == (False, "")
    area.purge(day=44)
    assert str(file) in [entry["would_delete"] for entry in area.purge(day=48, dry_run=True)]
    assert file.exists()


def test_an_owner_who_cannot_be_warned_loses_nothing(area):
    file = area.add("a")
    area.ada.chmod(0o500)
    assert "could not be warned" in area.warn_and_purge()[-1]["error"]
    assert file.exists()


def test_exemptions_hold_and_lifting_one_starts_a_new_warning(area):
    area.policy["exempt"] = ["*/envs", "ada/a+b*"]
    kept, gone = [area.add("envs/x"), area.add("a+b.txt")], area.add("deeper/envs/x")
    area.warn_and_purge()
    assert not gone.exists()
    area.policy["exempt"] = []
    area.purge(day=45)
    assert all(file.exists() for file in kept)


def test_roots_own_folders_are_left_out(area):
    file = area.add("../containers/layer")
    area.warn_and_purge()
    assert file.exists()


def test_an_open_file_is_spared(area):
    held, other = area.add("held"), area.add("other")
    with held.open():
        area.warn_and_purge()
    assert (held.exists(), other.exists()) == (True, False)


def test_a_running_users_file_is_spared_in_anothers_folder(area):
    guests, own = area.add("guests"), area.add("own")
    (area.jobs / "7").mkdir()
    for path in (guests, area.jobs / "7"):
        os.chown(path, UID + 1, UID + 1)
    area.warn_and_purge()
    assert (guests.exists(), own.exists()) == (True, False)


def test_a_job_that_starts_during_the_walk_stops_the_deleting(area, monkeypatch):
    files, unlink = [area.add(str(number)) for number in range(9)], os.unlink

    def unlink_and_start_a_job(name, **options):
        unlink(name, **options)
        (area.jobs / "7").mkdir()
        os.chown(area.jobs / "7", UID, UID)

    monkeypatch.setattr(os, "unlink", unlink_and_start_a_job)
    area.warn_and_purge()
    assert sum(file.exists() for file in files) == 8


def test_past_the_high_mark_the_oldest_go_until_the_low_mark(area):
    run("mount", "-t", "tmpfs", "-o", "size=10m,mode=755", "tmpfs", area.root)
    area.ada.mkdir()
    os.chown(area.ada, UID, UID)
    area.policy |= {"purge_after": None, "purge_above": 80, "purge_down_to": 55}
    files = [area.add(str(day), day, 2**20) for day in range(7)]
    area.purge(day=10)
    assert f"{files[0]}\n" in area.notice
    area.purge(day=14)
    assert all(file.exists() for file in files), "the disk is only 70% full"
    files += [area.add(str(day), day, 2**20) for day in (7, 8)]
    area.purge(day=15)
    assert [file.name for file in files if file.exists()] == ["4", "5", "6", "7", "8"]

    area.policy |= {"purge_above": 2, "purge_down_to": 1, "keep_newer_than": 13.5 * DAY}
    for day in (20, 20, 20):
        area.policy["warn_before"] = 0
        area.purge(day)
    assert [file.name for file in files if file.exists()] == ["7", "8"]


def test_no_mount_is_crossed_not_even_a_bind_of_the_same_disk(area):
    precious, mounted = area.outside / "thesis", area.ada / "mounted"
    precious.touch()
    mounted.mkdir()
    run("mount", "--bind", area.outside, mounted)
    try:
        assert "is left out" in area.warn_and_purge()[0]["skipped"]
    finally:
        run("umount", mounted)
    assert precious.exists()


def test_any_depth(area):
    descriptor = os.open(area.ada, os.O_RDONLY)
    for _ in range(5000):
        os.mkdir("deep", dir_fd=descriptor)
        descriptor, above = os.open("deep", os.O_RDONLY, dir_fd=descriptor), descriptor
        os.close(above)
    os.mknod("file", dir_fd=descriptor)
    os.close(descriptor)
    area.warn_and_purge()
    assert not (area.ada / "deep").exists()


@pytest.mark.parametrize(
    "root", ["/", "/home", "/home/ada", "/var", "/etc/x", "//home", "a", "/proc"]
)
def test_a_dangerous_root_is_refused(root):
    with pytest.raises(RefusedError):
        guards.open_root(root)


def test_a_root_that_is_shared_linked_or_holds_a_home_is_refused(area, monkeypatch, tmp_path):
    os.close(guards.open_root(str(area.root)))
    (link := area.outside / "link").symlink_to(area.root)
    with pytest.raises(RefusedError, match="link"):
        guards.open_root(str(link))

    device = run("findmnt", "-no", "MAJ:MIN", "/").stdout.strip()
    table = f"1 0 {device} / / rw - ext4 x rw\n2 1 "
    for name, text, cause in (
        ("EXPORTS", f"{area.ada}\tnode(rw)\n", "shared over NFS"),
        ("MOUNTS", f"{table}0:99 / {area.root} rw - nfs4 x rw\n", "not a local file system"),
        ("MOUNTS", f"{table}{device} /home {area.root} rw - ext4 x rw\n", "overlaps /home"),
    ):
        (tmp_path / name).write_text(text)
        with monkeypatch.context() as patch, pytest.raises(RefusedError, match=cause):
            patch.setattr(guards, name, tmp_path / name)
            guards.open_root(str(area.root))
    account = pwd.struct_passwd(("ada", "x", UID, UID, "", str(area.ada), ""))
    monkeypatch.setattr(pwd, "getpwall", lambda: [account])
    with pytest.raises(RefusedError, match="is a home"):
        guards.open_root(str(area.root))


names = st.binary(min_size=1, max_size=255).map(lambda name: name.replace(b"/", b"\n"))
names = names.filter(lambda name: b"\0" not in name and name not in (b".", b"..")).map(os.fsdecode)
trees = st.recursive(
    st.sampled_from(["old", "new", "link to a folder", "link to a file"]),
    lambda inner: st.dictionaries(names, inner, max_size=4),
    max_leaves=15,
)


def plant(path, tree, outside):
    """Yields each file, and whether it should be left."""
    if isinstance(tree, dict):
        path.mkdir()
        for name, inner in tree.items():
            yield from plant(path / name, inner, outside)
        return
    if tree.startswith("link"):
        path.symlink_to(outside if "folder" in tree else outside / "thesis")
    else:
        path.touch()
        os.utime(path, (time.time() + (tree == "new") * 39 * DAY, 0))
    yield path, tree == "new"


@settings(max_examples=60)
@given(trees)
def test_exactly_the_old_files_go_whatever_their_names(tree):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        told = []
        patch.setattr(notices, "post", lambda uid, path, text: not told.append(text))
        area = Area(Path(folder))
        (area.outside / "thesis").touch()
        planted = dict(plant(area.ada / "top", tree, area.outside))
        logged = {entry["deleted"] for entry in area.warn_and_purge()}
        assert {path: os.path.lexists(path) for path in planted} == planted
        assert logged == {str(path) for path, stays in planted.items() if not stays}
        assert (area.outside / "thesis").exists()
        assert all(line.isprintable() for text in told for line in text.split("\n"))


@settings(max_examples=60)
@given(st.integers(0, 11), st.sampled_from(["a", "a/a", "b", "b/a"]), st.booleans())
def test_a_folder_swapped_at_any_moment_leads_nowhere_else(moment, victim, with_link):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(notices, "post", lambda *_: True)
        area = Area(Path(folder))
        paths = [f"{top}/{inner}file" for top in "ab" for inner in ("", "a/", "b/")]
        for path in paths:
            area.add(path)
            area.add(area.outside / path)
        area.purge(day=40)
        steps = iter(range(99))

        def swapping(visit):
            def swap_first(*arguments):
                if next(steps) == moment and (area.ada / victim).exists():
                    # Out of the area, so that its ".." is the other folder.
                    (area.ada / victim).rename(area.outside / "moved")
                    if with_link:
                        (area.ada / victim).symlink_to(area.outside)
                visit(*arguments)

            return swap_first

        for name in ("file", "folder"):
            patch.setattr(visitors.Sweeper, name, swapping(getattr(visitors.Sweeper, name)))
        assert any("deleted" in entry or "skipped" in entry for entry in area.purge(day=44))
        assert all((area.outside / path).exists() for path in paths)


def test_a_real_race_with_a_link_leads_nowhere_else(area):
    (precious := area.outside / "thesis").touch()
    (area.ada / "a").mkdir()
    (area.ada / "b").symlink_to(area.outside)
    # RENAME_EXCHANGE; both stay new, so that the purge never takes the link itself.
    swap = "import ctypes\nswap = ctypes.CDLL(None).renameat2\nprint(flush=True)\n"
    swap += "while True: swap(-100, b'a', -100, b'b', 2)"
    for name in "ab":
        os.utime(area.ada / name, (time.time() + 99 * DAY,) * 2, follow_symlinks=False)
    with subprocess.Popen([sys.executable, "-c", swap], cwd=area.ada, stdout=-1) as racer:
        try:
            racer.stdout.readline()
            area.purge(day=40)
            for _ in range(60):
                area.purge(day=44)
        finally:
            racer.kill()
    assert precious.exists()
