"""A plan names the jobs and people that a change affects, waiting jobs too."""

import os

import pytest

from rackwright.model.units import DAY, HOUR, MINUTE, UNLIMITED
from rackwright.rolekit import job_queue
from rackwright.rolekit.observed import Account
from rackwright.rolekit.readings import Unanswered
from rackwright.roles.slurm.conf import slurm_conf
from rackwright.roles.slurmctld import reserved_cores
from tests.support import run, save
from tests.unit.hosts import summaries

QUEUE = """\
1|ada|RUNNING|9|gpu|3-00:00:00
2|ada|PENDING|9|gpu|2-00:00:00
3|ada|PENDING|0|gpu|5:00
4|grace|PENDING|9|gpu|1-12:00:00
5|grace|PENDING|9|gpu|1-00:00:00
6|grace|PENDING|9|gpu|NOT_SET
"""


def with_ada(locked=False, queue=QUEUE, managed=True):
    ada = Account(2001, 2001, "", "/home/ada", "/bin/bash", locked, 1 if locked else None)
    record = {"user:ada": {"role": "accounts", "kind": "user"}} if managed else {}
    probes = {job_queue.PROBE: queue}
    return {"accounts": {"ada": ada}, "manifest": {"managed": record}, "probes": probes}


@pytest.fixture
def carry_out(tmp_path):
    """Runs a planned change's command, with shell scripts in place of Slurm's programs."""

    def call(change, status=0, **programs):
        for name, script in programs.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / name).chmod(0o755)
        ((_, step),) = change.steps
        argv = [str(tmp_path / "notes") if a == reserved_cores.NOTES else a for a in step["argv"]]
        environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
        return run(*argv, status=status, cwd=tmp_path, env=environment).output

    return call


def change(planned, start):
    (found,) = [item for item in planned.planned if item.summary.startswith(start)]
    return found


def test_a_removed_users_waiting_job_is_held_before_the_lock(plan, lab_inventory):
    del lab_inventory["users"]["ada"]
    head = plan("head", **with_ada())
    about_ada = [line for line in summaries(head) if "ada" in line]
    assert about_ada == ["hold the waiting job(s) 2 of ada", "lock user ada (the files stay)"]
    assert head.effects == ["the lock ends no job, so these run on: 1 of ada"]


def test_the_jobs_of_a_site_roles_own_account_are_left_alone(plan, lab_inventory, tmp_path):
    del lab_inventory["users"]["ada"]
    role = "from rackwright.api import User\ndef declare(c, n): yield User('ada', 2001, '/')\n"
    save(tmp_path / "service", role, "__init__.py")
    lab_inventory["site_roles"] = ["service"]
    found = with_ada() | {
        "manifest": {"managed": {"user:ada": {"role": "service", "kind": "user"}}}
    }
    head = plan("head", **found)
    assert not [line for line in summaries(head) if line.startswith(("hold", "lock"))]
    assert head.effects == []


@pytest.mark.parametrize(("role", "is_blocked"), [("accounts", True), ("service", False)])
def test_only_people_count_towards_a_mass_removal(plan, role, is_blocked):
    account = with_ada()["accounts"]["ada"]
    names = ("wiki", "wiki-worker")
    managed = {f"user:{name}": {"role": role, "kind": "user"} for name in names}
    found = {"accounts": dict.fromkeys(names, account), "manifest": {"managed": managed}}
    causes = [blocker.cause for blocker in plan("head", **with_ada() | found).blockers]
    assert any("lock out 2 of 2" in cause for cause in causes) == is_blocked


def test_an_expired_users_waiting_job_is_held(plan, lab_inventory):
    lab_inventory["users"]["ada"]["expires"] = "2020-01-01"
    assert "hold the waiting job(s) 2 of ada" in summaries(plan("head", **with_ada()))


def test_an_unread_queue_is_said_and_the_next_deploy_holds_the_jobs(plan, lab_inventory):
    del lab_inventory["users"]["ada"]
    silent = {job_queue.PROBE: Unanswered("no answer in 30 s", 124)}
    head = plan("head", failures=silent, **with_ada(queue=None))
    assert "lock user ada (the files stay)" in summaries(head)
    assert "the jobs of ada are unknown and none is held" in head.effects[0]
    later = plan("head", **with_ada(locked=True, managed=False))
    assert "hold the waiting job(s) 2 of ada" in summaries(later)


