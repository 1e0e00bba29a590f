"""Losing the head of a site that has only Kubernetes, and keeps its files on another node."""

import pytest

from tests.lab.driver import deployed_lab
from tests.lab.pods import as_user, group, once, start, submit
from tests.support import eventually, rackwright

pytestmark = [pytest.mark.lab, pytest.mark.slow]
SLEEPERS = "pgrep -xf 'sleep 9000'"


@pytest.fixture
def lab(tmp_path):
    site = {
        "name": "prism",
        "nodes": [
            {"names": "head", "roles": ["head", "login"], "address": "10.40.0.1"},
            group("render", 11, "rtx-3090", scheduler="kubernetes"),
            group("train", 21, "rtx-a6000", scheduler="kubernetes"),
        ],
        "mounts": {path: {"type": "nfs", "server": "render"} for path in ("/home", "/vault")},
        "users": {"ada": {"uid": 2001}, "grace": {"uid": 2002}},
        "policy": {"guaranteed_gpus": 1, "grace": "10s"},
        "backup": {"to": "/vault/backups"},
    }
    yield from deployed_lab(tmp_path / "site", site)


def test_a_lost_head_is_restored_and_its_pods_live(lab):
    # Or a later backup could become the newest.
    lab.root("head", "systemctl stop rackwright-backup.timer")
    job = start(lab, "ada", gpu_type="a6000")
    pod = once(lab, "ada", job, "running")["pod"]
    waiting = start(lab, "ada", gpu_type="a6000", borrow=False)
    as_user(lab, "ada", "kubectl create secret generic token --from-literal=key=kept")
    before = lab.root("train", SLEEPERS).stdout
    lab.root("head", "systemctl start rackwright-backup")
    later = once(lab, "grace", start(lab, "grace", gpu_type="rtx3090"), "running")["pod"]

    lab.hang_up("head")
    rackwright("lab", "reinstall", "head")
    assert "would end the running pods" in str(lab.deploy(status=1)["hosts"]["head"]["blockers"])
    restore = ("restore", "--yes")
    refusal = lab.command(*restore, status=1)["error"]["cause"]
    assert refusal.endswith(f"newer than the backup: user-grace/{later}")
    assert "kubernetes" in lab.command(*restore, "--end-jobs")["restored"]
    lab.root("head", "systemctl stop rackwright-backup.timer")

    assert once(lab, "ada", job, "running")["pod"] == pod
    once(lab, "ada", waiting, "waiting")
    assert "a2VwdA==" in as_user(lab, "ada", "kubectl get secret token -o yaml").stdout
    eventually("the later pod's end", lambda: lab.root("render", SLEEPERS, None).returncode == 1)
    assert lab.root("train", SLEEPERS).stdout == before

    # Now over a control plane that is in use, whose nodes have seen later changes.
    as_user(lab, "ada", "kubectl delete secret token")
    assert "--replace" in lab.command(*restore, status=1)["error"]["fix"]
    lab.command(*restore, "--replace")
    as_user(lab, "ada", "kubectl get secret token")
    assert lab.root("train", SLEEPERS).stdout == before
    as_user(lab, "ada", f"kjob cancel {job}")
    once(lab, "ada", waiting, "running")
    assert "RTX 3090" in submit(lab, "grace", gpu_type="rtx3090", command="nvidia-smi").stdout
    assert lab.command("verify")["failed"] == 0
