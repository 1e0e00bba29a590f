"""The example `teaching` at its true size, on a real slurmctld: groups, budgets and reservations.

No slurmd runs here, so a job that has been given its nodes stays CONFIGURING.
"""

import json
import re
import time
from datetime import datetime, timedelta

import pytest

from tests.lab.scheduler import RELEASES, scheduler
from tests.support import eventually, example

pytestmark = pytest.mark.lab
LIBRARY = "/usr/local/lib/rackwright"
GPU = "--gres=gpu:1"


@pytest.fixture(scope="module", params=RELEASES)
def slurm(request, tmp_path_factory):
    with scheduler(tmp_path_factory.mktemp("term"), request.param) as running:
        yield running


@pytest.fixture
def site():
    inventory = example("teaching")
    del inventory["reservations"], inventory["mail"], inventory["access"]
    inventory["groups"] = {"cs5xx": {}}
    return inventory


def tend(slurm):
    return slurm.run(f"timeout 2 {LIBRARY}/tend-borrowers", status=124)


def started(slurm, options, user):
    job = slurm.submit(options, user)
    return job, slurm.shares(job)[0].node


def gpus(slurm, user):
    return json.loads(slurm.run("/usr/local/bin/gpus --json", user).stdout)


def why(slurm, job, user):
    """What `gpus` says of a job, once the scheduler has looked at it."""
    eventually("a reason", lambda: slurm.field(job, "Reason") != "None", 30)
    assert slurm.field(job, "State") == "PENDING"
    return next(row["why"] for row in gpus(slurm, user)["waiting"] if row["job"] == job)


def refusal(slurm, options, user):
    return slurm.sbatch(options, user, status=1).stderr


def test_a_class_has_its_own_limits(slurm, site):
    site["policy"]["interactive"] = {"max_time": "30m"}
    slurm.start(site)
    slurm.run(f"srun --test-only -D /tmp --qos=interactive {GPU} true", "s1001")
    assert slurm.run("/usr/local/sbin/slurm-policy plan").stdout == ""
    first, node = started(slurm, GPU, "s1001")
    assert node in ("rtx01", "rtx02")
    facts = [slurm.field(first, name) for name in ("Partition", "QOS", "TimeLimit")]
    assert facts == ["class", "guaranteed-cs5xx", "2:00:00"]
    second = slurm.submit(f"{GPU} --qos=borrowed", "s1001")
    assert "members of cs5xx may hold 1 GPU(s), and you hold 1" in why(slurm, second, "s1001")
    started(slurm, GPU, "s1002")

    for options, said in {
        "--gres=gpu:2": "may hold 1 GPU(s) at a time, and this job would hold 2",
        "--exclusive": "this job would hold 4",
        f"{GPU} -t 3:00:00": "run for at most 0-02:00:00",
        f"{GPU} -p main": "run only in class",
        f"{GPU} -p class,main": "run only in class",
        f"{GPU} -p main -A vision": "Invalid account",
    }.items():
        assert said in refusal(slurm, options, "s1003"), options
    assert slurm.field(slurm.submit(f"{GPU} -q owner", "s1003"), "QOS") == "guaranteed-cs5xx"
    for change in ("Partition=main", "QOS=owner", "QOS=interactive", "TimeLimit=600"):
        slurm.run(f"scontrol update JobId={second} {change}", "s1001", status=1)
    assert "only for cs5xx" in refusal(slurm, "-p class", "ada")

    # A teaching assistant is in two groups, and each job is charged to one.
    research, _ = started(slurm, "--gres=gpu:4 -t 1-0", "noor")
    assert [slurm.field(research, name) for name in ("Account", "QOS")] == [
        "robotics",
        "guaranteed",
    ]
    assert "add --account=cs5xx" in refusal(slurm, "-p class", "noor")
    lesson, _ = started(slurm, f"{GPU} -A cs5xx", "noor")
    assert slurm.field(lesson, "Partition") == "class"
    held = slurm.submit(f"{GPU} --hold", "noor")
    slurm.run(f"scontrol update job {held} Account=cs5xx", "noor", 1)

    # The limits go when they leave the file, and a job that waits keeps a valid QOS.
    site["policy"]["groups"] = {}
    slurm.start(site, keeps_queue=True)
    assert slurm.run("/usr/local/sbin/slurm-policy plan").stdout == ""
    own = slurm.run("sacctmgr -nP list associations user=s1001 format=GrpTRES,QOS").stdout
    assert own.startswith("|") and "guaranteed-cs5xx" in own


