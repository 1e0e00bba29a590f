"""`myquota` on real folders. Only a quota's figures and a dead server are stand-ins."""

import getpass
import json
import os
import shutil
import sys
import threading

import pytest

from rackwright.roles.folders.node import show_quota
from tests.support import run, save

GIB = 2**30


@pytest.fixture
def home(tmp_path):
    (tmp_path / getpass.getuser()).mkdir()
    return tmp_path / getpass.getuser()


@pytest.fixture
def myquota(home, tmp_path, monkeypatch, capsys):
    def show(*flags, shared=(), is_outside=False):
        mount = str(tmp_path)
        folders = {"user_folders": {mount: mount}, "outside_mounts": [mount] if is_outside else []}
        folders["shared_folders"] = {str(path): mount for path in shared}
        monkeypatch.setattr(show_quota, "FOLDERS", save(tmp_path, json.dumps(folders), "a.json"))
        monkeypatch.setattr(sys, "argv", ["myquota", *flags])
        status, text = show_quota.main(), capsys.readouterr().out
        return status, json.loads(text) if flags else [row.split() for row in text.splitlines()[1:]]

    return show


def test_a_folder_with_no_quota_is_added_up_as_du_does(myquota, home, tmp_path):
    save(home / "a/b", "x" * 3_000_000, "data")
    os.link(home / "a/b/data", home / "again")
    (home / "elsewhere").symlink_to(save(tmp_path / "other", "x" * 5_000_000, "big").parent)
    used = int(run("du", "-sxB1", home).stdout.split()[0])
    status, (row,) = myquota("--json")
    assert row.pop("free") > 0
    expected = {"state": "ok", "used": used, "limit": None, "used_is_lower_bound": False}
    assert (status, row) == (0, {"folder": str(home), **expected})
    assert myquota()[1][0][1:4] == ["2.9", "MiB", "none"]
    assert myquota(is_outside=True)[1][0][3] == "unknown"


def test_a_count_that_is_cut_short_says_so(myquota, home, monkeypatch):
    save(home, "x", "data")
    monkeypatch.setattr(show_quota, "COUNT_SECONDS", -1)
    status, (row, advice) = myquota()
    assert (status, row[1][0], advice[0]) == (0, ">", ">")


def test_xfs_gives_a_quota_as_the_size_of_the_folders_file_system(myquota, home, monkeypatch):
    real = shutil.disk_usage
    quota = real(home)._replace(total=2 * GIB, used=GIB // 2, free=3 * GIB // 2)
    monkeypatch.setattr(shutil, "disk_usage", lambda p: quota if p == str(home) else real(p))
    assert myquota() == (0, [[str(home), "512.0", "MiB", "2.0", "GiB", "1.5", "GiB"]])


def test_a_cephfs_folder_past_its_quota_has_nothing_free(myquota, monkeypatch):
    figures = {"ceph.dir.rbytes": b"120", "ceph.quota.max_bytes": b"100"}
    monkeypatch.setattr(os, "getxattr", lambda _, name: figures[name])
    _, (row,) = myquota("--json")
    assert (row["used"], row["limit"], row["free"]) == (120, 100, 0)


def test_a_missing_folder_is_a_failure(myquota, tmp_path):
    status, rows = myquota(shared=[tmp_path / "gone"])
    assert (status, rows[1]) == (1, [str(tmp_path / "gone"), "missing"])


def test_a_dead_server_is_named_and_hides_no_other_folder(myquota, home, tmp_path, monkeypatch):
    real, revived = os.access, threading.Event()
    monkeypatch.setattr(show_quota, "ANSWER_SECONDS", 0)
    monkeypatch.setattr(os, "access", lambda p, m: revived.wait() if p == str(home) else real(p, m))
    status, rows = myquota("--json", shared=[tmp_path])
    revived.set()
    assert (status, [row["state"] for row in rows]) == (1, ["no answer", "ok"])
