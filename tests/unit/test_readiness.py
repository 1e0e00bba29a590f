"""What `status` and `verify` make of Slurm's and systemd's answers. The commands are stand-ins."""

import contextlib
import ctypes.util
import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

from rackwright.common.errors import RackwrightError
from rackwright.engine.connecting import UnreachableError
from rackwright.roles.slurmd import user_job
from rackwright.verify import backend, readiness
from tests.support import ROOT, run

UNIT = "Id=x\\nActiveState=active\\nNRestarts={}\\nActiveEnterTimestampMonotonic={}"
JUST_NOW = "$(cut -d. -f1 /proc/uptime)000000"
IDLE = "idle|0/2/0/2|0|gpu:a100:0(IDX:N/A)"


class ThisMachine:
    name = "head"

    def ask(self, verb, request, seconds):
        done = subprocess.run(["sh", "-c", request["command"]], capture_output=True, text=True)
        return done.returncode, done.stdout, done.stderr


def units(slurmctld):
    well = UNIT.format(0, JUST_NOW)
    return 'printf "' + "\\n\\n".join((well, slurmctld, well, well)) + '"'


@pytest.fixture
def cluster(lab_inventory, cluster_from, tmp_path, program):
    program("runuser", f'export WHO=$2 HOME={tmp_path}; shift 3; exec "$@"')
    # A login shell sets its own PATH, which would lose the stand-ins.
    program("bash", 'shift 4; exec "$@"')
    return cluster_from(lab_inventory)


@pytest.fixture
def problems(cluster, program, tmp_path):
    def find(shell=lambda node: contextlib.nullcontext(ThisMachine()), **scripts):
        well = {"systemctl": units(UNIT.format(0, JUST_NOW)), "squeue": "", "sbatch": ""}
        for name, script in (well | {"mktemp": f"echo {tmp_path}/file"} | scripts).items():
            program(name, script)
        site = SimpleNamespace(cluster=cluster, shell=shell)
        return list(readiness.problems(site, cluster.head, backend.host_on(ThisMachine())))

    return find


def test_a_sound_cluster_has_no_problem_though_one_user_is_at_a_limit(problems):
    assert problems(sbatch="[ $WHO = grace ]", squeue="echo '7|ada|Resources'") == []


@pytest.mark.parametrize(
    ("name", "script", "node", "cause"),
    [
        ("systemctl", "echo no bus >&2; false", "head", "daemons cannot be read: no bus"),
        ("systemctl", units(UNIT.format(3, JUST_NOW)), "head", "slurmctld failed, and was"),
        ("systemctl", units(UNIT.format(0, 0).replace("active", "failed")), "head", "not running"),
        ("dd", "echo No space left >&2; false", "head", "no job can be saved in"),
        ("squeue", "echo timed out >&2; false", None, "waiting jobs cannot be read: timed out"),
        ("squeue", "echo '7|ada|PartitionTimeLimit'", None, "partition allows: 7 of ada"),
        ("sbatch", "echo bad slurm.conf >&2; false", "login", "sbatch fails as grace: bad slurm"),
    ],
)
def test_each_fault_is_one_problem(problems, name, script, node, cause):
    (problem,) = problems(**{name: script})
    assert problem[0] == node and cause in problem[1]


@pytest.mark.parametrize("error", [UnreachableError, RackwrightError])
def test_a_login_node_that_takes_no_login_is_a_problem(problems, error):
    def fails(node):
        raise error("no luck", "wait")

    (problem,) = problems(fails)
    assert problem[:2] == ("login", "no luck") and problem.is_silent == (error is UnreachableError)


@pytest.fixture
def job(cluster, program):
    def with_nodes(gpu01, gpu02, srun):
        program("sinfo", f"echo 'gpu01|{gpu01}'; echo 'gpu02|{gpu02}'")
        program("srun", srun)
        return user_job.run(backend.host_on(ThisMachine()), cluster, cluster.nodes[2:])

    return with_nodes


@pytest.mark.parametrize(
    "taken",
    [
        "mixed|1/1/0/2|0|gpu:a100:2(IDX:0-1)",
        "allocated|2/0/0/2|0|gpu:a100:0(IDX:N/A)",
        "mixed|1/1/0/2|1500|gpu:a100:0(IDX:N/A)",
        "idle+drain|0/0/2/2|0|gpu:a100:0(IDX:N/A)",
    ],
)
def test_the_job_goes_only_where_there_is_room(job, taken):
    printed = {"job": "7", "devices": {}, "writing": [], "cuda": None}
    srun = f"[ $2 = --nodelist=gpu02 ] && echo 'rackwright-job {json.dumps(printed)}'"
    assert str(job(taken, IDLE, srun)) == "job 7 of ada on gpu02"
    with pytest.raises(pytest.skip.Exception, match="no GPU of this group is free"):
        job(taken, taken, srun)


def test_a_job_that_does_not_start_fails_the_check(job):
    with pytest.raises(AssertionError, match=r"does not run on gpu01 \(Invalid account\)"):
        job(IDLE, IDLE, "echo Invalid account >&2; false")


def test_the_job_says_where_it_cannot_write_and_leaves_nothing(tmp_path):
    variables = {"SLURM_JOB_ID": "7", "HOME": str(tmp_path), "SCRATCH": f"{tmp_path}/gone"}
    printed = run(sys.executable, "-IS", ROOT / "files/gpu_job.py", env=variables).stdout
    home, scratch = json.loads(printed.removeprefix("\nrackwright-job "))["writing"]
    assert (home, list(tmp_path.iterdir())) == ("", [])
    assert scratch == f"{tmp_path}/gone cannot be written to: No such file or directory"


def test_the_job_skips_cuda_without_the_library_but_not_if_that_is_damaged(tmp_path):
    def cuda():
        variables = {"CUDA_VISIBLE_DEVICES": "0", "LD_LIBRARY_PATH": str(tmp_path)}
        printed = run(sys.executable, "-IS", ROOT / "files/gpu_job.py", env=variables).stdout
        return json.loads(printed.removeprefix("\nrackwright-job "))["cuda"]

    if not ctypes.util.find_library("cuda"):
        assert cuda() is None
    (tmp_path / "libcuda.so.1").write_text("cut short")
    assert "libcuda.so.1: file too short" in cuda()