def test_a_group_that_has_expired_takes_no_job(slurm, site):
    site["groups"]["cs5xx"]["expires"] = "2020-01-31"
    slurm.start(site)
    assert "Invalid account" in refusal(slurm, GPU, "s1001")
    assert "Invalid account" in refusal(slurm, f"{GPU} -A cs5xx", "noor")
    started(slurm, GPU, "noor")


def test_outsiders_come_to_owned_nodes_last(slurm, site):
    if slurm.release == "22.05":
        pytest.skip("22.05 ignores the weights of nodes that are switched off, as all are here")
    slurm.start(site)
    nodes = [started(slurm, "--gres=gpu:4", "grace")[1] for _ in range(5)]
    assert [node[:3] for node in nodes] == ["rtx"] * 4 + ["hgx"]


def test_outsiders_are_told_of_owned_nodes(slurm, site):
    slurm.start(site)
    said = slurm.sbatch(GPU, "ada").stderr
    assert "may land on hgx[01-02], which chen-lab paid for" in said
    assert "gets a signal and 300 s, and is requeued" in said
    for options in (
        "--gres=gpu:rtx4090:1",
        f"{GPU} -x 'hgx[01-02]'",
        f"{GPU} -x hgx02,hgx01",
        f"{GPU} -w rtx04",
    ):
        assert "paid for" not in slurm.sbatch(options, "ada").stderr, options
    assert "paid for" in slurm.sbatch(f"{GPU} -x 'rtx[01,03-04],hgx[01]'", "ada").stderr
    assert "paid for" not in slurm.sbatch(GPU, "lin").stderr


def test_owners_may_preempt_only_on_their_own_nodes(slurm, site):
    site["partitions"]["big"] = {"nodes": "hgx[01-02]"}
    slurm.start(site)
    outsider, node = started(slurm, "--gres=gpu:h100:4", "ada")
    own, other = started(slurm, "--gres=gpu:h100:8", "lin")
    assert other != node
    assert [slurm.field(own, name) for name in ("Partition", "QOS")] == [
        "chen-lab-owned",
        "borrowed",
    ]
    # A guarantee preempts a borrower, but not the lab on its own node.
    claim = slurm.submit(f"--gres=gpu:h100:4 -w {other}", "grace")
    assert slurm.field(claim, "QOS") == "guaranteed"
    time.sleep(3)
    assert (slurm.field(claim, "State"), slurm.field(own, "PreemptTime")) == ("PENDING", "N/A")
    slurm.run(f"scancel {claim}")

    back, beyond = (slurm.submit("--gres=gpu:8 -p big", "lin") for _ in range(2))
    tend(slurm)
    assert [slurm.field(back, name) for name in ("Partition", "QOS")] == ["chen-lab-owned", "owner"]
    assert slurm.field(beyond, "QOS") == "borrowed"
    eventually("the signal", lambda: slurm.field(outsider, "PreemptTime").startswith("2"), 30)
    assert "making way" in why(slurm, back, "lin")
    slurm.run(f"scontrol update job {back} Partition=main", "lin", 1)
    # With nothing to take back, it waits everywhere again.
    slurm.run(f"scontrol update NodeName={node} State=DRAIN Reason=test")
    tend(slurm)
    facts = [slurm.field(back, name) for name in ("Partition", "QOS")]
    assert facts == ["chen-lab-owned,big", "borrowed"]
    assert tend(slurm).stdout == ""


