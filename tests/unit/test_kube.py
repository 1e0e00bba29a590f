"""The programs on Kubernetes's head and nodes, against made-up objects."""

import json
import math
import os

import pytest

from rackwright.roles.containerd.node import set_groups
from rackwright.roles.kubernetes.node.kube import (
    api,
    census,
    containers,
    ledger,
    objects,
    pods,
    state,
    trial_pod,
)
from tests.support import save

SITE = {"users": {"user-ada": ["ada", "vision"]}, "nodes": {"gpu1": ["a30", 2]}}
NOON = 1_798_200_000  # 2026-12-25T12:00:00Z


def pod(uid="a", gpus=2, namespace="user-ada", **status):
    container = {"resources": {"limits": {"nvidia.com/gpu": str(gpus)}}}
    return {
        "metadata": {
            "uid": uid,
            "name": uid,
            "managedFields": [{"time": "2026-12-25T12:00:20Z"}, {"time": "2026-12-25T11:59:00Z"}],
            "namespace": namespace,
            "creationTimestamp": "2026-12-25T11:59:00Z",
        },
        "spec": {"nodeName": "gpu1", "containers": [container]},
        "status": {"phase": "Running", "startTime": "2026-12-25T12:00:00Z"} | status,
    }


def test_the_ledger_ends_each_run_once_and_at_its_time(tmp_path):
    database = ledger.opened(tmp_path / "ledger")
    uncounted = [pod("cpu", 0), pod("system", namespace="kube-system")]
    ledger.catch_up(database, SITE, [*map(pod, "abcd"), *uncounted], NOON + 10)
    ended = {"state": {"terminated": {"finishedAt": "2026-12-25T12:00:20Z"}}}
    ledger.note(
        database, SITE, pod("a", phase="Failed", containerStatuses=[ended]), False, NOON + 25
    )
    ledger.note(database, SITE, pod("b"), True, NOON + 30)
    ledger.note(database, SITE, pod("a"), True, NOON + 900)
    ledger.catch_up(database, SITE, [pod("d")], NOON + 1000)  # c went while nobody watched

    runs = ledger.runs(NOON, NOON + 2000, tmp_path / "ledger")
    assert {run[:6] for run in runs} == {("ada", "vision", "a30", 2, NOON - 60, NOON)}
    assert [run[6] for run in runs] == [NOON + 20, NOON + 30, NOON + 10, 0]
    assert len(ledger.runs(NOON + 25, NOON + 2000, tmp_path / "ledger")) == 2


def test_gpus_are_counted_as_the_scheduler_counts_them():
    one, three = (pod(gpus=count)["spec"]["containers"][0] for count in (1, 3))
    assert pods.gpus_of({"containers": [one, one, {}], "initContainers": [three]}) == 3
    sidecar = three | {"restartPolicy": "Always"}
    assert pods.gpus_of({"containers": [one], "initContainers": [sidecar]}) == 4


def node(ready="True", gpus=2, pressure="False", **spec):
    conditions = [
        {"type": "Ready", "status": ready, "message": "the kubelet is silent"},
        {"type": "DiskPressure", "status": pressure, "message": "the disk is full"},
    ]
    status = {"conditions": conditions, "allocatable": {"nvidia.com/gpu": str(gpus)}}
    return {"metadata": {"name": "gpu1"}, "spec": spec, "status": status}


@pytest.mark.parametrize(
    ("nodes", "wanted"),
    [
        ([node()], ("ready", True, True, "")),
        ([], ("unknown", False, False, "it has not joined")),
        ([node("Unknown")], ("unknown", False, False, "the kubelet is silent")),
        ([node(unschedulable=True)], ("cordoned", True, False, "kubectl cordon")),
        ([node(pressure="True")], ("down", True, False, "the disk is full")),
        ([node(gpus=1)], ("down", True, False, "the device plugin offers 1 of 2 GPUs")),
    ],
)
def test_a_nodes_state(nodes, wanted):
    (found,) = state.summary(SITE, nodes, [pod()], [])["nodes"]
    assert tuple(found[key] for key in ("state", "responds", "in_service", "reason")) == wanted
    assert found["gpus_used"] == {"a30": 2}


EVICTED = {"type": "DisruptionTarget", "reason": "DeletionByTaintManager"}


def test_a_repair_waits_for_users_pods_and_for_any_that_holds_a_gpu():
    ending = pod(conditions=[EVICTED])
    ending["metadata"]["deletionTimestamp"] = "2026-12-25T12:10:00Z"
    jobs = [pod(gpus=0), pod(namespace="default"), ending]
    services = [pod(gpus=0, namespace="default"), pod(namespace="kube-system")]
    assert census.summary(SITE, [node("False")], jobs + services) == {
        "gpu1": {"reason": None, "is_ready": False, "running": 2, "ending": 1, "evicted": 1}
    }


def exited(reason):
    return {"phase": "Failed", "containerStatuses": [{"state": {"terminated": {"reason": reason}}}]}


@pytest.mark.parametrize(
    ("status", "wanted"),
    [
        ({}, ("RUNNING", math.inf, False)),
        ({"phase": "Succeeded"}, ("COMPLETED", NOON + 20, True)),
        (exited("Error"), ("FAILED", NOON + 20, True)),
        (exited("Unknown"), ("NODE_FAIL", NOON + 20, True)),
        (exited("Error") | {"reason": "DeadlineExceeded"}, ("CANCELLED", NOON + 20, True)),
        ({"phase": "Failed", "reason": "UnexpectedAdmissionError"}, ("NODE_FAIL", NOON + 20, True)),
        ({"conditions": [EVICTED]}, ("NODE_FAIL", NOON + 20, False)),
    ],
)
def test_a_pod_as_a_job(status, wanted):
    job = census.as_job(SITE, pod(**status))
    assert (job["state"], job["end"], job["is_over"]) == wanted
    assert (job["id"], job["user"], job["start"]) == ("user-ada/a", "ada", NOON)


