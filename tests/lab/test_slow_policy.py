"""The dispute over GPUs, played through."""

import json
import re
from datetime import datetime

import pytest

from tests.lab.driver import deployed_lab, summaries
from tests.lab.people import GRACE, GUIDE, output, site
from tests.support import eventually, rackwright, rackwright_json

pytestmark = [pytest.mark.lab, pytest.mark.slow]


@pytest.fixture
def lab(tmp_path):
    yield from deployed_lab(tmp_path / "site", site(tmp_path / "site"))


def field(lab, job, name):
    return re.search(rf" {name}=(\S*)", lab.root("login", f"scontrol -o show job {job}").stdout)[1]


def test_the_dispute(lab):
    lab.user("ada", f"cp {GUIDE}/examples/* .")
    said = lab.user("ada", "for n in 1 2 3 4; do STEPS=9999 sbatch --parsable checkpoint.sh; done")
    assert said.stderr.count("may be preempted") == 3
    jobs = said.stdout.split()
    for job in jobs:
        eventually("a start", lambda job=job: "starting at step 0" in output(lab, "ada", job))
    assert sorted(field(lab, job, "QOS") for job in jobs) == ["borrowed"] * 3 + ["guaranteed"]
    assert "billing=251" in field(lab, jobs[0], "AllocTRES")

    claim = lab.submit("grace", "--gres=gpu:1")
    lab.wait_for(claim, "RUNNING")
    assert field(lab, claim, "QOS") == "guaranteed"
    (victim,) = [job for job in jobs if "saved at step" in output(lab, "ada", job)]
    assert (lab.job_state(victim), field(lab, victim, "Restarts")) == ("PENDING", "1")

    patient = lab.submit("grace", "--gres=gpu:1 --qos=guaranteed")
    eventually("a reason", lambda: "you hold all" in lab.user("grace", "gpus").stdout)
    seen = json.loads(lab.user("grace", "gpus --json").stdout)
    assert seen["types"] == [{"type": "a100", "total": 4, "free": 0, "out_of_service": 0}]
    assert seen["holders"][0] == {"user": "ada", "type": "a100", "gpus": 3, "borrowed": 2}

    lab.user("ada", f"echo 9997 >checkpoint-{victim}.txt")
    lab.root("login", f"scancel {patient} {claim}")
    lab.root("login", f"scontrol update JobId={victim} StartTime=now")
    lab.wait_for(victim, "COMPLETED")
    assert field(lab, victim, "Restarts") == "1"
    assert re.search(r"(?s)step 0\n.*saved at.*step 9997\n.*finished", output(lab, "ada", victim))


def test_a_borrower_that_ignores_its_signal_keeps_its_grace_and_no_more(lab):
    hog = lab.start_job("ada", "-N2 --gres=gpu:2", '[ "$SLURM_RESTART_COUNT" ] || sleep 1500')
    lab.root("login", "systemctl restart slurmctld")
    assert field(lab, hog, "QOS") == "borrowed"
    claim = lab.submit("grace", "--gres=gpu:1", "true")
    lab.wait_for(claim, "COMPLETED")
    times = (datetime.fromisoformat(field(lab, claim, n)) for n in ("StartTime", "SubmitTime"))
    waited = (next(times) - next(times)).total_seconds()
    print(f"started after {waited} s")
    assert waited >= GRACE
    lab.root("login", f"scontrol update JobId={hog} StartTime=now")
    lab.wait_for(hog, "COMPLETED")
    assert field(lab, hog, "Restarts") == "1", "it ran again after it had finished"


def test_an_array_takes_the_guarantee_first_and_a_waiting_job_moves_into_it(lab):
    def queue():
        return lab.root("login", "squeue -hr -S i -o '%T %q'").stdout.splitlines()

    array = lab.submit("ada", "--gres=gpu:1 --array=1-6")
    started = ["RUNNING guaranteed", *["RUNNING borrowed"] * 3, *["PENDING borrowed"] * 2]
    eventually("the array", lambda: sorted(queue()) == sorted(started))
    lab.root(
        "login", f"scontrol update NodeName=gpu[01-02] State=DRAIN Reason=x; scancel {array}_1"
    )
    eventually("the move", lambda: queue().count("PENDING guaranteed") == 1)


def test_an_owner_goes_first_on_the_owned_node(lab):
    blocker = lab.root("login", "sbatch --parsable -w gpu02 -c2 --wrap 'sleep 900' -o /dev/null")
    lab.wait_for(blocker.stdout.strip(), "RUNNING")
    # By fair share alone, grace would be first.
    lab.root("login", "sacctmgr -i modify account others set fairshare=9999")
    earlier = lab.submit("grace", "-w gpu02 --gres=gpu:1 -c2")
    owners = lab.submit("lin", "-w gpu02 --gres=gpu:1 -c2")
    lab.root("login", f"scancel {blocker.stdout}")
    lab.wait_for(owners, "RUNNING")
    assert (field(lab, owners, "Partition"), lab.job_state(earlier)) == ("vision-owned", "PENDING")
    assert lab.user("lin", "srun -w gpu01 hostname").stdout == "gpu01\n"

    extended = rackwright_json("extend", lab.site, owners, "4d", "--lab")
    assert extended["time_limit"] == "4-03:00:00"
    assert "not running" in rackwright("extend", lab.site, earlier, "1h", "--lab", status=1).stderr
    lab.cancel(owners, earlier)
    (mended,) = summaries(lab.deploy("--limit", "login"), "login")
    assert "modify account where name=others" in mended
