"""Backups of etcd, on a real file system. A process that writes without a pause stands for it."""

import json
import shutil
import subprocess
import sys
import threading
import time

import pytest

from rackwright.blueprints import blueprint
from rackwright.common.errors import RackwrightError
from rackwright.engine.vault import Vault
from rackwright.recovery import archive, restore, transfer
from rackwright.roles.backup import REQUEST, protocol
from tests.support import eventually
from tests.unit.backed_up import Head
from tests.unit.test_backups import load, opened, step

MEMBER = "/var/lib/etcd/member"
MANIFEST = "/etc/kubernetes/manifests/kube-apiserver.yaml"
# The log is never behind the database, nor more than one entry ahead of it.
WRITER = """
import itertools, os, sys
open("/proc/self/comm", "w").write("etcd")
log, database = (os.open(f"{sys.argv[1]}/{name}", os.O_WRONLY) for name in ("wal/log", "snap/db"))
for entry in itertools.count():
    for file in (log, database):
        os.pwrite(file, b"%12d" % entry, 0)
"""


@pytest.fixture
def head(lab_inventory, cluster_from, tmp_path):
    """Of a cluster that has no Slurm."""
    lab_inventory.pop("slurm", None)
    lab_inventory.pop("partitions", None)
    for number, group in enumerate(lab_inventory["nodes"], 1):
        group["address"] = f"10.0.0.{number}0"
        if "gpus" in group:
            group |= {"scheduler": "kubernetes", "address": "10.0.0.[31-32]"}
    lab_inventory["backup"] = {"to": "/mnt/usb/backups", "disk": "/mnt/usb"}
    cluster = cluster_from(lab_inventory)
    cluster.inventory.slurm.__dict__["state_folder"] = str(tmp_path / "queue")
    Vault(cluster).generate([protocol.KUBERNETES_SECRET])
    head = Head(tmp_path / "head", cluster)
    for program in ("squeue", "sinfo", "mariadb", "mariadb-dump"):
        head.path(f"/bin/{program}").unlink()
    head.write("/pods", "user-ada/job-1-x gpu01\n")
    head.write(MANIFEST, "    image: registry.k8s.io/kube-apiserver:v1.34.3\n")
    for name in ("wal/log", "snap/db"):
        head.write(f"{MEMBER}/{name}", "0")
    return head


@pytest.fixture
def etcd(head):
    with subprocess.Popen([sys.executable, "-c", WRITER, head.path(MEMBER)]) as process:
        try:
            head.path("/proc").mkdir()
            head.path(f"/proc/{process.pid}").symlink_to(f"/proc/{process.pid}")
            eventually("the first entry", lambda: entries(head.path(MEMBER))[1])
            yield process
        finally:
            process.kill()


def entries(member):
    return [int((member / name).read_text()) for name in ("wal/log", "snap/db")]


def back_up(head):
    return opened(head, transfer.make(head, head.root.parent / "out.backup"))


def test_a_busy_etcd_is_saved_as_of_one_moment_and_goes_on(head, etcd):
    head.write("/var/lib/rackwright/quotas.json", "kept")
    backup = back_up(head)
    assert (backup.slurm, backup.kubernetes) == (
        None,
        archive.Scheduler("1.34", ["user-ada/job-1-x"]),
    )
    now = entries(head.path(MEMBER))
    eventually("a later entry", lambda: entries(head.path(MEMBER)) > now)

    head.install()
    assert json.loads(step(head, "missing")) == ["kubernetes"]
    load(head, backup, ["kubernetes"])
    log, database = entries(head.path(MEMBER))
    assert database > 0 and log - database in (0, 1)
    assert step(head, "missing") == "[]"
    assert head.path("/var/lib/rackwright/quotas.json").read_text() == "kept"
    assert not head.path("/systemctl").exists()


def test_a_running_control_plane_is_stopped_first_and_its_data_is_kept(head, etcd):
    def kubelet():
        while head.path(MANIFEST).exists():
            time.sleep(0.05)
        time.sleep(0.5)
        etcd.kill()
        last.extend(etcd.wait() and entries(head.path(MEMBER)))

    backup, last = back_up(head), []
    done = head.write("/var/lib/rackwright/kubeadm", "{}")
    threading.Thread(target=kubelet, daemon=True).start()
    aside = load(head, backup, ["kubernetes"])
    assert entries(head.path(MEMBER)) < entries(aside / "etcd") == last
    assert not done.exists()
    assert [path.name for path in head.path(MEMBER).parent.iterdir()] == ["member"]


def test_a_silent_api_server_is_not_taken_for_an_idle_one(head):
    head.path("/pods").unlink()
    assert back_up(head).kubernetes.running is None


def test_lost_data_fails_the_backup(head):
    shutil.rmtree(head.path(MEMBER))
    with pytest.raises(RackwrightError, match=f"No such file or directory: .*{MEMBER}"):
        back_up(head)


def test_a_cluster_without_slurm_gets_the_timer(head):
    declared = blueprint.build(head.cluster, head.cluster.head)
    (secret,) = declared.entries[f"path:{REQUEST}"][1].content
    assert secret.name == protocol.KUBERNETES_SECRET


def test_another_release_is_refused_before_anything_is_touched(head):
    head.write(MANIFEST, "    image: registry.k8s.io/kube-apiserver:v1.20.1\n")
    with pytest.raises(RackwrightError, match=r"the backup is from Kubernetes 1\.20"):
        restore.restore(head, back_up(head), restore.Consent(False, False, pytest.fail))