def spend(slurm, user, hours):
    """Gives a finished job of the user's that many GPU-hours, within the last minute."""
    job = slurm.submit(f"{GPU} --begin=now+1day", user)
    table = f"{slurm.cluster.name}_job_table"
    sql = "mariadb -N slurm_acct_db -e"
    end = f"{sql} 'SELECT time_end FROM {table} WHERE id_job = {job}'"
    eventually("the job's record", lambda: slurm.run(end).stdout, 60)
    slurm.run(f"scancel {job}")
    eventually("the job's end", lambda: int(slurm.run(end).stdout), 60)
    tres = slurm.run(f"{sql} \"SELECT id FROM tres_table WHERE name = 'gpu'\"").stdout.strip()
    times = "time_end = time_end - 1, time_start = time_end - 36, time_eligible = time_start"
    allocation = f"tres_alloc = '{tres}={hours * 100}'"
    slurm.run(f'{sql} "UPDATE {table} SET {times}, {allocation} WHERE id_job = {job}"')
    slurm.run(f"mkdir -p /var/lib/rackwright-budgets && {LIBRARY}/budgets count")


def test_a_spent_budget_leaves_only_borrowing(slurm, site):
    site["policy"]["groups"]["cs5xx"] |= {"gpu_hours": 100, "per": "year"}
    slurm.start(site)
    spend(slurm, "s1001", 31)
    assert "budget" not in slurm.sbatch(f"{GPU} --hold", "s1001").stderr
    spend(slurm, "s1001", 1)
    said = slurm.sbatch(f"{GPU} --hold", "s1001").stderr
    assert "Your budget in cs5xx, 40 GPU-hours a year, is 80% used" in said
    slurm.clear()
    running, _ = started(slurm, GPU, "s1001")
    waiting = slurm.submit(GPU, "s1001")
    spend(slurm, "s1001", 8)
    tend(slurm)
    assert [slurm.field(job, "QOS") for job in (running, waiting)] == [
        "guaranteed-cs5xx",
        "borrowed",
    ]
    assert "is spent" in refusal(slurm, f"{GPU} --qos=guaranteed", "s1001")
    slurm.run(f"scontrol update job {waiting} QOS=guaranteed", "s1001", status=1)
    slurm.run(f"scancel {running}")
    assert slurm.shares(waiting)
    assert slurm.field(slurm.submit(GPU, "s1002"), "QOS") == "guaranteed-cs5xx"

    spend(slurm, "s1002", 30)
    spend(slurm, "s1003", 30)
    done = slurm.sbatch(f"{GPU} -A cs5xx", "noor")
    assert "The budget of cs5xx, 100 GPU-hours a year, is spent" in done.stderr
    assert slurm.field(done.stdout.strip(), "QOS") == "borrowed"
    assert slurm.field(slurm.submit(GPU, "noor"), "QOS") == "guaranteed"
    answer = json.loads(slurm.run(f"munge -n | {LIBRARY}/budgets answer", "s1003").stdout)
    assert [round(one["used"]) for one in answer["budgets"]] == [100, 30]
    slurm.run(f"echo MUNGE:forged: | {LIBRARY}/budgets answer", "s1003", status=1)
    slurm.run("rm -r /var/lib/rackwright-budgets")


def at(**later):
    return f"{datetime.now() + timedelta(**later):%F %H:%M}"


def reserve(slurm, site, **reservations):
    site["reservations"] = reservations
    slurm.start(site, keeps_queue=True)
    done = slurm.run("/usr/local/sbin/slurm-reservations apply").stdout
    assert slurm.run("/usr/local/sbin/slurm-reservations plan").stdout == ""
    return done


def reservations(slurm):
    return sorted(re.findall(r"ReservationName=(\S+)", slurm.run("scontrol show res").stdout))


