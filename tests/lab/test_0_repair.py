"""What the repair asks of Slurm, against each release's real controller and accounting."""

import shlex
import time

import pytest

from rackwright.rolekit import drains
from rackwright.roles.repair.node.repair import slurm as repairs
from rackwright.roles.repair.node.repair.facts import Drain
from tests.lab.scheduler import RELEASES, scheduler
from tests.support import eventually

pytestmark = pytest.mark.lab
SITE = {
    "name": "lab",
    "nodes": [
        {"names": "head", "roles": ["head", "login"], "address": "192.0.2.1"},
        {"names": "gpu[01-02]", "address": "192.0.2.[3-4]", "cpus": 4, "memory": "8G"},
    ],
    "users": {"ada": {"uid": 2001}},
}


@pytest.fixture(params=RELEASES)
def slurm(request, tmp_path, monkeypatch):
    with scheduler(tmp_path, request.param) as made:
        made.start(SITE)

        def run(*argv):
            return made.run(f"SLURM_TIME_FORMAT=%s {shlex.join(argv)}").stdout

        monkeypatch.setattr(repairs, "run", run)
        yield made


def test_drains_jobs_and_the_reservation_of_a_test_job(slurm):
    def seen(name):
        return repairs.nodes({"REPAIR": drains.FOR_REPAIR})[name]

    job = slurm.submit("-w gpu01 --time=60")
    eventually("its start", lambda: seen("gpu01").has_jobs, 30)
    (found,) = eventually("its record", lambda: repairs.jobs_on("gpu01", time.time() - 86_400), 60)
    assert (found.id, found.user, found.state, found.limit) == (job, "ada", "RUNNING", 3600)
    assert not seen("gpu02").has_jobs and not repairs.jobs_on("gpu02", 0)
    assert repairs.seconds_to_miss_a_node() == 360

    slurm.run(f"scontrol update NodeName=gpu02 State=DRAIN Reason='{drains.FOR_REPAIR}Xid'")
    assert seen("gpu02").drain is Drain.REPAIR
    repairs.reserve("gpu02")
    repairs.reserve("gpu02")
    slurm.run("scontrol update NodeName=gpu02 State=RESUME")
    # This controller keeps its nodes powered down, and the repair leaves such a node to Slurm.
    assert seen("gpu02").is_spoken_for
    assert seen("gpu02").drain is not Drain.REPAIR and repairs.reserved() == ["gpu02"]
    users = slurm.submit("-w gpu02")
    slurm.shares(
        slurm.submit(f"-w gpu02 --mem=100 --reservation={repairs.RESERVATION}gpu02", "root")
    )
    assert slurm.field(users, "State") == "PENDING"
    slurm.clear()
    repairs.unreserve("gpu02")
    assert repairs.reserved() == []
