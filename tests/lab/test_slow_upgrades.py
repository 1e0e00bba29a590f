"""Rolling upgrades of the kernel and of Slurm."""

import pytest

from tests.lab import packages
from tests.lab.driver import running
from tests.support import rackwright_json

pytestmark = [pytest.mark.lab, pytest.mark.slow]
COUNTER = "n=0; until [ -e finish ]; do echo $((n += 1)); sleep 2; done; echo finished"
NODES = ("head", "login", "gpu01", "gpu02")


def test_a_rolling_reboot_waits_for_a_job_and_takes_the_idle_node_first(lab):
    job = lab.start_job("ada", "-w gpu01 --gres=gpu:1 --no-requeue -o counted", COUNTER)
    boots = {node: lab.boot_id(node) for node in NODES}
    lab.hang_up("gpu01", "gpu02")
    with running(lab, f"gpu01: waiting for job {job}", "upgrade") as upgrade:
        assert [node for node in NODES if lab.boot_id(node) != boots[node]] == ["gpu02"]
        assert lab.job_state(job) == "RUNNING"
        lab.user("ada", "touch finish")
        assert upgrade.wait(900) == 0, upgrade.stderr.read()
    assert [node for node in NODES if lab.boot_id(node) != boots[node]] == ["gpu01", "gpu02"]
    *numbers, last = lab.user("ada", "cat counted").stdout.split()
    assert (numbers, last) == ([str(n + 1) for n in range(len(numbers))], "finished")
    assert lab.root("head", f"sacct -nXDP -j {job} -o State").stdout == "COMPLETED\n"
    assert lab.command("verify")["failed"] == 0


def test_an_upgrade_stops_at_the_first_failure_and_goes_on(lab):
    packages.made_up(lab, "kernels", "linux-image-made-up", "1")
    packages.offer(lab, "kernels", "gpu01", "gpu02")
    for node in ("gpu01", "gpu02"):
        packages.install(lab, node, "linux-image-made-up")
    packages.made_up(lab, "kernels", "linux-image-made-up", "2", "test ! -e /etc/broken")
    lab.root("gpu02", "touch /etc/broken")
    lab.hang_up("gpu01")
    assert "on gpu02" in lab.command("upgrade", "--kernel", "-y", status=1)["error"]["cause"]
    assert (lab.drain_reason("gpu01"), lab.drain_reason("gpu02")) == (
        "none",
        "rackwright service: kernel",
    )
    assert "--kernel` is unfinished" in lab.command("upgrade", "-y", status=1)["error"]["cause"]

    first = lab.boot_id("gpu01")
    lab.root("gpu02", "rm /etc/broken")
    lab.hang_up("gpu02")
    assert lab.command("upgrade", "--kernel", "-y")["nodes"] == ["gpu01", "gpu02"]
    assert lab.boot_id("gpu01") == first
    assert packages.version_on(lab, "gpu02", "linux-image-made-up") == "2"
    assert lab.drain_reason("gpu02") == "none"


def test_slurm_is_upgraded_in_its_own_order(lab):
    def started(node, unit):
        show = f"systemctl show --timestamp=unix --value -p ExecMainStartTimestamp {unit}"
        return int(lab.root(node, show).stdout[1:])

    def refusal(release):
        variant = lab.variant(lambda it: it.setdefault("slurm", {}).update(version=release))
        return rackwright_json("upgrade", variant, "--slurm", "-y", status=1)["error"]["cause"]

    assert "does not support the jump from 24.11" in refusal("26.11")
    before = started("head", "slurmctld")
    assert "at release 25.05; on offer: 24.11" in refusal("25.05")
    assert started("head", "slurmctld") == before

    waiting = lab.user("ada", "sbatch --parsable --hold --wrap true").stdout.strip()
    packages.renumbered_slurm(lab, "next")
    packages.offer(lab, "next", *NODES)
    lab.hang_up("gpu01", "gpu02")
    lab.command("upgrade", "--slurm", "-y", "--batch", "2")
    assert all(packages.version_on(lab, n, "slurm-client").endswith("+next") for n in NODES)
    # The refused upgrade pinned apt to 25.05. With slurm.version unset again, that pin must go.
    for node in NODES:
        lab.root(node, "test ! -e /etc/apt/preferences.d/rackwright-slurm")
    order = [("head", "slurmdbd"), ("head", "slurmctld"), ("gpu01", "slurmd")]
    times = [before, *(started(*pair) for pair in order)]
    assert times == sorted(times) and times[0] < times[1]
    lab.root("head", "grep -q lab_job_table /var/backups/rackwright/before-slurm-*/accounting.sql")
    assert lab.job_state(waiting) == "PENDING"