def test_our_pod_is_made_again_until_the_kubelet_takes_it(monkeypatch):
    def ended(code):
        container = {"name": "c", "state": {"terminated": {"exitCode": code, "message": "no GPU"}}}
        return {"phase": "Failed" if code else "Succeeded", "containerStatuses": [container]}

    def ask(method, path, body=None):
        asked.append("renew" if "device-plugin" in path else method)
        return {"status": next(statuses)} if method == "GET" else {"metadata": {"name": "p"}}

    ours = {"metadata": {"labels": {"app": "test"}}, "spec": {"nodeName": "gpu1"}}
    refused = {"phase": "Failed", "reason": "OutOfnvidia.com/gpu", "message": "none is on offer"}
    asked, statuses = [], iter([refused, {"phase": "Pending"}, ended(0), ended(1), refused])
    monkeypatch.setattr(api, "ask", ask)
    ending = [{"metadata": {"deletionTimestamp": "now"}}]
    plugins = iter([ending, ending, [{"metadata": {}}]])
    monkeypatch.setattr(api, "items", lambda path: asked.append("look") or next(plugins))
    monkeypatch.setattr(api, "text", lambda path: "report")
    monkeypatch.setattr(trial_pod.time, "sleep", lambda _: None)
    assert trial_pod.run(ours) == "report"
    assert asked[:8] == ["POST", "GET", "DELETE", "renew", "look", "look", "look", "POST"]
    with pytest.raises(api.ApiError, match="no GPU"):
        trial_pod.run(ours)
    monkeypatch.setattr(trial_pod, "_SECONDS", -1)
    with pytest.raises(api.ApiError, match="none is on offer"):
        trial_pod.run(ours)
    assert asked.count("POST") == asked.count("DELETE") == 4 and asked.count("renew") == 1


def test_what_containerd_has_started(tmp_path, monkeypatch):
    monkeypatch.setattr(containers, "BUNDLES", tmp_path)
    monkeypatch.setattr(containers, "HOLDERS", tmp_path / "holders")
    monkeypatch.setattr(containers, "CHECKPOINT", tmp_path / "checkpoint")
    for name, namespace, its_pod, kind in (
        ("a", "user-ada", "train", "container"),
        ("e", "user-ada", "starting", "sandbox"),
        ("d", "default", "an-admins", "container"),
        ("f", "default", "privileged-service", "container"),
        ("g", "default", "privileged-job", "container"),
        ("b", "kube-system", "nvidia-device-plugin-x", "container"),
        ("c", "kube-system", "nvidia-device-plugin-x", "sandbox"),
    ):
        notes = {"sandbox-namespace": namespace, "sandbox-name": its_pod, "container-type": kind}
        notes["sandbox-uid"] = name
        devices = ["/dev/nvidia1", "/dev/kmsg" if "privileged" in its_pod else "/dev/nvidiactl"]
        config = {
            "annotations": {f"io.kubernetes.cri.{key}": text for key, text in notes.items()},
            "linux": {"devices": [{"path": path} for path in devices]},
            "process": {"user": {"uid": 0}},
        }
        save(tmp_path / name, json.dumps(config), "config.json")
        if kind == "container":
            monkeypatch.setattr("sys.argv", ["pod-prolog", name])
            containers.prolog()
    (tmp_path / "starting").mkdir()
    assert containers.HOLDERS.read_text() == "user-ada/train 1\n"
    assert containers.jobs(with_sandboxes=False) == ["default/an-admins", "user-ada/train"]
    assert "user-ada/starting" in containers.jobs(with_sandboxes=True)
    given = [{"PodUID": "f", "ResourceName": "rdma/a"}, {"PodUID": "g", "ResourceName": pods.GPU}]
    containers.CHECKPOINT.write_text(json.dumps({"Data": {"PodDeviceEntries": given}}))
    assert containers.jobs(with_sandboxes=False)[1:] == ["default/privileged-job", "user-ada/train"]
    assert list(containers.device_plugin_units()) == ["cri-containerd-b.scope"]


def test_an_object_may_have_more_than_is_wanted_but_nothing_else():
    wanted = {"rules": [{"verbs": ["get"], "names": []}], "value": 0}
    assert objects.holds(wanted, {"rules": [{"verbs": ["get"], "extra": 1}]})
    assert not objects.holds(wanted, {"rules": [{"verbs": ["get", "delete"]}]})
    assert not objects.holds(wanted, {"rules": [{"verbs": ["get"]}], "value": 1})
    assert not objects.holds(wanted, {})


@pytest.mark.parametrize(
    ("namespace", "uid", "groups"),
    [("user-ada", 0, os.getgrouplist("root", 0)), ("user-ada", 987_654, []), ("other", 0, [3001])],
)
def test_a_users_process_gets_the_accounts_groups(tmp_path, namespace, uid, groups):
    process = {"user": {"uid": uid, "gid": uid, "additionalGids": [3001]}}
    container = {"annotations": {"io.kubernetes.cri.sandbox-namespace": namespace}}
    config = save(tmp_path / "id", json.dumps(container | {"process": process}), "config.json")
    other = save(tmp_path, json.dumps(process), "process.json")
    set_groups.set_groups(["create", "id"], tmp_path)
    set_groups.set_groups(["exec", "--process", str(other), "id"], tmp_path)
    assert json.loads(config.read_text())["process"]["user"]["additionalGids"] == groups
    assert json.loads(other.read_text())["user"]["additionalGids"] == groups
