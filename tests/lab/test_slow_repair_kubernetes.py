"""A cluster with no Slurm repairs Kubernetes's nodes, with nobody acting."""

import json
import re
import tarfile
import time

import pytest

from tests.lab.driver import deployed_lab, statuses
from tests.lab.pods import MINUTES, as_user, group, jobs, once, start, submit
from tests.lab.repairs import XID, assert_soon_after, bmc, cases, turn_on_mail, wait_for_repair
from tests.support import eventually, rackwright

pytestmark = [pytest.mark.lab, pytest.mark.slow]
KUBECTL = "kubectl --kubeconfig /etc/kubernetes/admin.conf"
PODS = {"scheduler": "kubernetes"}
TYPES = {"render": "rtx3090", "desk": "a6000"}
SITE = {
    "name": "mending",
    "nodes": [
        {"names": "head", "roles": ["head", "login"], "address": "10.40.0.1"},
        group("render", 11, "rtx-3090", **PODS, bmc=bmc(11, "ipmi")),
        group("desk", 21, "rtx-a6000", **PODS, bmc=bmc(21, "redfish"), roles=["compute", "login"]),
    ],
    "users": {"ada": {"uid": 2001}, "grace": {"uid": 2002}},
    "admins": {"ops": {"uid": 1900}},
    "access": {"firewall": {}},
    "health": {"repair": "power-cycle", "boot_time": "2m"},
}


@pytest.fixture
def lab(tmp_path):
    yield from deployed_lab(tmp_path / "site", SITE)


def running(lab, user, node, **keys):
    job = start(lab, user, gpu_type=TYPES[node], **keys)
    return job, once(lab, user, job, "running")["pod"]


def runs_a_job_soon_after(lab, node, cure):
    began = wait_for_repair(lab, node, cure)
    done = submit(lab, "ada", gpu_type=TYPES[node], gpus=2, command="date +ran=%s")
    assert_soon_after(node, cure, began, int(re.search(r"ran=(\d+)", done.stdout)[1]))


def still_runs(lab, user, job, pod):
    as_user(lab, user, f"kubectl exec {pod} -- true")
    return jobs(lab, user)[job]["state"] == "running"


def start_a_privileged_pod(lab, name, gpus):
    """It is an admin's, and on render it sees every card."""
    container = {"name": name, "image": "busybox", "command": ["sleep", "9000"]}
    container["securityContext"] = {"privileged": True}
    container["resources"] = {"limits": {"nvidia.com/gpu": gpus}} if gpus else {}
    spec = {
        "nodeName": "render",
        "tolerations": [{"operator": "Exists"}],
        "containers": [container],
    }
    spec["terminationGracePeriodSeconds"] = 1
    pod = json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
    lab.root("head", f"echo '{pod}' | {KUBECTL} create -f -")
    lab.root("head", f"{KUBECTL} wait pod/{name} --for=condition=Ready --timeout=200s")


def cordon(lab, node):
    return lab.root("head", f"rackwright-kube drains {node}").stdout.strip().split("|", 2)[2]


