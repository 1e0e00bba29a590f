"""What a stock machine does by itself, on a cluster that is in use."""

import time

import pytest

from tests.lab.driver import summaries
from tests.support import eventually

pytestmark = [pytest.mark.lab, pytest.mark.slow]


def test_a_rehearsed_edit_gets_a_package_that_the_image_lacks(lab):
    assert not list((lab.folder / "repositories/debian-13").glob("xauth_*"))
    lab.inventory["access"]["x11"] = True
    assert "install xauth" in summaries(lab.deploy("--limit", "login", "--only", "logins"), "login")
    lab.root("login", "xauth -V")


def test_a_clock_that_jumps_ten_minutes_is_set_right_at_once(lab):
    def error():
        return abs(int(lab.root("gpu02", "date +%s").stdout) - time.time())

    # Within its first updates, chrony would step the clock under any configuration.
    lab.root("gpu02", "chronyc burst 4/4 && sleep 10 && date -s '-10 minutes'")
    assert error() > 500
    eventually("the clock", lambda: error() < 20, 180)
    eventually("the node", lambda: lab.drain_reason("gpu02") == "none")
    assert lab.user("ada", "srun -w gpu02 hostname").stdout == "gpu02\n"


def test_every_slurm_log_has_one_rule_and_a_running_timer(lab):
    def rotated():
        # It fails on a log that two rules name.
        said = lab.root("gpu02", "logrotate --debug /etc/logrotate.conf").output
        assert "error" not in said
        return said.count("considering log /var/log/slurm/slurmd.log")

    lab.root("gpu02", "systemctl is-active logrotate.timer")
    assert rotated() == 1
    # SchedMD's and OpenHPC's packages bring no rule.
    lab.root("gpu02", "mv /etc/logrotate.d/slurmd /root/")
    lab.deploy("--limit", "gpu02")
    assert rotated() == 1
    daemon = lab.root("gpu02", "pgrep -x slurmd").stdout.strip()
    lab.root("gpu02", "logrotate --force /etc/logrotate.d/rackwright-slurm")
    writes_anew = f"ls -l /proc/{daemon}/fd | grep 'slurmd.log$' && ls /var/log/slurm/*.log.1"
    eventually("a new log", lambda: lab.root("gpu02", writes_anew, None).returncode == 0, 60)
    lab.root("gpu02", "mv /root/slurmd /etc/logrotate.d/")
    lab.deploy("--limit", "gpu02")
    assert rotated() == 1
