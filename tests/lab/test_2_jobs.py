"""What a researcher can and cannot do."""

import re

import pytest

from tests.support import eventually

pytestmark = [pytest.mark.lab, pytest.mark.harmless]

OPENABLE = 'for d in /dev/nvidia?; do head -c0 $d 2>&1 && echo "opened $d"; done; echo looked'


def opened(output):
    return re.findall(r"opened (\S+)", output)


def test_two_one_gpu_jobs_share_a_node_and_cannot_open_each_others_gpu(lab):
    script = f"{OPENABLE}; sleep 600"
    jobs = {
        user: lab.start_job(user, "-w gpu01 --gres=gpu:1 -o gpus.out", script)
        for user in ("ada", "grace")
    }
    seen = []
    for user in jobs:
        read = f"cat /home/{user}/gpus.out"
        eventually("output", lambda read=read: "looked" in lab.root("head", read, None).stdout)
        seen.append(lab.root("head", read).stdout)
    assert [lab.job_state(job) for job in jobs.values()] == ["RUNNING", "RUNNING"]
    assert sorted(map(opened, seen)) == [["/dev/nvidia0"], ["/dev/nvidia1"]]
    assert all(output.count("Operation not permitted") == 1 for output in seen)
    lab.cancel(*jobs.values())


def test_a_job_without_gres_opens_no_gpu(lab):
    assert len(opened(lab.user("ada", OPENABLE, node="gpu01").stdout)) == 2
    output = lab.user("ada", f"srun -w gpu01 sh -c '{OPENABLE}'").stdout
    assert opened(output) == []
    assert output.count("Operation not permitted") == 2


def test_a_job_over_the_time_limit_is_refused(lab):
    refused = lab.user("ada", "sbatch --time=73:00:00 --wrap true", status=1)
    assert "time limit is invalid" in refused.stderr
    lab.user("ada", "sbatch --test-only --time=72:00:00 --wrap true")


def test_a_typed_gpu_job_gets_its_share_and_is_accounted(lab):
    script = "echo $SLURM_JOB_ID $CUDA_VISIBLE_DEVICES $(nproc)"
    job, visible, cpus = lab.user(
        "ada", f"srun --gres=gpu:a100:1 -C a100 sh -c '{script}'"
    ).stdout.split()
    assert (visible, cpus) == ("0", "1")
    query = f"sacct -nPX -j {job} -o AllocTRES,Timelimit"
    record = eventually("the record", lambda: lab.user("ada", query).stdout)
    assert "gres/gpu=1" in record
    assert "gres/gpu:a100=1" in record
    assert "03:00:00" in record


def test_cores_and_memory_are_confined(lab):
    # The job asks for both cores; only the cgroup can stop it.
    widen = "import os; os.sched_setaffinity(0, {0, 1}); print(len(os.sched_getaffinity(0)))"
    assert lab.user("ada", f"srun -c1 python3 -c '{widen}'").stdout == "1\n"
    greedy = lab.user("ada", """srun --mem=50M python3 -c 'b"x" * 150_000_000'""", status=None)
    assert greedy.returncode != 0
    assert re.search("(?i)out.of.memory|oom", greedy.stderr)


def test_a_two_node_job_reads_a_file_written_on_login(lab):
    output = lab.user("ada", "echo shared >note; srun -N2 sh -c 'echo $(hostname) $(cat note)'")
    assert sorted(output.stdout.splitlines()) == ["gpu01 shared", "gpu02 shared"]


def test_root_on_a_client_cannot_read_a_home(lab):
    assert "Permission denied" in lab.root("gpu01", "ls /home/ada", status=2).stderr


def test_a_job_has_a_tmp_of_its_own(lab):
    lab.root("gpu01", "touch /tmp/of-the-host")
    job = "srun -w gpu01 sh -c 'touch /tmp/of-the-job; echo /tmp/of-*'"
    assert lab.user("ada", job).stdout == "/tmp/of-the-job\n"
    assert lab.root("gpu01", "echo /tmp/of-*").stdout == "/tmp/of-the-host\n"


def test_a_jobs_end_takes_only_its_own_scratch_and_processes(lab):
    other = lab.start_job("ada", "-w gpu01", "touch $SCRATCH/mine; sleep 600")
    login = lab.user("ada", "setsid sleep 600 >/dev/null 2>&1 & echo $!", node="gpu01").stdout
    script = "ln -s /home/ada/keep $SCRATCH/link; stat -c '%n %a %U' $SCRATCH"
    done = lab.user(
        "ada", f'mkdir -p keep/data; srun -w gpu01 sh -c "{script}"'.replace("$", r"\$")
    )
    folder, mode, owner = done.stdout.split()
    assert (mode, owner) == ("700", "ada")

    eventually("the epilog", lambda: lab.root("gpu01", f"test -e {folder}", None).returncode)
    lab.root("gpu01", f"test -e /scratch/jobs/{other}/mine && kill {login}")
    lab.user("ada", "test -d keep/data")
    lab.cancel(other)
    assert lab.root("gpu01", "ls -A /scratch/jobs").stdout == ""


def test_a_user_with_no_job_gets_no_gpu_by_lingering(lab):
    lab.root("gpu01", "loginctl enable-linger ada && systemctl start user@2001")
    outside = "XDG_RUNTIME_DIR=/run/user/2001 systemd-run --user"
    outside += " -p StandardError=file:/tmp/said head -c0 /dev/nvidia0"
    lab.user("ada", outside, node="gpu01")
    said = eventually("a refusal", lambda: lab.root("gpu01", "cat /tmp/said", None).stdout, 60)
    assert "/dev/nvidia0" in said and "Operation not permitted" in said
    lab.root("gpu01", "loginctl disable-linger ada && systemctl stop user@2001")
