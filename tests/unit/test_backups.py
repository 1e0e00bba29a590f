"""Backups are made, opened and loaded on a real file system, with the real age."""

import base64
import contextlib
import gzip
import hashlib
import hmac
import io
import json
import os
import pwd
import shutil
import sqlite3
import tarfile
import tempfile
from pathlib import Path

import pyrage
import pytest

from rackwright.blueprints import blueprint
from rackwright.common.errors import RackwrightError
from rackwright.engine.vault import Vault
from rackwright.lab import offline
from rackwright.recovery import archive, transfer
from rackwright.roles.backup import REQUEST, keys, protocol
from tests.support import new_key, run, save
from tests.unit.backed_up import SLURM_USER, Head

# Written by the keep_backups.py of commit abb5f2a, under the key below.
FORMAT_ONE = Path(__file__).with_name("format-1.backup")
LEDGER = "/var/lib/rackwright-kube/ledger.sqlite"
EVERYTHING = ["accounting", "queue"]


@pytest.fixture
def shared():
    """Unlike tmp_path, Slurm's account can enter it."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.fixture
def head_with(lab_inventory, cluster_from, tmp_path, shared, monkeypatch):
    (tmp_path / "key").write_bytes(base64.urlsafe_b64encode(bytes(32)))
    monkeypatch.setenv("RACKWRIGHT_KEY_FILE", str(tmp_path / "key"))

    def make(backup=None, **places):
        """``places`` are set in the model, since `check` would refuse a temporary folder."""
        cluster = cluster_from(lab_inventory | ({"backup": backup} if backup else {}))
        cluster.inventory.slurm.__dict__["state_folder"] = str(shared / "queue")
        cluster.inventory.slurm.__dict__["uid"] = pwd.getpwnam(SLURM_USER).pw_uid
        cluster.inventory.backup.__dict__.update(places)
        Vault(cluster).generate([protocol.SLURMS_SECRET])
        return Head(tmp_path / "head", cluster)

    lab_inventory["slurm"] = {}
    lab_inventory["mounts"]["/nas"] = {"type": "nfs", "server": "nas.example.org"}
    return make


@pytest.fixture
def head(head_with, shared):
    """A head in use, whose backups go to a mount."""
    head = head_with({"to": "/nas/backups", "keep": 2}, to=str(shared / "backups"))
    head.cluster.mounts["/dev/shm"] = head.cluster.mounts["/nas"]
    (shared / "backups").mkdir(0o700)
    shutil.chown(shared / "backups", SLURM_USER)
    return in_use(head)


def in_use(head):
    head.write("/jobs", "7\n")
    head.write("/database", "lab_job_table")
    (head.queue / "hash.7/job.7").mkdir(parents=True)
    (head.queue / "job_state").write_text("job 7")
    (head.queue / "hash.7/job.7/script").write_text("echo kept")
    run("chown", "-R", SLURM_USER, head.queue)
    return head


def opened(head, file):
    return archive.unpack(Path(file), head.cluster, Path(tempfile.mkdtemp(dir=head.root.parent)))


def step(head, name, **request):
    return transfer.on_head(head, name, name, protocol.request(head.cluster) | request)


def load(head, backup, parts=EVERYTHING):
    with backup.payload.open("rb") as payload:
        head.upload(payload, "/var/lib/rackwright/incoming.payload")
    return Path(step(head, "load", parts=parts))


def members(file):
    with tarfile.open(file) as outer:
        return {member.name: outer.extractfile(member).read() for member in outer}


def rewritten(file, changes):
    content = members(file) | changes
    with tarfile.open(file, "w") as outer:
        for name, data in content.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            outer.addfile(entry, io.BytesIO(data))
    return file


def about(file, **changes):
    return {"about.json": json.dumps(json.loads(members(file)["about.json"]) | changes).encode()}


@pytest.mark.parametrize("out", [None, "by-hand.backup"])
def test_a_new_head_gets_everything_back(head, tmp_path, out):
    plain = [
        "/var/lib/rackwright/maintenance.json",
        "/var/lib/rackwright/quotas.json",
        "/usr/local/share/cluster-guide/changes.txt",
        "/usr/local/share/cluster-guide/.recorded",
        "/var/lib/prometheus/alertmanager/silences",
        "/etc/rackwright/monitoring/site-cooling.yml",
    ]
    for path in (*plain, "/var/lib/rackwright/welcomed", "/etc/ssh/ssh_host_ed25519_key"):
        head.write(path, f"was {path}\n").chmod(0o640)
    with contextlib.closing(sqlite3.connect(head.write(LEDGER, ""), isolation_level=None)) as live:
        # The row is only in the write-ahead log, which a copy of the file would miss.
        live.executescript("PRAGMA journal_mode=WAL; CREATE TABLE runs AS SELECT 'pod' AS name")
        backup = opened(head, transfer.make(head, out and tmp_path / out))
    assert (backup.format, backup.slurm) == (2, archive.Scheduler("24.11", ["7"]))
    assert {*plain, LEDGER} < set(backup.files)

    head.install()
    head.write(LEDGER, "")
    head.write(f"{LEDGER}-wal", "the new ledger's")
    assert json.loads(step(head, "missing")) == EVERYTHING
    aside = load(head, backup)
    assert json.loads(step(head, "missing")) == []
    assert head.path("/database").read_text() == "lab_job_table"
    assert (head.queue / "hash.7/job.7/script").read_text() == "echo kept"
    assert (head.queue / "job_state").owner() == SLURM_USER
    for path in (*plain, "/var/lib/rackwright/welcomed"):
        assert head.path(path).read_text() == f"was {path}\n"
    assert head.path(plain[0]).stat().st_mode & 0o777 == 0o640
    assert not head.path(f"{LEDGER}-wal").exists()
    with contextlib.closing(sqlite3.connect(head.path(LEDGER))) as ledger:
        assert ledger.execute("SELECT name FROM runs").fetchall() == [("pod",)]
    assert "stop rackwright-kube-ledger" in head.path("/systemctl").read_text()
    assert (aside / "ssh-host-keys/ssh_host_ed25519_key").exists()
    assert not head.path("/etc/ssh").exists()


def test_a_site_roles_folder_comes_back_with_its_owners(head_with, lab_inventory, tmp_path):
    role = "from rackwright.api import *\ndef contribute(_): yield BackupPath('/srv/wiki', 'wiki')"
    save(tmp_path / "wiki", role, "__init__.py")
    lab_inventory["site_roles"] = ["wiki"]
    head = in_use(head_with())
    head.write("/srv/wiki/pages/start.md", "Hello").parent.chmod(0o750)
    head.path("/srv/wiki/empty").mkdir()
    head.write("/srv/wiki/cache.db", "not SQLite's")
    index = head.path("/srv/wiki/index")
    with contextlib.closing(sqlite3.connect(index, isolation_level=None)) as live:
        live.executescript("PRAGMA journal_mode=WAL; CREATE TABLE pages AS SELECT 'start' AS name")
        run("chown", "-R", SLURM_USER, head.path("/srv/wiki"))
        backup = opened(head, transfer.make(head, tmp_path / "out.backup"))
    assert backup.files == ["/srv/wiki/cache.db", "/srv/wiki/index", "/srv/wiki/pages/start.md"]

    head.install()
    load(head, backup)
    assert head.path("/srv/wiki/pages/start.md").read_text() == "Hello"
    assert head.path("/srv/wiki/pages").stat().st_mode & 0o777 == 0o750
    assert head.path("/srv").stat().st_mode & 0o777 == 0o755
    for path in ("", "/empty", "/pages", "/pages/start.md"):
        assert head.path(f"/srv/wiki{path}").owner() == SLURM_USER
    with contextlib.closing(sqlite3.connect(index)) as restored:
        assert restored.execute("SELECT name FROM pages").fetchall() == [("start",)]
    assert "stop wiki" in head.path("/systemctl").read_text()


def test_age_opens_what_was_encrypted_on_the_admins_machine(head, tmp_path):
    file = Path(transfer.make(head, tmp_path / "out.backup"))
    (tmp_path / "payload.age").write_bytes(members(file)["payload.age"])
    (tmp_path / "identity").write_bytes(
        keys.identity(Vault(head.cluster).get(protocol.SLURMS_SECRET))
    )
    run("age", "-d", "-i", "identity", "-o", "plain", "payload.age", cwd=tmp_path)
    assert b"lab_job_table" in gzip.decompress((tmp_path / "plain").read_bytes())
    assert file.stat().st_mode & 0o777 == 0o600


def test_out_works_straight_after_a_first_deploy_with_no_section(head_with, tmp_path):
    head = head_with()
    head.path("/bin/age").unlink()
    backup = opened(head, transfer.make(head, tmp_path / "first.backup"))
    assert backup.slurm.running == []
    assert [path.name for path in head.path("/var/lib/rackwright").iterdir()] == ["backup.lock"]
    # Its empty queue replaces a later one, which is kept aside.
    aside = load(in_use(head), backup)
    assert not (head.queue / "job_state").exists()
    assert "./job_state" in run("tar", "-tf", aside / "queue.tar").stdout
    assert (aside / "accounting.sql").read_text() == "lab_job_table"


def test_a_format_1_backup_still_restores(head_with):
    head = head_with()
    backup = opened(head, FORMAT_ONE)
    assert (backup.format, backup.slurm) == (1, archive.Scheduler("24.11", ["7"]))
    load(head, backup)
    assert (head.queue / "job_state").read_text() == "queue of format 1"
    assert (head.queue / "hash.7/job.7/script").read_text() == "echo old\n"
    assert head.path("/database").read_text() == "history of format 1\n"
    assert head.path("/var/lib/rackwright/welcomed").read_text() == "ada\n"


def test_a_damaged_format_1_backup_is_refused(head, tmp_path):
    file = shutil.copy(FORMAT_ONE, tmp_path)
    with pytest.raises(RackwrightError, match="not a whole backup"):
        opened(head, rewritten(file, {"payload": members(file)["payload"][:-1]}))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"running_jobs": ["7", "8"]}, "not a whole backup"),
        ({"slurm": "23.02"}, "not a whole backup"),
        ({"kubernetes": "1.34", "running_pods": []}, "not a whole backup"),
        ({"made": "2030-01-01T000000Z"}, "not a whole backup"),
        ({"format": 1}, "not a whole backup"),
        ({"format": "2"}, "not a whole backup"),
        ({"format": 3}, "newer format"),
        ({"cluster": "other"}, "of the cluster 'other'"),
    ],
)
def test_nothing_that_steers_a_restore_can_be_edited(head, changes, cause):
    file = transfer.make(head, None)
    opened(head, rewritten(file, about(file)))
    with pytest.raises(RackwrightError, match=cause):
        opened(head, rewritten(file, about(file, **changes)))


@pytest.mark.parametrize("member", ["about.json", "about.hmac", "secrets.json", "payload.age"])
def test_a_backup_that_was_cut_off_is_refused(head, member):
    file = transfer.make(head, None)
    with tarfile.open(file) as outer:
        cut = outer.getmember(member)
    os.truncate(file, cut.offset_data + cut.size - 1)
    with pytest.raises(RackwrightError, match="not a whole backup"):
        opened(head, file)


def test_knowing_the_recipient_is_not_enough_to_make_a_backup(head):
    file, secret = transfer.make(head, None), Vault(head.cluster).get(protocol.SLURMS_SECRET)
    forged = pyrage.encrypt(b"other", [pyrage.ssh.Recipient.from_str(keys.recipient(secret))])
    digests = json.loads(members(file)["about.json"])["sha256"]
    with pytest.raises(RackwrightError, match="not a whole backup"):
        opened(head, rewritten(file, {"payload.age": forged}))
    digests["payload.age"] = hashlib.sha256(forged).hexdigest()
    with pytest.raises(RackwrightError, match="not a whole backup"):
        opened(head, rewritten(file, about(file, sha256=digests)))


def test_a_store_without_the_secret_signs_nothing(head):
    file = transfer.make(head, None)
    store = json.dumps(json.loads(members(file)["secrets.json"]) | {"secrets": {}}).encode()
    forged = pyrage.encrypt(b"other", [pyrage.ssh.Recipient.from_str(keys.recipient(b""))])
    content = {"secrets.json": store, "payload.age": forged}
    content |= about(file, sha256={k: hashlib.sha256(v).hexdigest() for k, v in content.items()})
    signature = hmac.new(keys.hmac_key(b"").encode(), content["about.json"], "sha256")
    with pytest.raises(RackwrightError, match="not a whole backup"):
        opened(head, rewritten(file, content | {"about.hmac": signature.hexdigest().encode()}))


def test_the_munge_key_which_every_node_has_signs_nothing(head):
    Vault(head.cluster).generate(["munge_key"])
    file, key = transfer.make(head, None), Vault(head.cluster).get("munge_key")
    forged = pyrage.encrypt(b"other", [pyrage.ssh.Recipient.from_str(keys.recipient(key))])
    digests = json.loads(members(file)["about.json"])["sha256"]
    digests["payload.age"] = hashlib.sha256(forged).hexdigest()
    content = about(file, secret="munge_key", sha256=digests) | {"payload.age": forged}
    signature = hmac.new(keys.hmac_key(key).encode(), content["about.json"], "sha256")
    with pytest.raises(RackwrightError, match="not a whole backup"):
        opened(head, rewritten(file, content | {"about.hmac": signature.hexdigest().encode()}))


def test_only_this_clusters_oldest_backups_go(head, shared, tmp_path):
    others = {"lab-2-2020-01-01T000000Z.backup", "lab-notes.backup"}
    for name in (*others, "lab-2020-01-01T000000Z.backup", "lab-2020-01-02T000000Z.backup"):
        (shared / "backups" / name).touch()
    new = Path(transfer.make(head, None))
    left = {path.name for path in new.parent.iterdir()}
    assert left == {*others, "lab-2020-01-02T000000Z.backup", new.name}
    assert transfer.fetch_newest(head, tmp_path).read_bytes() == new.read_bytes()


def test_a_silent_controller_is_not_taken_for_an_idle_one(head):
    head.path("/jobs").unlink()
    assert opened(head, transfer.make(head, None)).slurm.running is None
    (head.queue / "job_state").unlink()
    with pytest.raises(RackwrightError, match="has no job_state"):
        transfer.make(head, None)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda head: (head.queue / "hash.7/job.7/script").chmod(0), "Permission denied"),
        (lambda head: (head.queue / "job_state").unlink(), "has no job_state"),
        (lambda head: head.path("/database").unlink(), "mariadb-dump failed"),
        (lambda head: head.path("/bin/age").unlink(), "age is not installed"),
        (lambda head: head.write(LEDGER, "not a database" * 99), "not a database"),
    ],
)
def test_a_part_that_cannot_be_read_fails_the_backup(head, shared, spoil, cause):
    spoil(head)
    with pytest.raises(RackwrightError, match=cause):
        transfer.make(head, None)
    assert not list((shared / "backups").iterdir())


def test_a_restore_that_was_cut_short_is_done_again(head):
    backup = opened(head, transfer.make(head, None))
    obstacle = head.write("/database is full", "")
    with pytest.raises(RackwrightError, match="mariadb failed"):
        load(head, backup)
    assert json.loads(step(head, "missing")) == EVERYTHING
    # Or half a head would become the newest backup.
    with pytest.raises(RackwrightError, match="cut short"):
        transfer.make(head, None)
    obstacle.unlink()
    load(head, backup)
    assert (step(head, "missing"), head.path("/database").read_text()) == ("[]", "lab_job_table")


def test_a_lost_queue_leaves_the_newer_records_alone(head):
    head.write("/var/lib/rackwright/quotas.json", "old")
    backup = opened(head, transfer.make(head, None))
    quotas, database = (
        head.write(p, "new") for p in ("/var/lib/rackwright/quotas.json", "/database")
    )
    load(head, backup, ["queue"])
    assert (quotas.read_text(), database.read_text()) == ("new", "new")


def test_the_timers_request_is_the_same_at_each_deploy(head):
    declared = blueprint.build(head.cluster, head.cluster.head)
    (secret,) = declared.entries[f"path:{REQUEST}"][1].content
    request = secret.derive(Vault(head.cluster).get(protocol.SLURMS_SECRET))
    assert request == secret.derive(Vault(head.cluster).get(protocol.SLURMS_SECRET))
    assert opened(head, transfer.on_head(head, "", "make", json.loads(request))).format == 2


def on_a_disk(head_with, disk):
    section = {"to": "/mnt/usb/backups", "disk": "/mnt/usb", "keep": 1}
    return in_use(head_with(section, to=f"{disk}/backups", disk=str(disk)))


def test_a_disk_of_the_heads_takes_backups_and_gives_them_to_a_new_head(
    head_with, shared, tmp_path
):
    head = on_a_disk(head_with, shared)
    with pytest.raises(RackwrightError, match=f"nothing is mounted at {shared}"):
        transfer.make(head, None)
    assert not (shared / "backups").exists()

    head.cluster.inventory.backup.__dict__["disk"] = "/dev/shm"
    assert step(head, "listing") == ""
    made = Path(transfer.make(head, None))
    assert made.parent.stat().st_mode & 0o777 == 0o700
    head.install()
    load(head, opened(head, transfer.fetch_newest(head, tmp_path)))
    assert (head.queue / "job_state").read_text() == "job 7"


def test_the_heads_own_file_system_is_no_disk(head_with, tmp_path):
    head = on_a_disk(head_with, tmp_path)
    point = next(folder for folder in tmp_path.parents if folder.is_mount())
    head.cluster.inventory.backup.__dict__["disk"] = str(point)
    with pytest.raises(RackwrightError, match="is on the head's own file system"):
        transfer.make(head, None)


def test_openssh_reads_the_heads_key(tmp_path):
    login = keys.for_ssh(b"secret")
    (tmp_path / "identity").touch(0o600)
    (tmp_path / "identity").write_text(login["ssh_identity"])
    assert run("ssh-keygen", "-yf", tmp_path / "identity").stdout.strip() in login["ssh_login"]
    assert login != keys.for_ssh(b"another")


@pytest.mark.parametrize(
    "section",
    [
        {"to": "/mnt/usb/backups", "disk": "/mnt/usb"},
        {"to": "backup@vault.example.org:backups", "host_key": new_key()},
    ],
)
def test_a_rehearsal_leaves_the_sites_backups_alone(lab_inventory, cluster_from, section):
    lab_inventory["backup"] = section
    lines = list(offline.keep_to_itself(cluster_from(lab_inventory), lab_inventory))
    assert "backup" not in lab_inventory
    assert f"backups to {section['to']} are left out" in lines
