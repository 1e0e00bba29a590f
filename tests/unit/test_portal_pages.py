"""What the portal's own pages show, to whom, and what that costs."""

import asyncio
import os
import time
from collections import Counter

import pytest

from tests.support import example, save
from tests.unit import portal_pages
from tests.unit.portal_pages import HOSTILE, HOUR, World, job, node, record, slurm, visitor

PAGES = ("now", "jobs", "jobs/1", "jobs/1/output", "jobs/2", "jobs/3", "use", "guide", "admin")


@pytest.fixture
def world(cluster_from, tmp_path, monkeypatch):
    return World(cluster_from(example("teaching") | {"portal": {}}), tmp_path, monkeypatch)


def idle(number, user="ada", is_warned=True, sentence="Its GPUs stand idle."):
    facts = {"job": str(number), "user": user, "gpus": 2, "idle_since": time.time() - HOUR}
    return facts | {"is_warned": is_warned, "may_end_at": None, "sentence": sentence}


@pytest.mark.parametrize("path", PAGES)
def test_peoples_text_stays_text_and_nothing_comes_from_outside(world, path):
    world.nodes["gpu02"] = node(reason=HOSTILE)
    world.jobs = [job(1, "ops", name=HOSTILE), job(2, "ops", HOSTILE, name=HOSTILE)]
    world.records["ops", "3"] = ended = record(3, JobName=HOSTILE)
    world.answers |= {
        "past": {"jobs": [ended], "days": 7, "total": 1},
        "output": {"files": [{"path": HOSTILE, "text": HOSTILE}], "is_guess": False},
        "report": portal_pages.report() | {"advice": [f"`{HOSTILE}`"]},
        "idle": {"jobs": [idle(1, "ops", sentence=HOSTILE)]},
        "problems": {"problems": [HOSTILE]},
        "quotas": RuntimeError(HOSTILE.replace("\n", "")),
    }
    page = world.get(path, "ops")
    assert page.status == 200 and "<img src=x onerror=alert(1)>|" in page.text
    assert not page.values_of("onerror") and not page.values_of("style")
    assert all(address.startswith("/hub/assets/") for address in page.values_of("src"))
    assert [tag for tag, _ in page.elements if tag in ("script", "style")] == ["script"]
    assert max(Counter(page.values_of("id")).values()) == 1


def test_now_counts_as_gpus_does(world):
    world.nodes = {"gpu01": node(3), "gpu02": node(reason="fan"), "gpu03": node()}
    world.jobs = [
        job(1),
        job(2, "bo", gpus=Counter(a100=1), qos="borrowed"),
        job(3, "bo", "Priority"),
    ]
    now = int(time.time())
    exam = slurm.Reservation("exam", "gpu03", {"gpu03"}, None, now - 9, now + HOUR, {"bo"}, set())
    world.reservations = [exam]
    text = world.get("now").text
    assert "a100 1 of 12 free 7 in use or reserved, 4 out of service" in text
    assert (
        "ada you 2 x a100 0 bo 1 x a100 1" in text
        and "3 of bo 2 x a100 2 h others are ahead" in text
    )
    assert "gpu02 out of service: fan" in text and "exam gpu03" in text
    assert "5 of 12 free" in world.get("now", "bo").text
    assert asyncio.run(world.site.free_gpus("bo")) == {"a100": 5}


def test_my_jobs_are_only_mine_and_say_why_they_wait(world):
    world.jobs = [job(1), job(2), job(3, reason="Priority"), job(4, "bo", name="secret")]
    failed = record(9, State="FAILED", ExitCode="3:0")
    world.answers["past"] = {"jobs": [failed], "days": 7, "total": 1}
    text = world.get("jobs").text
    assert "You hold all your guaranteed GPUs" in text and "secret" not in text
    assert "9 sweep failed 1 x a100" in text and "3 h, exit status 3" in text
    whys = [
        asyncio.run(world.site.why(*asked)) for asked in (("ada", "3"), ("bo", "3"), ("ada", "1"))
    ]
    assert whys == ["you hold all your guaranteed GPUs; it starts when enough are free", None, None]


