"""gpu-reset: what it stops, what it resets together, and when it refuses."""

import contextlib
import json
import threading

import pytest

from rackwright.roles.health.node.gpu_watch import cards, resetting
from tests.support import save
from tests.unit.gpu_node import BUSES, GpuNode
from tests.unit.test_health import declared

FIRST = BUSES[0]
DAEMONS = {"nvidia-persistenced", "nvidia-dcgm", "rackwright-gpu-metrics"}


@pytest.fixture
def node(tmp_path, monkeypatch, program, capsys):
    node = GpuNode(tmp_path, monkeypatch, program, capsys)
    node.configure(slurm_node="gpu01")
    node.start(*DAEMONS)
    node.log = ["NVRM: Xid (PCI:0000:01:00): 119, Timeout"]
    return node


def hold(node, cgroup):
    process = node.root / "proc/77"
    save(process, f"0::/{cgroup}\n", "cgroup")
    save(process, "python\n", "comm")
    (process / "fd").mkdir()
    (process / "fd/3").symlink_to("/dev/nvidia1")


def test_it_stops_what_runs_and_starts_only_that_again(node):
    hold(node, "system.slice/nvidia-dcgm.service")
    node.set("remap", "pending")
    assert "Xid 119" in node.watch()
    assert node.command(resetting.reset, FIRST)[0] == 0
    assert node.calls() == [
        "stop nvidia-persistenced nvidia-dcgm rackwright-gpu-metrics",
        f"--gpu-reset -i {FIRST}",
        "start nvidia-persistenced",
        "restart rackwright-gpus",
        "start nvidia-dcgm",
        "start rackwright-gpu-metrics",
    ]
    assert node.step("--before-job") == ""


@pytest.fixture
def pod_node(node, program, monkeypatch):
    """It gives a function that sets what Kubernetes says."""

    def answer(jobs="true", state="drained"):
        cases = f"jobs-here) {jobs};; drains) echo 'n|{state}|';; plugin-units) echo plugin.scope;;"
        program("kube", f"case $1 in {cases} esac")

    node.configure(pod_node="n")
    node.start("kubelet", "plugin.scope")
    hold(node, "kubepods.slice/plugin.scope")
    monkeypatch.setattr(resetting, "KUBE_TOOL", "kube")
    return answer


def test_the_device_plugin_goes_and_the_kubelet_brings_it_back(node, pod_node):
    pod_node()
    assert node.command(resetting.reset, FIRST)[0] == 0
    calls = node.calls()
    assert calls[:2] == ["stop kubelet", "stop plugin.scope"] and calls[-1] == "start kubelet"
    assert node.running() == {*DAEMONS, "kubelet"}


@pytest.mark.parametrize(
    ("answer", "refusal"),
    [
        ({"jobs": "echo user-ada/train"}, "has jobs: user-ada/train"),
        ({"jobs": "false"}, "cannot tell whether jobs run"),
        ({"state": "open"}, "still takes pods"),
    ],
)
def test_no_kubelet_is_stopped_where_a_pod_is_or_may_come(node, pod_node, answer, refusal):
    pod_node(**answer)
    with pytest.raises(SystemExit, match=refusal):
        node.command(resetting.reset, FIRST)
    assert node.calls() == []


def test_after_a_failure_the_daemons_run_and_the_xid_stays(node):
    with (node.root / "dev/nvidia0").open(), pytest.raises(SystemExit, match="currently in use"):
        node.command(resetting.reset, FIRST)
    assert node.running() == DAEMONS
    assert "Xid 119" in node.watch()


@pytest.mark.parametrize("status", [0, 255])
def test_nvidia_drm_and_persistence_mode_go_and_come_back(node, program, status):
    log = f">>{node.root}/calls"
    (node.root / "modules/nvidia_drm").mkdir(parents=True)
    (node.root / "run/lab-persistence").touch()
    for name in ("rmmod", "modprobe"):
        program(name, f'echo {name} "$@" {log}')
    node.answer(f'--gpu-reset*) exit {status};; *-pm*) echo "$*" {log}; lab-smi "$@";;')
    with pytest.raises(SystemExit) if status else contextlib.nullcontext():
        node.command(resetting.reset, FIRST)
    assert node.calls()[1:8] == [
        f"-i {FIRST} -pm 0",
        "rmmod nvidia_drm",
        f"--gpu-reset -i {FIRST}",
        "start nvidia-persistenced",
        f"-i {FIRST} -pm 1",
        "restart rackwright-gpus",
        "modprobe nvidia_drm",
    ]


