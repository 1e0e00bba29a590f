"""What `gpus` says of a waiting job, for each reason that the policy can cause."""

from collections import Counter

import pytest

from rackwright.roles.guide.node.gpu_status.reasons import Situation, why
from rackwright.roles.guide.node.gpu_status.slurm import Job, Node, Reservation

NOW, HOUR = 1_800_000_000, 3600
LIMITS = {"guarantees": {"guaranteed": 2}, "caps": {"class": 1}, "owners_preempt": True}


def job(reason="Priority", gpus=1, **differences):
    usual = {"id": "7", "user": "ada", "account": "others", "qos": "guaranteed"}
    usual |= {"partitions": {"main"}, "is_waiting": True, "seconds": 2 * HOUR, "start": None}
    usual |= {"was_requeued": False, "is_preempted": False, "wanted_nodes": "", "shunned_nodes": ""}
    return Job(**usual | differences, gpus=Counter(untyped=gpus), reason=reason)


def running(**differences):
    return job("None", is_waiting=False, **differences)


def exam(start, users=()):
    return Reservation("exam", "g1", {"g1"}, None, NOW + start, NOW + 9 * HOUR, set(users), set())


def said(waiting, jobs=(), reservations=(), budgets=(), is_out=False):
    node = Node({"main", "lab-owned"}, Counter(a100=4), Counter(a100=3), is_out)
    return why(waiting, Situation("ada", NOW, {"g1": node}, jobs, reservations, LIMITS, budgets))


OWNERS = {"account": "lab", "partitions": {"main", "lab-owned"}}
HIGHER_TIER = "Nodes required for job are DOWN, DRAINED or reserved for jobs in higher priority"


@pytest.mark.parametrize(
    ("waiting", "situation", "words"),
    [
        # Slurm often says Priority of a job that a limit holds back too.
        (job(), {"jobs": [running(gpus=2)]}, "you hold all your guaranteed GPUs"),
        (job(gpus=2), {"jobs": [running()]}, "you hold 1 of your guaranteed GPUs"),
        (job("QOSMaxGRESPerUser", 3), {}, "more than your 2 guaranteed"),
        (job(**OWNERS), {"jobs": [running(gpus=2)]}, "other jobs are ahead"),
        (job(account="class"), {"jobs": [running(account="class")]}, "class may hold 1 GPU(s)"),
        (job(account="class"), {"jobs": [running()]}, "other jobs are ahead"),
        (job("QOSMaxJobsPerUserLimit", qos="interactive"), {}, "already have a job in the"),
        (job(qos="borrowed"), {}, "can only borrow idle GPUs"),
        (job(qos="borrowed"), {"budgets": [{"group": "others", "is_spent": True}]}, "is spent"),
        (job("BeginTime", was_requeued=True), {}, "preempted or requeued"),
        (job("BeginTime", id="7_[1-9]", qos="borrowed"), {}, "an array waits 20 seconds"),
        (job("Resources"), {"jobs": [running(user="bo", is_preempted=True)]}, "making way"),
        (job("Resources", qos="owner", **OWNERS), {}, "your group's own nodes"),
        (job(HIGHER_TIER), {"jobs": [job(user="lin", **OWNERS)]}, "jobs of lab go first"),
        (job(HIGHER_TIER), {"is_out": True}, "out of service"),
        (job(HIGHER_TIER), {}, "are busy"),
        (job("Resources"), {"reservations": [exam(-1)]}, "g1 is reserved for exam until"),
        (job("Resources"), {"reservations": [exam(-1, ["ada"])]}, "it is next"),
        (job(), {"reservations": [exam(HOUR)]}, "lower its time limit"),
        (job(), {"reservations": [exam(3 * HOUR)]}, "other jobs are ahead"),
        (job("AccountNotAllowed"), {}, "closed to its group"),
        (job("Licenses"), {}, "Licenses"),
    ],
)
def test_the_reason_is_the_real_one(waiting, situation, words):
    assert words in said(waiting, **situation)