@pytest.mark.parametrize("user", ["ada", "ops"])
def test_anothers_job_is_the_same_as_none(world, user):
    world.jobs = [job(1, "bo")]
    world.records["bo", "2"] = record(2)
    pages = [world.get(f"jobs/{n}{end}", user) for n in (1, 2, 99) for end in ("", "/output")]
    pages += [world.post(f"jobs/{n}/cancel", user) for n in (1, 2, 99)]
    assert len({page.body for page in pages}) == 1 and {page.status for page in pages} == {404}
    assert {(name, request["topic"]) for name, request in world.asked} == {(user, "record")}


@pytest.mark.parametrize("path", ["jobs/--me", "jobs/1,2", "jobs/1/cancel", "jobs/1\n", "../x"])
def test_only_a_jobs_id_reaches_a_program(world, path):
    assert world.get(path).status == 404 and world.asked == []


def test_cancelling_runs_as_the_owner_and_spares_an_arrays_running_tasks(world):
    world.jobs = [job(8, id="7_1"), job(7, reason="Priority", id="7_[2-9]")]
    page = world.get("jobs")
    assert page.values_of("action") == [f"/hub/cluster/jobs/{n}/cancel" for n in ("7_1", 7)]
    assert page.values_of("value") == ["token"] * 2
    assert world.post("jobs/7/cancel").location == "/hub/cluster/jobs?cancelled=7"
    assert ("ada", {"topic": "cancel", "job": "7", "only_waiting": True}) in world.asked
    world.answers["cancel"] = RuntimeError("the controller is away")
    refused = world.post("jobs/7_1/cancel")
    assert refused.status == 502 and "the controller is away" in refused.text
    # Once the last task runs, it has the array's number.
    world.jobs, world.now = [job(7, id="7_9")], 6
    assert world.post("jobs/7/cancel").status == 409


def test_a_dead_controller_is_never_an_empty_cluster(world):
    world.slurm_error = "Unable to contact slurm controller"
    for path in ("now", "jobs", "admin"):
        text = world.get(path, "ops").text
        assert "Slurm does not answer. Unable to contact" in text and "Not known just now" in text
        for words in ("No job waits", "no running job", "No problems", "Every node is in"):
            assert words not in text
    assert asyncio.run(world.site.free_gpus("ada")) is None


def test_old_figures_stay_with_their_age_until_slurm_is_back(world):
    world.get("now")
    world.slurm_error, world.now = "Socket timed out", 6
    text = world.get("now").text
    assert "Slurm does not answer. What you see of it is from" in text and "4 of 4 free" in text
    assert asyncio.run(world.site.free_gpus("ada")) is None
    world.slurm_error, world.now = None, 12
    assert "does not answer" not in world.get("now").text


@pytest.mark.parametrize(
    ("path", "topic", "untrue"),
    [
        ("jobs", "past", "No job of yours"),
        ("jobs", "idle", "does not answer"),
        ("jobs/1", "report", "No charts"),
        ("jobs/1/output", "output", "is empty"),
        ("jobs/5", "record", "No such job"),
        ("use", "use", "used no GPU"),
        ("use", "budgets", "GPU-hours left"),
        ("use", "quotas", "Measuring"),
        ("admin", "problems", "No problems"),
        ("admin", "idle", "No job is known"),
    ],
)
def test_a_failed_reading_is_shown_as_one(world, path, topic, untrue):
    world.jobs, world.answers[topic] = [job(1, "ops")], RuntimeError("the disk is on fire")
    text = world.get(path, "ops").text
    assert "the disk is on fire" in text and untrue not in text


def test_a_hundred_visitors_share_one_reading_and_nobody_causes_none(world):
    async def crowd():
        await asyncio.gather(*(world.site.get(visitor(f"u{n}"), "now", {}) for n in range(100)))

    for now, readings in ((0, 1), (4.9, 1), (5, 2), (1000, 3)):
        world.now = now
        asyncio.run(crowd())
        assert world.slurm_readings == readings
    assert world.asked == []


def test_a_reading_that_hangs_is_not_repeated_and_holds_up_nobody():
    async def scenario():
        started, answer = [], asyncio.Event()

        async def read():
            started.append(1)
            await answer.wait()
            return "late"

        shared = portal_pages.readings.Shared(read, 5)
        assert (await shared.get(patience=0)).is_awaited and (await shared.get(0.01)).is_awaited
        answer.set()
        assert (await shared.get(600)).value == "late" and started == [1]

    asyncio.run(scenario())


