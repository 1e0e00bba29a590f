"""The one-machine example on Debian 12, with CephFS and a firewall. One guest keeps it quick."""

import json

import pytest

from rackwright.lab import places
from tests.lab.driver import deployed_lab, statuses
from tests.support import eventually, example, rackwright_json

pytestmark = pytest.mark.lab
GUIDE = "/usr/local/share/cluster-guide"


@pytest.fixture
def lab(tmp_path):
    site = example("small-fair-share")
    ceph = {"type": "cephfs", "monitors": "10.0.1.1", "client": "cortex"}
    site["mounts"] = {"/data": ceph | {"subpath": "/ours"}}
    site["user_folders"] = {"/data": {"quota": "8M"}}
    site["policy"]["grace"] = "20s"
    yield from deployed_lab(tmp_path / "site", site)


def test_a_job_writes_to_cephfs_up_to_its_users_quota(lab):
    assert statuses(lab.command("plan", "--check")) == {"cortex": "unchanged"}
    job = "srun sh -c 'echo kept >/data/ada/note; findmnt -no FSTYPE /data; cat /data/ada/note'"
    assert lab.user("ada", job).stdout.split() == ["ceph", "kept"]
    assert "denied" in lab.user("grace", "cat /data/ada/note", status=1).stderr

    write = "dd if=/dev/zero of=/data/ada/big bs=1M count=4 oflag=append conv=notrunc,fsync"
    eventually("the quota", lambda: "quota exceeded" in lab.user("ada", write, status=None).stderr)
    rows = json.loads(lab.user("ada", "myquota --json").stdout)
    assert ("/data/ada", 8 * 2**20) in [(row["folder"], row["limit"]) for row in rows]

    # With the key that docs/storage.md recommends, even root gets no other part of Ceph.
    options = "name=cortex,secretfile=/etc/ceph/rackwright.cortex.secret,noshare"
    mount = f"mount -t ceph -o {options} {places.CEPH_MONITORS[0]}:{{}} /mnt"
    assert lab.root("cortex", f"{mount.format('/ours')} && ls /mnt/ada && umount /mnt").stdout
    assert lab.root("cortex", mount.format("/"), status=None).returncode


def test_a_borrower_saves_its_work_and_gives_way_to_a_guarantee(lab):
    def output(job):
        return lab.root("cortex", f"cat /home/ada/slurm-{job}.out", status=None).stdout

    submit = f"STEPS=9999 sbatch --parsable {GUIDE}/examples/checkpoint.sh"
    own, borrowed = (lab.user("ada", submit).stdout.strip() for _ in range(2))
    for job in (own, borrowed):
        eventually("a start", lambda job=job: "starting at step 0" in output(job))
    checks = lab.command("verify")["checks"]
    assert "no GPU of this group is free" in [check["message"] for check in checks]

    claim = lab.start_job("grace", "--gres=gpu:1")
    assert "saved at step" in output(borrowed)
    assert "saved" not in output(own)
    assert [lab.job_state(job) for job in (own, borrowed, claim)] == [
        "RUNNING",
        "PENDING",
        "RUNNING",
    ]


def test_a_change_that_locks_the_admin_out_is_undone(lab):
    def shut(inventory):
        inventory["access"]["firewall"]["ssh_from"] = "203.0.113.0/24"

    before = lab.root("cortex", "nft list ruleset").stdout
    report = rackwright_json("deploy", lab.variant(shut), "--yes", status=1)
    error = report["hosts"]["cortex"]["error"]
    assert "no new login got in" in error and "has been undone" in error
    assert lab.ssh("cortex", "nft list ruleset", "-l", "root").stdout == before
    assert statuses(lab.command("plan")) == {"cortex": "unchanged"}
