"""What the repair asks of Kubernetes, against a real control plane beside a real Slurm."""

import json
import math
import platform
import shlex

import pytest

from rackwright.model.kubernetes import TOOL
from rackwright.rolekit.templates import LIBRARY, shipped
from rackwright.roles.repair.node.repair import head, kubernetes, slurm, trial
from rackwright.roles.repair.node.repair.facts import Drain
from tests.lab.control_plane import ControlPlane
from tests.lab.scheduler import scheduler
from tests.lab.test_0_portal_kubernetes import SITE, submit
from tests.support import eventually, save
from tests.unit.test_repair_parts import files_of

pytestmark = pytest.mark.lab


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with scheduler(tmp_path_factory.mktemp("repair"), "24.11") as made:
        made.start(SITE | {"health": {"repair": "reboot"}})
        plane = ControlPlane(made)
        plane.report_ready(*made.cluster.pod_nodes)
        yield plane


@pytest.fixture
def hands(plane, monkeypatch):
    for module in (slurm, kubernetes):
        monkeypatch.setattr(module, "run", lambda *argv: plane.slurm.run(shlex.join(argv)).stdout)
    settings = files_of(plane.slurm.cluster, "head")["/etc/rackwright/repair.json"]
    return head.Head(json.loads(settings))


def test_each_node_is_drained_in_its_own_scheduler(hands):
    for node in ("gpu01", "pod01"):
        assert hands.glance()[node].drain is Drain.NOBODY
        hands.drain(node, Drain.REPAIR, "Xid")
    assert {name: (one.drain, one.daemon) for name, one in hands.glance().items()} == {
        "gpu01": (Drain.REPAIR, "slurmd"),
        "pod01": (Drain.REPAIR, "kubelet"),
    }


def test_a_cordon_by_kubectl_is_an_admins_although_our_last_reason_is_still_there(plane, hands):
    hands.drain("pod01", Drain.HEALTH_CHECK, "Xid")
    # The API server's times are whole seconds.
    plane.kubectl("uncordon pod01 && sleep 1")
    plane.kubectl("cordon pod01 && sleep 1")
    assert "rackwright health:" in plane.kubectl("get node pod01 -o json").stdout
    hands.drain("pod01", Drain.REPAIR, "Xid")
    assert plane.slurm.run(f"{TOOL} drains pod01").stdout == "pod01|drained|kubectl cordon\n"

    plane.slurm.run(f"{TOOL} drain 'rackwright health:Xid' pod01")
    assert hands.glance()["pod01"].drain is Drain.HEALTH_CHECK


def test_a_pod_may_run_on_until_its_limit_although_it_is_deleted(plane, hands):
    plane.kubectl("uncordon pod01")
    assert not hands.glance()["pod01"].has_jobs
    for keys in ({"time": "1h"}, {}):
        plane.report_running("ada", submit(plane.slurm, "ada", **keys))
    assert hands.glance()["pod01"].has_jobs

    plane.kubectl("delete jobs -n user-ada --all --cascade=foreground --wait=false")
    plane.kubectl("delete pods -n user-ada --all --wait=false")
    assert hands.glance()["pod01"].has_jobs and hands.glance()["pod01"].is_only_completing
    jobs = kubernetes.jobs_on("pod01", 0)
    assert sorted(job.may_run_until - job.start for job in jobs) == [3900, math.inf]
    assert {job.user for job in jobs} == {"ada"}


def test_renewing_the_device_plugin_lasts_until_the_old_one_has_gone(plane):
    script = (
        f"import sys, time; sys.path.append('{LIBRARY}'); from kube import trial_pod; "
        "trial_pod.renew_plugin('pod01', time.monotonic() + 5)"
    )
    plugin = "pods -n kube-system -l app=nvidia-device-plugin"
    node_of = f"get {plugin} -o jsonpath={{..nodeName}}"
    eventually("the plugin", lambda: plane.kubectl(node_of).stdout == "pod01")
    # No kubelet is here to end it.
    assert "does not end" in plane.slurm.run(shlex.join(["python3", "-c", script]), status=1).stderr
    assert "Terminating" in plane.kubectl(f"get {plugin}").stdout


def test_the_taint_for_a_dead_node_ends_its_pods(plane):
    plane.kubectl("uncordon pod01")
    plane.kubectl("delete pods -n user-ada --all --force")
    plane.report_running("grace", submit(plane.slurm, "grace"))
    plane.post_status("node pod01", {"conditions": [{"type": "Ready", "status": "Unknown"}]})
    plane.kubectl("taint node pod01 node.kubernetes.io/out-of-service=:NoExecute")
    eventually("their end", lambda: not plane.slurm.run(f"{TOOL} jobs").stdout, pause=3)


def test_the_test_pod_is_valid_and_needs_nothing_in_its_image(plane, hands, tmp_path, monkeypatch):
    monkeypatch.setattr(trial, "PROGRAM", save(tmp_path, shipped("gpu_job.py"), "gpu_job.py"))
    architecture = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
    pod = kubernetes.trial_pod("pod01", hands.settings["nodes"]["pod01"], architecture)
    save(plane.slurm.work / "mnt", json.dumps(pod), "pod.json")
    plane.kubectl("create -n kube-system --dry-run=server -f /mnt/pod.json")

    first, _second = pod["spec"]["containers"]
    empty = "mkdir -p /mnt/empty/host/usr && mount --bind -o ro /usr /mnt/empty/host/usr"
    script = f"{empty} && env -i $(which chroot) /mnt/empty {shlex.join(first['command'])}"
    printed = plane.slurm.run(shlex.join(["unshare", "--mount", "sh", "-c", script])).stdout
    assert trial.judge(printed, gpus=0, open_at_once=0) == ""