def test_members_use_a_reservation_with_no_flag_and_others_are_kept_out(slurm, site):
    slurm.start(site)
    own = "ReservationName=mine Nodes=hgx01 StartTime=now+9days Duration=60 Users=root"
    slurm.run(f"scontrol create reservation {own}")
    exam = {"groups": "cs5xx", "nodes": "rtx[01-02]", "from": at(hours=-1), "until": at(hours=1)}
    past = exam | {"groups": "gone", "from": "2020-01-01", "until": "2020-01-02"}
    weekly = {"users": "ada", "nodes": "rtx03", "every": "week"}
    weekly |= {"from": at(weeks=-3, hours=2), "until": at(weeks=-3, hours=3)}
    reserve(slurm, site, exam=exam, past=past, weekly=weekly)
    ours = ["rackwright-exam-1", "rackwright-weekly-1", "rackwright-weekly-2"]
    assert reservations(slurm) == ["mine", *ours]

    # Its time limit ends after the exam, so from 25.11 on, Slurm alone would not start it.
    sitting = slurm.submit(GPU, "s1001")
    slurm.run("timeout 9 /usr/local/sbin/slurm-reservations keep", status=124)
    assert slurm.shares(sitting)
    assert slurm.field(sitting, "Reservation") == "rackwright-exam-1"
    outsider = slurm.submit(f"{GPU} -w rtx02", "grace")
    research = slurm.submit(f"{GPU} -w rtx02 -t 9", "noor")
    assert "is reserved for exam" in why(slurm, research, "noor")
    slurm.run(f"scancel {research}")
    assert "rtx[01-02] is reserved for exam until" in why(slurm, outsider, "grace")
    seen = gpus(slurm, "grace")
    assert [row["free"] for row in seen["types"]] == [16, 8]
    assert [row["name"] for row in seen["reservations"]] == ["exam", "weekly", "weekly", "mine"]
    assert "Your jobs use it by themselves" in slurm.run("/usr/local/bin/gpus", "s1002").stdout
    started(slurm, f"{GPU} -w rtx03 -t 1:00:00", "grace")
    slurm.run(f"scancel {outsider}")
    too_long = slurm.submit(f"{GPU} -w rtx03", "grace")
    assert "lower its time limit" in why(slurm, too_long, "grace")

    # One user has never had an account, and another leaves while her job runs.
    site["users"] = {"gone": {"groups": "cs5xx", "expires": "2020-01-01"}}
    reserve(slurm, site, exam=exam | {"users": ["grace", "lin"]}, weekly=weekly)
    guest, _ = started(slurm, f"{GPU} -w rtx02 -t 9", "grace")
    assert slurm.field(guest, "Reservation") == "rackwright-exam-2"
    assert "change who" in reserve(slurm, site, exam=exam | {"users": "ada"}, weekly=weekly)
    reserve(slurm, site, exam=exam | {"until": at(hours=2)})
    assert (
        "would be ended" in slurm.run("/usr/local/sbin/slurm-reservations clear", status=1).stderr
    )
    assert slurm.field(sitting, "State") in ("CONFIGURING", "RUNNING")
    slurm.clear()
    slurm.run("/usr/local/sbin/slurm-reservations clear")
    assert reservations(slurm) == ["mine"]


def test_a_reservation_by_gpus_takes_no_owned_node(slurm, site):
    slurm.start(site)
    reserve(slurm, site, paper={"users": "ada", "gpus": 5, "from": at(), "until": at(hours=9)})
    # 22.05 can reserve only whole nodes.
    left = 8 if slurm.release == "22.05" else 11
    assert [row["free"] for row in gpus(slurm, "grace")["types"]] == [16, left]
    for options in ("--gres=gpu:4", GPU):
        job, _ = started(slurm, options, "ada")
        assert slurm.field(job, "Reservation").startswith("rackwright-paper-")