def test_the_hold_is_judged_by_the_queue(plan, lab_inventory, carry_out, tmp_path):
    del lab_inventory["users"]["ada"]
    hold = change(plan("head", **with_ada()), "hold")
    squeue = 'echo "0 3"; if [ -e held ]; then echo "0 2"; else echo "9 2"; fi'
    assert "not held: 2" in carry_out(hold, 1, squeue=squeue, scontrol="true")
    carry_out(hold, 1, squeue="false")
    carry_out(hold, squeue=squeue, scontrol='echo "$@" >>held; false')
    assert (tmp_path / "held").read_text() == "hold 2\n"


def test_unlocking_is_worded_unlock(plan):
    head = plan("head", **with_ada(locked=True, managed=False))
    assert [line for line in summaries(head) if "user ada" in line] == ["unlock user ada"]
    assert head.effects == ["these jobs stay held until `scontrol release`: 3 of ada"]


def test_a_lower_max_time_names_the_jobs_that_it_strands(plan, lab_inventory, cluster_from):
    probes = {"last slurm.conf": slurm_conf(cluster_from(lab_inventory)), job_queue.PROBE: QUEUE}
    assert plan("head", probes=probes).effects == []
    lab_inventory["partitions"]["gpu"]["max_time"] = "24h"
    (effect,) = plan("head", probes=probes).effects
    assert "the lower max_time of gpu strands the waiting job(s) 2 of ada; 4 of grace; " in effect


def test_a_blocker_says_whose_jobs_are_in_the_way(plan):
    probes = {"jobs": "7|old|\n", job_queue.PROBE: "7|grace|PENDING|9|old|5:00\n"}
    (blocker,) = plan("head", probes=probes).blockers
    assert blocker.fix.endswith("Partition=NAME` (7 of grace)")


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90", 90 * MINUTE),
        ("5:30", 330),
        ("1:00:00", HOUR),
        ("2-12", 2 * DAY + 12 * HOUR),
        ("1-00:30", DAY + 30 * MINUTE),
        ("UNLIMITED", UNLIMITED),
        ("Partition_Limit", None),
    ],
)
def test_slurms_times(text, seconds):
    assert job_queue.seconds_in(text) == seconds


@pytest.fixture
def new_cores(lab_inventory, cluster_from):
    """The readings of a node that last ran with other reserved cores."""
    lab_inventory["nodes"][2]["settings"] = {"CpuSpecList": "1"}
    last = slurm_conf(cluster_from(lab_inventory))
    lab_inventory["nodes"][2]["settings"] = {"CpuSpecList": "0"}
    return {"probes": {reserved_cores.PROBE: last}}


def test_slurmd_reports_new_cores_until_they_are_accepted(plan, new_cores, carry_out, tmp_path):
    report = change(plan("gpu01", **new_cores), "have the controller accept")
    sinfo = '[ "$(wc -l <starts)" = 1 ] && flag=+invalid_reg; echo "drain$flag|CoreSpec differ"'
    carry_out(report, sinfo=sinfo, systemctl='echo "$@" >>starts', sleep="true")
    assert (tmp_path / "starts").read_text() == "restart slurmd\n" * 2


def test_an_admins_drain_outlives_new_reserved_cores(plan, new_cores, carry_out, tmp_path):
    head = plan("head", **new_cores)
    before = '[ $3 = gpu01 ] && echo "mixed|none" || echo "idle+drain|rackwright drain: fans"'
    carry_out(change(head, "note the drains"), sinfo=before)
    lift, scontrol = change(head, "lift Slurm's drain"), 'echo "$@" >>updates'
    carry_out(lift, sinfo='echo "idle+drain+invalid_reg|CoreSpec differ"', scontrol=scontrol)
    assert not (tmp_path / "updates").exists()
    carry_out(lift, sinfo='echo "idle+drain|CoreSpec differ"')
    assert (tmp_path / "updates").read_text().splitlines() == [
        "update NodeName=gpu01 State=RESUME",
        "update NodeName=gpu02 State=DRAIN Reason=rackwright drain: fans",
    ]
    assert not list((tmp_path / "notes").iterdir())


def test_the_same_reserved_cores_need_nothing(plan, new_cores, lab_inventory):
    lab_inventory["nodes"][2]["settings"] = {"CpuSpecList": "1"}
    for name in ("head", "gpu01"):
        assert not [line for line in summaries(plan(name, **new_cores)) if "cores" in line]
