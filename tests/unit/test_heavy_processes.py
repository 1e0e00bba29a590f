"""Which processes on a login node are ended. The signals are real; the /proc entries are made."""

import signal
import subprocess

import pytest

from rackwright.roles.logins.node.end_heavy_processes import (
    KILL_AFTER_SECONDS,
    SPARED,
    TICKS,
    check,
)

LIMIT, UPTIME = 300, 1_000_000
LOGIN = "/user.slice/user-54321.slice/session-7.scope"


@pytest.fixture
def fate(tmp_path):
    """The signal that a process gets, or None."""

    def find(used=LIMIT + 1, age=400, cgroup=LOGIN, program="/usr/bin/python3", name="python3"):
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
            entry = tmp_path / str(child.pid)
            entry.mkdir()
            # The fields after the name, in proc_pid_stat(5)'s order: utime, stime and starttime.
            fields = ["R", *[0] * 49]
            fields[11], fields[12] = (used - 1) * TICKS, TICKS
            fields[19] = (UPTIME - age) * TICKS
            (entry / "stat").write_text(f"{child.pid} ({name}) {' '.join(map(str, fields))}\n")
            (entry / "cgroup").write_text(f"0::{cgroup}\n")
            (entry / "exe").symlink_to(program)
            check(entry, LIMIT, SPARED, UPTIME)
        return signal.Signals(-child.returncode) if child.returncode else None

    return find


def test_a_busy_process_is_asked_to_end_and_later_killed(fate, capsys):
    assert fate() == signal.SIGTERM
    assert "uid 54321: 'python3'" in capsys.readouterr().out
    assert fate(used=LIMIT + KILL_AFTER_SECONDS + 1) == signal.SIGKILL


@pytest.mark.parametrize(
    "process",
    [
        {"used": LIMIT},
        {"used": 3000, "age": 14 * 86_400},
        {"cgroup": "/system.slice/slurmstepd.scope/job_12/step_batch/user/task_0"},
        {"cgroup": "/system.slice/munge.service"},
        {"program": "/usr/bin/rsync"},
        {"program": "/usr/bin/tmux (deleted)"},
        {"program": "/usr/bin/screen-4.9.1"},
    ],
    ids=str,
)
def test_light_work_jobs_daemons_and_spared_programs_live(fate, process):
    assert fate(**process) is None


@pytest.mark.parametrize("name", ["rsync", "a) R 0 0 (b"])
def test_the_name_that_a_process_gives_itself_does_not_save_it(fate, name):
    assert fate(name=name) == signal.SIGTERM
