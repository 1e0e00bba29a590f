"""The example `teaching` plays its term. Each test takes up where the one before it ended."""

import json
import re
import shlex
from datetime import date, datetime, timedelta
from pathlib import Path

import pytest

from tests.lab.driver import own_lab, statuses, summaries
from tests.lab.people import GUIDE
from tests.support import eventually, example, new_key, rackwright, rackwright_json, save

pytestmark = [pytest.mark.lab, pytest.mark.slow]
GRACE = 40
GPU = "--gres=gpu:1"
LUSTRE = {"type": "external", "nodes": "hgx01"}
SITE_FILE = {"text": "vm.vfs_cache_pressure = 77", "restarts": "systemd-sysctl"}
CLASS = {"file": "class.csv", "groups": ["cs5xx"], "columns": {"Section": "ignore"}}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    site = example("teaching")
    # The class has yet to come, and the term's dates are the test's to set.
    site["roster"], site["reservations"] = site["roster"][:1], {}
    site["groups"]["cs5xx"]["expires"] = str(date.today() + timedelta(days=90))
    # The lab's disk is smaller than the example's quota.
    site["groups"]["cs5xx"]["quota"] = "100 MiB"
    site["policy"]["grace"] = f"{GRACE}s"
    site["policy"]["groups"]["cs5xx"]["per"] = "year"
    yield from own_lab(tmp_path_factory.mktemp("term") / "site", site)


@pytest.fixture(autouse=True)
def empty_queue(lab):
    yield
    lab.root("head", "squeue -ah -o %F | xargs -r scancel")
    eventually("an empty queue", lambda: not lab.root("head", "squeue -ah").stdout)


def field(lab, job, name):
    return lab.root("head", f"squeue -h -t all -j {job} -O {name}:0").stdout.strip()


def gpus(lab, user):
    return json.loads(lab.user(user, "gpus --json").stdout)


def why(lab, user, job):
    eventually("a reason", lambda: field(lab, job, "Reason") != "None")
    return next(row["why"] for row in gpus(lab, user)["waiting"] if row["job"] == job)


def refusal(lab, user, options):
    return lab.user(user, f"sbatch {options} --wrap true", status=1).stderr


def is_settled(lab):
    return lab.command("plan", "--check", status=None)["changes"] == 0


def test_the_machines_match_the_file_before_term(lab):
    lab.deploy()
    assert lab.command("verify")["ok"]
    for node in ("head", "rtx01", "hgx01"):
        found = lab.root(node, "command -v htop; cat /proc/sys/vm/swappiness; ls /etc/profile.d")
        assert found.stdout.startswith("/usr/bin/htop\n10\n")
        assert ("course.sh" in found.stdout) == (node == "head")
    assert lab.user("ada", "echo $COURSE").stdout == "cs5xx\n"


def test_a_class_of_200_arrives_in_one_deploy(lab):
    key = new_key(lab.site / "key")
    rows = [f"s{1000 + n};Student {n};s{1000 + n}@example.org;A;{key}" for n in range(1, 201)]
    save(lab.site, "\r\n".join(["\ufeffNetID;Name;E-Mail;Section;SSH key", *rows]), "class.csv")
    lab.inventory["roster"].append(CLASS)
    lab.deploy()
    assert is_settled(lab)
    uids = {lab.root(node, "id -u s1200").stdout for node in ("head", "rtx01", "hgx01")}
    assert len(uids) == 1
    login = ("-l", "s1001", "-i", lab.site / "key")
    assert lab.ssh("head", f"srun {GPU} hostname", *login).stdout == "rtx01\n"
    assert re.search(r"/home/s1001 .*\d.* 100\.0 MiB", lab.user("s1001", "myquota").stdout)
    rules = lab.root("head", f"cat {GUIDE}/rules.txt").stdout
    assert "each person may hold 1 GPU at a time" in rules


