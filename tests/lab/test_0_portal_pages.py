"""The portal's pages and the programs behind them, against each release of Slurm."""

import asyncio
import re
import shlex
from contextlib import closing
from pathlib import Path

import pytest

from rackwright.model.health import REPAIRS
from tests.lab.portal_pages import Pages, start_answers
from tests.lab.scheduler import RELEASES, scheduler
from tests.support import eventually, run
from tests.unit.portal_pages import HOSTILE
from tests.unit.test_repair_parts import relapsed

pytestmark = pytest.mark.lab
SITE = {
    "name": "lab",
    "nodes": [
        {"names": "head", "roles": ["head", "login"], "address": "192.0.2.1"},
        {"names": "gpu[01-02]", "address": "192.0.2.[3-4]", "cpus": 4, "memory": "8G"}
        | {"gpus": {"model": "t4", "count": 2}},
    ],
    "users": {"ada": {"uid": 2001, "groups": "vision"}, "grace": {"uid": 2002}},
    "admins": {"ops": {"uid": 1900}},
    "policy": {"guaranteed_gpus": 2, "shares": {"vision": 3}},
    "portal": {},
}


@pytest.fixture(scope="module", params=RELEASES)
def pages(request, tmp_path_factory):
    work = tmp_path_factory.mktemp("pages")
    with scheduler(work, request.param) as slurm, pytest.MonkeyPatch.context() as monkeypatch:
        slurm.start(SITE)
        slurm.run("useradd --uid 1900 ops")
        start_answers(slurm)
        with closing(Pages(slurm, monkeypatch)) as pages:
            yield pages


def comes_to_show(pages, path, words, user="ada"):
    def is_there():
        print(text := pages.get(path, user).text)
        return words in text and text

    return eventually(f"{words!r} on {path}", is_there, 90, pause=2)


def test_a_job_from_its_start_to_its_hours(pages):
    slurm, name = pages.slurm, " ".join(HOSTILE.split())
    job = slurm.submit(f"--gres=gpu:2 -o /tmp/out-%j.log -J {shlex.quote(HOSTILE)}")
    slurm.shares(job)
    slurm.run(f"umask 077; echo 'epoch 7' >/tmp/out-{job}.log", "ada")
    array = slurm.submit("--gres=gpu:1 --qos=guaranteed --array=1-3")
    text = comes_to_show(pages, "jobs", "You hold all your guaranteed GPUs")
    assert f"{job} {name}" in text and f"{array}_[1-3]" in text
    assert "t4 2 of 4 free" in pages.get("now", "grace").text
    comes_to_show(pages, f"jobs/{job}/output", "epoch 7")
    comes_to_show(pages, f"jobs/{job}", "GPU use Not measured")
    assert pages.get(f"jobs/{job}/output", "grace").status == 404
    with pytest.raises(RuntimeError, match="denied"):
        request = {"topic": "cancel", "job": job, "only_waiting": False}
        asyncio.run(pages.as_user("grace", request))

    eventually("a second of use", lambda: slurm.field(job, "TimeUsed") != "0:00", 30)
    # The array's past page comes from accounting, which hears of its tasks a little later.
    eventually("the array's record", lambda: "_[" in slurm.run(f"sacct -nXPj {array}").stdout, 60)
    assert [pages.post(f"jobs/{one}/cancel").status for one in (array, job)] == [303, 303]
    # Slurm's accounting keeps a double quote as a backtick.
    comes_to_show(pages, "jobs", f"{job} {name} cancelled 2 x t4".replace('"', "`"))
    comes_to_show(pages, "jobs", "You have no waiting job")
    assert "cancelled" in comes_to_show(pages, f"jobs/{array}", f"Job {array}_")
    assert pages.get(f"jobs/{job}", "grace").status == 404
    assert "Entitled to 75%" in comes_to_show(pages, "use", "which is 100% of everybody's")
    text = comes_to_show(pages, "use", "You have used no GPU", "grace")
    assert "Group others" in text and "vision" not in text


def test_only_an_admin_is_told_the_problems(pages):
    pages.slurm.run(f"scontrol update NodeName=gpu02 State=DRAIN Reason={shlex.quote('a|<b>')}")
    comes_to_show(pages, "admin", "2 x t4 a|<b>", "ops")
    store = f"mkdir -pm 700 {Path(REPAIRS).parent}; cat >{REPAIRS}"
    run(*pages.slurm.enter, "sh", "-c", store, stdin=relapsed().stored)
    assert "needs an admin Xid 119" in comes_to_show(pages, "admin", "tried a reset", "ops")
    # The scheduler has no systemd, and a failed reading is no clean bill of health.
    assert "No problems" not in pages.get("admin", "ops").text
    with pytest.raises(RuntimeError, match="does not answer that question for ada"):
        asyncio.run(pages.as_user("ada", {"topic": "problems"}))


def test_a_reservation_for_a_group_is_its_members(pages):
    when = "StartTime=now+1hour Duration=60"
    pages.slurm.run(f"scontrol create Reservation=exam Accounts=vision Nodes=gpu01 {when}")
    comes_to_show(pages, "now", "exam yours gpu01")
    assert "exam gpu01" in pages.get("now", "grace").text


def test_what_runs_as_a_user_never_asks_the_controller(pages):
    job = pages.slurm.submit("--hold", "grace")
    eventually("its record", lambda: pages.slurm.run(f"sacct -nXj {job}").stdout, 60)
    pages.slurm.run("sdiag --reset")
    for request in (
        {"topic": "past"},
        {"topic": "idle"},
        {"topic": "record", "job": job},
        {"topic": "output", "job": job, "queued_path": ""},
        {"topic": "use", "days": "7"},
    ):
        assert asyncio.run(pages.as_user("grace", request))
    assert not re.search(r"grace .*count:[1-9]", pages.slurm.run("sdiag").stdout)
    pages.slurm.run("squeue", "grace")
    assert re.search(r"grace .*count:[1-9]", pages.slurm.run("sdiag").stdout)