def test_answers_are_kept_for_each_user_apart(world):
    for user in ("ada", "ada", "bo"):
        world.get("jobs", user)
    assert world.asked == [("ada", {"topic": "past"}), ("bo", {"topic": "past"})]


def test_a_job_that_leaves_the_queue_is_among_the_past_ones_at_once(world):
    world.jobs = [job(1)]
    world.get("jobs")
    world.jobs, world.now = [], 6
    world.answers["past"] = {"jobs": [record(1)], "days": 7, "total": 1}
    assert "1 sweep done" in world.get("jobs").text


def test_a_long_queue_comes_in_parts(world):
    world.jobs = [job(n, reason="Priority", priority=10_000 - n) for n in range(1, 10_001)]
    first, last = world.get("jobs"), world.get("jobs", waiting="999999")
    assert "1 to 25 of 10,000" in first.text and "?waiting=2#waiting" in first.values_of("href")
    assert "9,976 to 10,000" in last.text and "job-10000" in last.values_of("id")
    assert "1 to 10 of 10,000" in world.get("now", queue="-1").text


def test_an_idle_warning_is_on_every_page_of_its_owner_alone(world, tmp_path):
    world.jobs = [job(1, "ops"), job(2, "bo"), job(3, "ops"), job(5, "ops", id="4_1")]
    jobs = [idle(1, "ops"), idle(2, "bo"), idle(3, "ops", False), idle(5, "ops"), idle(9, "ops")]
    world.answers["idle"] = {"jobs": jobs}
    for path in ("now", "jobs", "use", "guide", "nowhere"):
        ids = world.get(path, "ops").values_of("id")
        assert [one for one in ids if one.startswith("idle-")] == ["idle-1", "idle-4_1"]
    save(tmp_path, '{% extends "base.html" %}{% block main %}{{ x }}{% endblock %}', "hub.html")
    hubs = asyncio.run(world.site.render("hub.html", visitor("ops"), x="<b>"))
    assert "Its GPUs stand idle." in hubs and "&lt;b&gt;" in hubs
    assert "<nav" not in asyncio.run(world.site.render("hub.html", None, x=""))


def test_the_admins_page(world):
    assert world.get("admin").status == 403 and "Admin" not in world.get("now").text
    assert world.asked == []
    world.nodes, world.now = {"gpu02": node(reason="health: GPU lost")}, 6
    world.jobs = [job(4, "bo", "PartitionTimeLimit")]
    world.answers["idle"] = {"jobs": [idle(2, "bo")]}
    text = world.get("admin", "ops").text
    assert (
        "more time than their partition allows: 4 of bo" in text and "no partition: gpu01" in text
    )
    assert (
        "gpu02 idle+drain 4 x a100 health: GPU lost" in text and "2 of bo 2 GPUs 1 h warned" in text
    )


def test_the_admins_page_shows_each_repair(world):
    repair = {"number": 4, "node": "gpu02", "opened": time.time(), "outcome": ""}
    repair |= {"is_handed_over": True, "steps": [[0, portal_pages.HOSTILE], [1, "tried a reset"]]}
    world.answers["problems"]["repairs"] = [repair, repair | {"number": 3, "outcome": "repaired"}]
    page = world.get("admin", "ops")
    assert "needs an admin <img src=x" in page.text and "repaired <img" in page.text
    assert "tried a reset" in page.text and not page.values_of("onerror")


def test_a_report_leaves_a_gap_where_it_has_no_reading(world):
    report = portal_pages.report()
    report["summary"]["memory_peak_mib"] = None
    report["series"]["memory_mib"] = [None for _ in report["series"]["time"]]
    world.jobs, world.answers["report"] = [job(1)], report
    page = world.get("jobs/1")
    assert "GPU use 17% on average" in page.text and "Memory Not measured" in page.text
    described = [found["aria-label"] for _, found in page.elements if found.get("role") == "img"]
    assert [text.partition(":")[0] for text in described] == ["GPU use", "GPU memory", "CPU use"]
    chart = portal_pages.charts.line("Use", "%", [0, 10, 20, 40], [50, None, 0, 100], 100)
    assert chart.line == "M0.00 50.00h0M50.00 100.00L100.00 0.00h0"