def test_a_student_hits_the_cap(lab):
    first = lab.start_job("s1001", GPU)
    assert [field(lab, first, name) for name in ("Partition", "TimeLimit")] == ["class", "2:00:00"]
    second = lab.submit("s1001", GPU)
    assert "members of cs5xx may hold 1 GPU(s), and you hold 1" in why(lab, "s1001", second)
    lab.start_job("s1002", GPU)
    assert "may hold 1 GPU(s) at a time" in refusal(lab, "s1003", "--gres=gpu:2")
    assert "run for at most" in refusal(lab, "s1003", f"{GPU} --time=3:00:00")
    assert "run only in class" in refusal(lab, "s1003", f"{GPU} -p main")
    assert "only for cs5xx" in refusal(lab, "ada", "-p class")
    lab.root("head", f"scancel {first}")
    lab.wait_for(second, "RUNNING")


def test_the_class_sits_an_exam(lab):
    own = "ReservationName=mine Nodes=hgx01 StartTime=now+30days Duration=60 Users=root"
    lab.root("head", f"scontrol create reservation {own}")
    now = datetime.fromisoformat(lab.root("head", "date +%FT%T").stdout.strip())
    until = now + timedelta(minutes=5)
    exam = example("teaching")["reservations"]["exam"]
    exam |= {"from": f"{now:%F %H:%M}", "until": f"{until:%F %H:%M}"}
    lab.inventory["reservations"] = {"exam": exam}
    lab.deploy()
    assert "The reservation `exam` keeps" in lab.root("head", f"cat {GUIDE}/guide.md").stdout
    outsider = lab.submit("ada", "--gres=gpu:rtx4090:1")
    sitting = lab.start_job("s1001", GPU)
    assert field(lab, sitting, "Reservation") == "rackwright-exam-1"
    assert "rtx01 is reserved for exam until" in why(lab, "ada", outsider)
    assert "Reserved for exam: rtx01" in lab.user("s1002", "gpus").stdout

    lab.wait_for(outsider, "RUNNING", seconds=400)
    assert is_settled(lab)
    lab.inventory["reservations"] = {}
    assert f"the jobs {sitting} run in" in json.dumps(lab.deploy(status=1))
    assert lab.job_state(sitting) == "RUNNING"
    lab.cancel(sitting, outsider)
    lab.deploy()
    assert re.findall(r"Name=(\S+) Start", lab.root("head", "scontrol show res").stdout) == ["mine"]
    lab.root("head", "scontrol delete ReservationName=mine")


def test_the_class_spends_its_budget(lab):
    def used():
        report = lab.command("usage", "--group", "cs5xx")
        return next(row["gpu_hours"] for row in report["groups"] if row["name"] == "cs5xx")

    def count():
        lab.root("head", "systemctl start rackwright-budgets.service")
        return gpus(lab, "s1001")["budgets"][0]

    def mailed(what):
        return int(lab.root("head", f"grep -c '^Subject: .* is {what}' /tmp/mail; true").stdout)

    # What the class has really used so far is to be just over 80% of its budget.
    hours = max(0.01, int(100 * used() / 0.82) / 100)

    def with_a_small_budget(inventory):
        inventory["mail"] = {"server": "127.0.0.1", "port": 2525, "encryption": "none"}
        inventory["mail"]["sender"] = "quad@example.org"
        inventory["policy"]["groups"]["cs5xx"] |= {"gpu_hours": hours, "gpu_hours_each": hours}

    sink = shlex.quote(Path(__file__).with_name("smtp_sink.py").read_text())
    lab.root("head", f"systemd-run -p StandardOutput=file:/tmp/mail python3 -c {sink}")
    rackwright("deploy", lab.variant(with_a_small_budget), "--yes", "--limit", "head")
    budget = count()
    assert (budget["used"], budget["left"]) == pytest.approx((used(), hours - used()), abs=2e-4)
    assert mailed("nearly spent") >= 201
    done = lab.user("s1002", f"sbatch --parsable {GPU} --wrap 'sleep 1500'")
    assert re.search(r"The budget of cs5xx, .* is [89]\d% used", done.stderr)
    running = done.stdout.strip()

    eventually("the end of the budget", lambda: count()["is_spent"], 600)
    count()
    assert mailed("spent") == 201
    assert (lab.job_state(running), field(lab, running, "QOS")) == ("RUNNING", "guaranteed-cs5xx")
    borrower = lab.start_job("s1001", GPU)
    assert field(lab, borrower, "QOS") == "borrowed"
    waiting = lab.submit("s1003", GPU)
    assert "the budget is spent" in why(lab, "s1003", waiting)
    assert "0.00 of" in lab.user("s1003", "gpus").stdout