def test_kubernetess_nodes_are_repaired_and_none_is_rebooted_for_a_cable(lab, tmp_path):
    assert set(statuses(lab.command("plan", "--check")).values()) == {"unchanged"}
    mail = turn_on_mail(lab)
    boots = {node: lab.boot_id(node) for node in ("head", "render")}
    bystander = running(lab, "grace", "desk")

    # The service stays through every cure, and holds none up.
    start_a_privileged_pod(lab, "service", gpus=0)
    start_a_privileged_pod(lab, "job", gpus=1)
    assert lab.root("render", "rackwright-kube jobs-here").stdout.split() == ["default/job"]
    lab.root("head", f"{KUBECTL} delete pod job")

    # One job dies of the Xid, and the other, on the sound card, of its own bug.
    until = "nvidia-smi --query-gpu=pci.bus_id; until [ -e ~/fail ]; do sleep 2; done; exit 1"
    both = {user: running(lab, user, "render", command=until) for user in ("ada", "grace")}
    logs = {user: as_user(lab, user, f"kubectl logs {both[user][1]}").stdout for user in both}
    victim, other = sorted(both, key=lambda user: ":01:00.0" not in logs[user])
    # Like the real one, the plugin keeps any card from being reset.
    assert lab.root("render", "find /proc/[0-9]*/fd -lname /dev/nvidia0 2>&-; :").stdout
    lab.root("render", XID)
    as_user(lab, victim, "touch ~/fail")
    (letter,) = eventually("the victim's mail", lambda: mail(victim), 5 * MINUTES, pause=5)
    assert f"{both[victim][1]} was ended by a fault of render" in letter
    assert not cases(lab, "render")[-1]["attempts"]
    as_user(lab, other, "touch ~/fail")
    runs_a_job_soon_after(lab, "render", "reset")
    assert not mail(other)

    # After six minutes, Kubernetes would have given up a pod that was not kjob's.
    cut_off = running(lab, "ada", "render")
    lab.hang_up("render")
    rackwright("lab", "cable", "cut", "render")
    time.sleep(6.5 * MINUTES)
    (notice,) = mail("ops")
    assert "a job may still be running on it" in notice
    rackwright("lab", "cable", "plug", "render")
    eventually("the return", lambda: cases(lab, "render")[-1]["outcome"], 5 * MINUTES, pause=5)
    assert lab.boot_id("render") == boots["render"] and still_runs(lab, "ada", *cut_off)
    as_user(lab, "ada", f"kjob cancel {cut_off[0]}")
    left = lambda: lab.root("head", "rackwright-kube jobs render").stdout  # noqa: E731
    eventually("the job's end", lambda: not left(), 5 * MINUTES, pause=5)

    lab.hang_up("render")
    rackwright("lab", "freeze", "render")
    runs_a_job_soon_after(lab, "render", "power-cycle")
    assert lab.boot_id("render") != boots["render"]

    # The other card falls off the bus, so this is no relapse.
    boot = lab.boot_id("render")
    lab.root("render", XID.replace("01:00", "02:00").replace(": 119", ": 79"))
    lab.hang_up("render")
    runs_a_job_soon_after(lab, "render", "reboot")
    assert lab.boot_id("render") != boot

    lab.root("render", XID)
    eventually("the hand-over", lambda: mail("ops")[1:], 5 * MINUTES, pause=5)
    assert "the fault has come back" in mail("ops")[1] and "Tried: a reset" in mail("ops")[1]
    assert cordon(lab, "render").startswith("rackwright needs an admin: GPU 0000:01:00.0")
    number = cases(lab, "render")[-1]["number"]
    with tarfile.open(lab.command("history", "--repair", number, "--out", tmp_path)["bundle"]) as f:
        assert b"): 119" in f.extractfile(f"render/repair-{number}/xid.log").read()
        assert b"kubelet" in f.extractfile(f"render/repair-{number}/kubelet.log").read()
    assert still_runs(lab, "grace", *bystander) and lab.boot_id("head") == boots["head"]
    assert len(mail("ops")) == 2 and len(mail("ada") + mail("grace")) == 1
    assert "rackwright-repair" not in lab.root("head", f"{KUBECTL} get pods -n kube-system").stdout


def test_a_node_with_logins_gets_a_restart_and_a_power_cycle_only_after_a_crash(lab):
    mail = turn_on_mail(lab)
    bystander = running(lab, "grace", "desk")
    lab.root("desk", "systemctl stop kubelet")
    has_acted = lambda: any(one["attempts"] for one in cases(lab, "desk"))  # noqa: E731
    eventually("the restart", has_acted, 6 * MINUTES, pause=5)
    lab.root("desk", "until systemctl is-active kubelet; do sleep 2; done; rackwright-kube wait")
    assert still_runs(lab, "grace", *bystander)
    as_user(lab, "grace", f"kjob cancel {bystander[0]}")
    runs_a_job_soon_after(lab, "desk", "restart")

    # The pod is so new that what its node has noted of its network is not on the disk yet.
    _, lost = running(lab, "ada", "desk")
    lab.hang_up("desk")
    rackwright("lab", "freeze", "desk")
    crash = f"{time.strftime('%FT%T+00:00', time.gmtime(time.time() + 5))} CPU 1 IERR\n"
    (lab.folder / "guests/desk/bmc/events").write_text(crash)
    runs_a_job_soon_after(lab, "desk", "power-cycle")
    assert f"{lost} was ended by a fault of desk" in mail("ada")[-1]

    boot = lab.boot_id("desk")
    lab.root("desk", XID.replace(": 119", ": 79"))
    (notice,) = eventually("the hand-over", lambda: mail("ops"), 5 * MINUTES, pause=5)
    assert "it needs a reboot, which would end people's logins" in notice
    assert lab.boot_id("desk") == boot and not mail("grace")