def test_nvidia_drm_is_named_if_it_stays_and_the_reset_fails(node, program):
    (node.root / "modules/nvidia_drm").mkdir(parents=True)
    program("rmmod", "echo it is in use >&2; exit 1")
    program("modprobe", "")
    assert node.command(resetting.reset, FIRST)[0] == 0
    node.answer("--gpu-reset*) echo In use by another client; exit 255;;")
    with pytest.raises(SystemExit, match="nvidia_drm could not be unloaded: it is in use"):
        node.command(resetting.reset, FIRST)
    assert node.running() == DAEMONS


def test_a_daemon_that_does_not_start_is_named_and_the_others_start(node):
    (node.root / "broken-nvidia-dcgm").touch()
    with pytest.raises(SystemExit, match="did not start again: nvidia-dcgm"):
        node.command(resetting.reset, FIRST)
    assert node.running() == DAEMONS - {"nvidia-dcgm"}


def test_it_makes_up_for_a_run_that_was_killed(node):
    save(node.root / "run", '{"units": ["rackwright-job-agent"]}', "stopped-for-reset.json")
    node.command(resetting.reset, FIRST)
    assert node.running() == DAEMONS | {"rackwright-job-agent"}


@pytest.mark.parametrize(
    ("squeue", "cgroup", "cause"),
    [
        ("echo 41; echo 42", "", "this node has jobs: 41, 42"),
        ("echo no controller >&2; exit 1", "", "cannot tell whether jobs run here: no controller"),
        ("", "kubepods.slice/pod1", r"in use by 'python' \(process 77\)"),
    ],
)
def test_it_touches_nothing_while_a_job_may_run(node, program, squeue, cgroup, cause):
    program("squeue", squeue)
    if cgroup:
        hold(node, cgroup)
    with pytest.raises(SystemExit, match=cause):
        node.command(resetting.reset, FIRST)
    assert node.calls() == []


def test_a_prolog_waits_for_a_reset(node):
    prolog = threading.Thread(target=node.step, args=["--before-job"])
    with cards.locked("gpu-reset"):
        prolog.start()
        prolog.join(0.5)
        assert prolog.is_alive()
    prolog.join()


@pytest.mark.parametrize(
    ("gpus", "has_manager", "bus", "command", "stops_manager"),
    [
        ("v100-sxm2-32gb:4", False, FIRST, f"--gpu-reset -i {FIRST},{BUSES[1]}", False),
        ("v100-sxm2-32gb:4", False, BUSES[2], f"--gpu-reset -i {BUSES[2]}", False),
        ("v100-sxm3-32gb:16", True, FIRST, "--gpu-reset", True),
        ("a100-sxm4-80gb:4", False, FIRST, f"--gpu-reset -i {FIRST}", False),
        ("a100-sxm4-80gb:8", True, FIRST, f"--gpu-reset -i {FIRST}", False),
        ("a100-sxm4-80gb:8", False, FIRST, "--gpu-reset", False),
    ],
)
def test_which_cards_are_reset_together(
    node, lab_inventory, cluster_from, gpus, has_manager, bus, command, stops_manager
):
    model, count = gpus.split(":")
    lab_inventory["nodes"][2]["gpus"] = {"model": model, "count": count}
    files = declared(cluster_from(lab_inventory), "gpu01")
    node.configure(**json.loads(files["/etc/rackwright/gpu-health.json"]))
    node.start(*["nvidia-fabricmanager"] * has_manager)
    node.set("nvlinks", 6, 0, 1)
    node.watch()
    node.set("nvlinks", 0, 1)  # A peer whose links have gone down still belongs to the group.
    before = node.running()
    node.command(resetting.reset, bus)
    stop, reset, *_ = node.calls()
    assert (reset, "fabricmanager" in stop, node.running()) == (command, stops_manager, before)


def test_it_wants_one_of_the_nodes_cards(node):
    with pytest.raises(SystemExit, match=f"usage: gpu-reset ADDRESS, with one of: {FIRST}"):
        node.command(resetting.reset, "0000:99:00.0")