def test_the_paying_lab_takes_its_nodes_back(lab):
    first = lab.start_job("grace", GPU)
    assert field(lab, first, "NodeList") == "rtx01"
    hog = "trap '' TERM; sleep 1500"
    done = lab.user("ada", f"sbatch --parsable --gres=gpu:h100:2 --wrap {shlex.quote(hog)}")
    assert "may land on hgx01, which chen-lab paid for" in done.stderr
    outsider = done.stdout.strip()
    lab.wait_for(outsider, "RUNNING")
    assert field(lab, outsider, "QOS") == "guaranteed"

    owners = lab.start_job("lin", "--gres=gpu:h100:2")
    times = (datetime.fromisoformat(field(lab, owners, n)) for n in ("StartTime", "SubmitTime"))
    waited = (next(times) - next(times)).total_seconds()
    print(f"started after {waited} s")
    assert waited >= GRACE
    assert (lab.job_state(outsider), field(lab, outsider, "RestartCnt")) == ("PENDING", "1")
    assert (lab.job_state(first), field(lab, owners, "Partition")) == ("RUNNING", "chen-lab-owned")


def test_the_class_expires_and_is_retired(lab):
    lab.user("s1001", "echo homework >kept")
    lab.inventory["groups"]["cs5xx"]["expires"] = str(date.today() - timedelta(days=2))
    lab.deploy()
    lab.ssh("head", "id", "-l", "s1001", "-i", lab.site / "key", status=255)
    submit = f"runuser -u s1001 -- sbatch -D /tmp {GPU} --wrap true"
    assert "MaxSubmitJobLimit" in lab.root("head", submit, status=1).stderr
    # The teaching assistant has another group.
    assert lab.user("noor", f"srun {GPU} id -un").stdout == "noor\n"

    lab.inventory["roster"].remove(CLASS)
    assert "lock" in " ".join(summaries(lab.deploy(), "head"))
    assert set(statuses(lab.deploy()).values()) == {"unchanged"}
    assert lab.root("head", "cat /home/s1001/kept").stdout == "homework\n"
    month = rackwright_json("usage", lab.site, "--lab", "--user", "s1001")
    assert [row["name"] for row in month["users"]] == ["s1001"]


def test_a_setting_a_file_and_a_mount_of_the_sites_own(lab):
    def edit(inventory):
        inventory["mounts"] = inventory.get("mounts", {}) | {"/lustre": LUSTRE}
        inventory["files"]["/etc/sysctl.d/50-site.conf"] = SITE_FILE
        inventory["nodes"][-1]["packages"] += extra

    extra = ["hotpp"]
    flags = ("--limit", "hgx01", "--yes")
    assert "hotpp" in rackwright("deploy", lab.variant(edit), *flags, status=1).output
    lab.root("hgx01", "test ! -e /etc/sysctl.d/50-site.conf")

    extra.clear()
    lab.root("hgx01", "sysctl vm.swappiness=60; mkdir /lustre; mount -t tmpfs lustre /lustre")
    rackwright("deploy", lab.variant(edit), *flags)
    assert lab.root("hgx01", "sysctl -n vm.swappiness vm.vfs_cache_pressure").stdout == "10\n77\n"
    lab.root("hgx01", "systemctl restart slurmd; umount /lustre")
    eventually("the drain", lambda: "/lustre is not mounted" in lab.drain_reason("hgx01"), 400)
    lab.root("hgx01", "systemctl restart slurmd", status=1)
    lab.root("hgx01", "mount -t tmpfs lustre /lustre")
    eventually("slurmd", lambda: lab.root("hgx01", "pgrep -x slurmd", status=None).stdout)
