"""The scripts that clear up before slurmctld starts and after slurmd does."""

import os
import subprocess
import time

import pytest

from tests.support import ROOT, run, save

RELEASE = ROOT / "roles/slurmd/node/release-lost-jobs.sh"


def test_only_a_job_whose_files_a_crash_emptied_is_set_aside(tmp_path, program):
    program("id", "echo 64030")
    jobs = {1: ("true", "A=1"), 2: ("", "A=1"), 3: ("true", ""), 4: ("", "")}
    for job, texts in jobs.items():
        for name, text in zip(("script", "environment"), texts, strict=True):
            file = save(tmp_path / f"state/hash.{job}/job.{job}", text, name)
            # The other controller is writing job 4 at this moment.
            os.utime(file, (0, time.time() + (600 if job == 4 else -60)))

    said = run("sh", ROOT / "roles/slurmctld/node/drop-empty-scripts.sh", tmp_path / "state").stdout
    assert said.count("lost its script") == 2
    folders = [str(path.relative_to(tmp_path / "state")) for path in tmp_path.rglob("job.*")]
    assert sorted(folders) == ["damaged/job.2", "damaged/job.3", "hash.1/job.1", "hash.4/job.4"]


@pytest.fixture
def release(tmp_path, program):
    """Gives what was done to jobs. squeue gives each answer in turn; slurmd started at 1000."""
    done = save(tmp_path, "", "done")
    program("systemctl", "echo @1000")
    program("scontrol", f'[ $1 = update ] || {{ [ $2 != 90000002 ] && echo "$*" >>{done}; }}')
    program("scancel", f'echo "cancel $*" >>{done}')

    def with_answers(first, second, status=0):
        program("squeue", f"if mkdir {tmp_path}/asked; then {first}; else {second}; fi")
        run("sh", RELEASE, "gpu01", "0", status=status)
        return done.read_text().splitlines()

    return with_answers


def test_a_lost_job_is_requeued_or_else_cancelled(release):
    answer = "echo 90000001 990 Prolog; echo 90000002 990 Prolog"
    assert release(answer, answer) == ["requeue 90000001", "cancel 90000002"]


@pytest.mark.parametrize(
    ("first", "second", "status"),
    [
        ("echo 90000001 990 None", "echo 90000001 990 None", 0),
        ("echo 90000001 1005 Prolog", "echo 90000001 1005 Prolog", 0),
        ("echo 90000001 990 Prolog", "echo 90000001 990 None", 0),
        ("echo 90000003 990 Prolog", "echo 90000001 990 Prolog", 0),
        ("echo 90000001 990 Prolog", "exit 1", 1),
        ("exit 1", "echo 90000001 990 Prolog", 1),
    ],
    ids=["runs", "came later", "got through", "seen once", "second failed", "first failed"],
)
def test_no_other_job_is_touched(release, first, second, status):
    assert release(first, second, status) == []


def test_a_slow_prolog_is_no_lost_job(release):
    answer = "echo 90000001 990 Prolog"
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"SLURM_JOB_ID": "90000001"}):
        assert release(answer, answer) == []