def test_use_shows_share_budget_and_quota(world):
    budget = {"group": "vision", "is_shared": True, "per": "month", "renews": "2027-02-01"}
    budget |= {"gpu_hours": 100, "used": 120, "left": 0, "is_spent": True}
    home = {"folder": "/home/ada", "state": "ok", "used": 2**29, "limit": 2**31, "free": 1}
    world.answers |= {
        "use": portal_pages.use(7, scale=1),
        "budgets": {"budgets": [budget], "warning": None},
        "quotas": {"folders": [home, {"folder": "/data", "state": "no answer"}]},
    }
    text = world.get("use", days="7").text
    assert "37 in the last 7 days, which is 10% of everybody's" in text
    assert "Used 48% of everybody's" in text and "Entitled to 25%" in text
    assert "0 of 100 GPU-hours left It is spent." in text
    assert "512 MiB of 2 GiB" in text and "no answer" in text


def test_kubernetes_stands_beside_slurm(world, monkeypatch):
    pod_node = {"name": "k1", "state": "ready", "in_service": True, "reason": ""}
    pod_node |= {"gpus": {"t4": 4}, "gpus_used": {"t4": 1}}
    queue = [
        {"user": "ada", "state": state, "jobs": 1, "gpus": 1} for state in ("running", "pending")
    ]
    answer = {"nodes": [pod_node], "queue": queue}
    monkeypatch.setattr(f"{portal_pages.site.__package__}.head.ask", lambda *_: answer)
    world.settings["kubeconfigs"] = "/etc/rackwright/kubernetes/users"
    pod = {"name": "fit-x1", "state": "running", "detail": "", "gpus": 1, "borrows": False}
    world.answers |= {
        "kubernetes_jobs": {"jobs": [pod | {"pod": "fit-x1-a", "node": "k1", "has_log": True}]},
        "kubernetes_output": {"files": [{"path": "fit-x1-a", "text": "epoch 3"}]},
        "kubernetes_cancel": {},
    }
    text = world.get("now").text
    assert "t4 on Kubernetes 3 of 4 free" in text and "ada you 1 x Kubernetes GPU" in text
    assert "Waiting on Kubernetes ada you: 1 job, for 1 GPU" in text
    assert "fit-x1 running 1 GPU k1" in world.get("jobs").text
    assert "epoch 3" in world.get("jobs/k-fit-x1/output").text
    assert [world.post(f"jobs/k-{name}/cancel").status for name in ("fit-x1", "no")] == [303, 404]
    assert ("ada", {"topic": "kubernetes_cancel", "name": "fit-x1"}) in world.asked


@pytest.mark.parametrize(
    ("recorded", "queued", "found"),
    [
        ("logs/%x-%4j.%A.%a%%", "", "logs/sweep-0008.7.1%"),
        # Before Slurm 24.05 only the queue has the name, and it gives an array the wrong one.
        (None, "%j.log", "8.log"),
        (None, "slurm-8.out", "slurm-7_1.out"),
        (None, "", "slurm-7_1.out"),
    ],
)
def test_the_output_is_found(tmp_path, monkeypatch, recorded, queued, found):
    def find(_, fields):
        if "StdOut" in fields and recorded is None:
            raise slurm.SlurmError('sacct: error: Invalid field requested: "StdOut"')
        paths = {"StdOut": recorded, "StdErr": "pipe"} if recorded else {}
        return record(8, JobID="7_1", WorkDir=str(tmp_path), **paths)

    monkeypatch.setattr(portal_pages.output.records, "find", find)
    (tmp_path / "logs").mkdir()
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / found).write_bytes(b"x" * 10**6 + b"\n10%\r\x1b[32m100%\x1b[0m\r\n\xff")
    shown, *errors = portal_pages.output.of_job("7_1", queued)["files"]
    assert shown["is_cut"] and shown["text"].endswith("x\n100%\n\ufffd")
    assert len(shown["text"]) < 70_000
    assert [one["error"] for one in errors] == (["It is not a regular file"] if recorded else [])
