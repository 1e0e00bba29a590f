"""Real Ceph, a real NFS server on a network of its own, and scratch on real disks."""

import json
import re

import pytest

from tests.lab.driver import deployed_lab, own_lab, statuses, summaries
from tests.support import eventually, example, rackwright, rackwright_json

pytestmark = [pytest.mark.lab, pytest.mark.slow]
DISKS = [f"/dev/disk/by-id/virtio-scratch{number}" for number in (1, 2)]


def site():
    ceph = {"type": "cephfs", "monitors": ["10.0.1.1", "10.0.1.2", "10.0.1.3"], "client": "lab"}
    inventory = example()
    head, login, gpu = inventory["nodes"]
    head["storage_address"] = "10.0.2.1"
    gpu |= {"names": "gpu01", "address": "192.0.2.3", "storage_address": "10.0.2.3"}
    gpu["scratch_disks"] = ["/dev/sdb", "/dev/sdc"]
    return inventory | {
        "nodes": [head, login, gpu],
        "partitions": {"gpu": {}},
        "mounts": {
            "/home": ceph | {"filesystem": "homes", "subpath": "/lab/home"},
            "/data": ceph | {"filesystem": "sets", "fuse": True},
            "/raid": {"type": "nfs", "server": "head", "export": "/srv/raid", "nconnect": 2},
        },
        "user_folders": {"/home": {"quota": "8M"}, "/raid": {"quota": "8M"}},
        "shared_folders": {
            "/data/faces": {"group": "vision", "readers": "speech"},
            "/home/project": {"group": "vision", "readers": "speech", "quota": "64M"},
        },
        "users": {
            "ada": {"uid": 2001, "groups": "vision"},
            "grace": {"uid": 2002, "groups": "speech"},
            "lin": {"uid": 2003},
            "max": {"uid": 2004, "groups": "vision"},
        },
    }


@pytest.fixture
def reverted(tmp_path):
    yield from deployed_lab(tmp_path / "site", site())


@pytest.fixture
def lab(reverted):
    """Ceph starts anew with each snapshot, and a health check may drain gpu01 meanwhile."""

    def all_answer():
        # Each client has a cache: an evicted ceph-fuse still answers `stat`, and the kernel's
        # client still answers `ls`.
        both = "stat --cached=never /home /data && ls /home/ada /data/faces"
        ask = f"timeout -s KILL 40 sh -c '{both}'"
        return not any(reverted.root(n, ask, None).returncode for n in ("head", "login", "gpu01"))

    eventually("Ceph", all_answer)
    eventually("gpu01 to be in service", lambda: reverted.drain_reason("gpu01") == "none")
    return reverted


@pytest.fixture
def undeployed(tmp_path):
    yield from own_lab(tmp_path / "site", site())


def test_only_a_blank_disk_is_formatted(undeployed):
    lab = undeployed
    lab.root("gpu01", f"mke2fs -q {DISKS[0]} && echo thesis | dd of={DISKS[1]} bs=1k seek=9")
    lab.root("gpu01", "mkdir /scratch && touch /scratch/results")
    report = lab.deploy("--limit", "gpu01", status=1)
    causes = "\n".join(blocker["cause"] for blocker in report["hosts"]["gpu01"]["blockers"])
    assert "scratch1 is not blank: it holds a signature (ext2)" in causes
    assert "scratch2 is not blank: it holds data of an unknown kind" in causes
    assert "would hide '/scratch/results'" in causes
    assert report["changes"] == 0
    for disk in DISKS:
        lab.root("gpu01", f"wipefs --all {disk}; dd if=/dev/zero of={disk} bs=1M count=1")
    lab.root("gpu01", "rm /scratch/results")
    planned = summaries(lab.command("plan", "--limit", "gpu01"), "gpu01")
    assert any(line.startswith("FORMAT") for line in planned)


def test_one_deploy_sets_everything_up(lab):
    assert set(statuses(lab.deploy()).values()) == {"unchanged"}
    assert lab.command("verify")["failed"] == 0
    table = lab.root("gpu01", "cat /proc/mounts /proc/mdstat").stdout
    assert re.search(r"192.0.2.251\S+253\S*:/lab/home /home ceph .*recover_session=clean", table)
    assert re.search(r" /data fuse.ceph-fuse ", table)
    assert re.search(r"198.51.100.1:/srv/raid /raid nfs4 .*nconnect=2", table)
    assert re.search(r"/dev/md\d+ /scratch xfs", table)
    assert "active raid0" in table
    assert "192.0.2.1:/srv/raid /raid" in lab.root("login", "cat /proc/mounts").stdout
    lab.user("ada", "cat /etc/ceph/rackwright.lab.secret", status=1)


def test_a_file_written_to_cephfs_on_login_is_read_in_a_job(lab):
    write = "echo kernel >note; echo fuse >/data/faces/note; echo nfs >/raid/ada/note"
    read = lab.user("ada", f"{write}; srun cat note /data/faces/note /raid/ada/note")
    assert read.stdout.split() == ["kernel", "fuse", "nfs"]


