"""Three scripts whose real work needs Slurm or enroot, which are stand-ins here."""

import pytest

from rackwright.rolekit.templates import shipped
from tests.support import role_program, run, save


def test_only_a_pyxis_that_srun_can_load_replaces_the_one_in_use(tmp_path, program):
    plugin = '$(cut -d" " -f2 "$(sed -n s/^PlugStackConfig=//p "$SLURM_CONF")")'
    program("srun", f"grep -q fits {plugin} && echo --container-image || echo mismatch >&2")
    in_use = save(tmp_path, "old", "in-use.so")
    prove = (
        "sh",
        "-c",
        role_program("enroot", "prove-pyxis.sh"),
        "-",
        save(tmp_path, "other", "new.so"),
        in_use,
    )
    assert run(*prove, status=1).stderr == "mismatch\n"
    assert in_use.read_text() == "old"

    save(tmp_path, "fits", "new.so")
    with in_use.open() as running_job:
        run(*prove)
        assert (running_job.read(), in_use.read_text()) == ("old", "fits")


@pytest.mark.parametrize(
    ("in_a_job", "failing", "steps"),
    [
        ("pyxis", "", "import create start export srun remove"),
        ("", "", "import create start export remove"),
        ("enroot", "srun", "import create start export srun remove"),
        ("pyxis", "start", "import create start remove"),
        ("pyxis", "srun", "import create start export srun remove"),
    ],
)
def test_the_round_trip_ends_at_a_failure_and_leaves_nothing(
    tmp_path, program, in_a_job, failing, steps
):
    program("enroot", f'echo $1 >>{tmp_path}/steps; touch image; [ $1 != "{failing}" ]')
    program("srun", "exec enroot srun")
    (home := tmp_path / "home").mkdir()
    script = role_program("enroot", "container-round-trip.sh").replace(
        "mktemp /tmp/", f"mktemp {home}/"
    )
    run(
        "env", f"HOME={home}", "sh", "-c", script, "-", "image", in_a_job, status=int(bool(failing))
    )
    assert (tmp_path / "steps").read_text().split() == steps.split()
    assert list(home.iterdir()) == []


@pytest.fixture
def upgrade_slurm(tmp_path, program):
    program("systemctl", f'echo "$*" >>{tmp_path}/calls; [ $1 != -q ]')
    program("runuser", 'shift 3; exec "$@"')
    script = shipped("upgrade-slurm.sh").replace("/var/backups/rackwright", f"{tmp_path}/saved")
    queue = save(tmp_path / "queue", "job 7", "job_state").parent
    return lambda step, status: run("sh", "-c", script, "-", step, queue, status=status)


def test_slurms_state_is_saved_privately_once_its_daemons_have_stopped(
    upgrade_slurm, tmp_path, program
):
    program("mariadb-dump", f"cat {tmp_path}/calls")
    said = upgrade_slurm("save", status=0).stdout
    (folder,) = (tmp_path / "saved").iterdir()
    assert said == f"{folder}\n" and folder.stat().st_mode & 0o777 == 0o700
    for file in (folder / "accounting.sql", tmp_path / "calls"):
        assert file.read_text() == "stop slurmctld\nstop slurmdbd\n"
    assert run("tar", "-xOf", folder / "queue.tar", "./job_state").stdout == "job 7"


def test_a_failed_dump_starts_slurm_again_and_leaves_no_half_copy(upgrade_slurm, tmp_path, program):
    program("mariadb-dump", "echo half; exit 2")
    upgrade_slurm("save", status=2)
    assert (tmp_path / "calls").read_text().endswith("start slurmdbd slurmctld\n")
    assert list((tmp_path / "saved").iterdir()) == []


def test_the_wait_for_slurmdbd_ends_with_its_log_when_it_dies(upgrade_slurm, program):
    program("sacctmgr", "false")
    program("journalctl", "echo the conversion failed")
    assert upgrade_slurm("accounting", status=1).stderr == "the conversion failed\n"