@pytest.mark.parametrize("folder", ["/data/faces", "/home/project"])
def test_members_write_readers_read_and_others_do_neither(lab, folder):
    lab.user("ada", f"umask 077; mkdir {folder}/set && echo one >{folder}/set/a")
    lab.user("max", f"echo two >>{folder}/set/a", node="gpu01")
    assert lab.user("grace", f"cat {folder}/set/a").stdout == "one\ntwo\n"
    assert "denied" in lab.user("grace", f"echo x >>{folder}/set/a", status=1).stderr
    assert "denied" in lab.user("lin", f"cat {folder}/set/a", status=1).stderr


def test_a_quota_on_cephfs_stops_a_write(lab):
    def is_refused():
        write = "dd if=/dev/zero of=big bs=1M count=4 oflag=append conv=notrunc,fsync"
        return "quota exceeded" in lab.user("lin", write, status=None).stderr

    eventually("the quota", is_refused, 90)
    rows = {row["folder"]: row for row in json.loads(lab.user("lin", "myquota --json").stdout)}
    assert rows.keys() == {"/home/lin", "/raid/lin"}
    assert rows["/home/lin"]["limit"] == rows["/raid/lin"]["limit"] == 8 * 2**20
    assert rows["/home/lin"]["used"] >= 4 * 2**20
    lift = "import os; os.setxattr('.', 'ceph.quota.max_bytes', b'0')"
    assert "PermissionError" in lab.user("lin", f'python3 -c "{lift}"', status=1).stderr


def test_an_evicted_client_recovers_by_itself(lab):
    lab.user("ada", "echo kernel >note; sync note", "gpu01")
    sessions = json.loads(rackwright("lab", "ceph", "tell", "mds.homes:0", "session", "ls").stdout)
    (client,) = [one["id"] for one in sessions if "192.0.2.3:" in one["inst"]]
    rackwright("lab", "ceph", "tell", "mds.homes:0", "client", "evict", f"id={client}")
    assert "192.0.2.3" in rackwright("lab", "ceph", "osd", "blocklist", "ls").stdout
    eventually("the mount", lambda: lab.user("ada", "cat note", "gpu01", None).stdout == "kernel\n")
    assert lab.user("ada", "srun cat note").stdout == "kernel\n"


def test_ceph_stops_and_starts_and_nothing_is_lost(lab):
    script = "for n in $(seq 40); do echo $n >>count; sync count; sleep 1; done"
    writer = lab.start_job("ada", "", script)
    waiting = lab.submit("ada", "--hold", "echo kernel >copy")
    rackwright("lab", "ceph", "stop")
    eventually("the drain", lambda: "does not answer" in lab.drain_reason("gpu01"))
    lab.root("head", f"scontrol release {waiting}")
    # Only the head keeps folders on Ceph, so only its reading hangs.
    report = lab.deploy(status=1)
    assert statuses(report) == {"head": "blocked", "login": "unchanged", "gpu01": "unchanged"}
    causes = "\n".join(blocker["cause"] for blocker in report["hosts"]["head"]["blockers"])
    assert re.search(r"'folders in /(data|home)' cannot be read: no answer", causes)
    checks = lab.command("verify", "--limit", "login", status=1)["checks"]
    assert any("/data does not answer" in check["message"] for check in checks)
    assert lab.job_state(waiting, "head") == "PENDING"
    rackwright("lab", "ceph", "start")
    for job in (writer, waiting):
        eventually("the jobs", lambda job=job: lab.job_state(job, "head") == "COMPLETED", 600)
    assert lab.drain_reason("gpu01") == "none"
    assert lab.user("ada", "cat count copy").stdout.split() == [*map(str, range(1, 41)), "kernel"]
    assert "192.0.2.3:" not in rackwright("lab", "ceph", "osd", "blocklist", "ls").stdout
    lab.user("ada", "echo fuse >/data/faces/note", "gpu01")


def test_the_stripe_is_back_after_a_crash(lab):
    lab.root("gpu01", "echo kept >/scratch/kept; sync")
    lab.crash("gpu01")
    eventually("a job", lambda: not lab.user("ada", "srun -I5 true", status=None).returncode, 400)
    assert lab.root("gpu01", "cat /scratch/kept").stdout == "kept\n"
    assert statuses(lab.command("plan", "--limit", "gpu01")) == {"gpu01": "unchanged"}


def test_a_nas_that_squashes_root_gets_its_folders_or_says_what_it_needs(lab):
    # login plays the NAS, under an address that the inventory does not know.
    serve = "mkdir -p /srv/nas /etc/exports.d; ip address add 192.0.2.99/24 dev eth0; "
    serve += "echo '/srv/nas 192.0.2.0/24(rw,root_squash)' >/etc/exports.d/nas.exports"
    lab.root("login", f"{serve}; systemctl restart nfs-server")

    def edit(inventory):
        inventory["mounts"]["/nas"] = {"type": "nfs", "server": "192.0.2.99", "export": "/srv/nas"}
        inventory["user_folders"]["/nas"] = {}

    deploy = ("deploy", lab.variant(edit), "--yes", "--limit", "head")
    error = rackwright_json(*deploy, status=1)["hosts"]["head"]["error"]
    assert "no_root_squash" in error
    assert "uid and gid 2001 and mode 0700" in error
    lab.root("login", "chmod 1777 /srv/nas")
    rackwright_json(*deploy)
    assert lab.root("login", "stat -c '%U %a' /srv/nas/ada").stdout == "ada 700\n"
    assert statuses(rackwright_json(*deploy)) == {"head": "unchanged"}
