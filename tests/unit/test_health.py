"""The health steps, run on this machine against made-up hardware."""

import json
import os
import subprocess

import pytest

from rackwright.api import File
from rackwright.blueprints.blueprint import build
from rackwright.roles.health.node.gpu_watch import cards, faults, leftovers, metrics, xids
from rackwright.roles.slurm.conf import slurm_conf
from tests.support import example, run, save
from tests.unit.hosts import hardware

WELL = "GPU-a, 00000000:4E:00.0, 0x20B210DE, 0\nGPU-b, 00000000:B7:00.0, 0x20B210DE, [N/A]\n"
FIRST = WELL.splitlines()[0]
XID = "NVRM: Xid (PCI:0000:b7:00): "


def declared(cluster, name):
    return {
        file.path: file.content for _, file in build(cluster, cluster.by_name[name]).of_type(File)
    }


@pytest.fixture
def node(tmp_path, monkeypatch, program, lab_inventory, cluster_from, capsys):
    """Checks a node with two A100s before a job, and gives the fault."""
    monkeypatch.setattr("sys.argv", ["30-gpus", "--before-job"])
    for name in ("CONFIG", "STATE"):
        monkeypatch.setattr(cards, name, tmp_path)
    wanted = declared(cluster_from(lab_inventory), "gpu01")["/etc/rackwright/gpus.json"]
    save(tmp_path, wanted, "gpus.json")
    offered = [{"uuid": "GPU-a", "bus": "0000:4e:00.0"}, {"uuid": "GPU-b", "bus": "0000:b7:00.0"}]
    save(tmp_path, json.dumps(offered), "offered.json")

    def check(answer=WELL, log=(), then=""):
        program("nvidia-smi", f"echo '{answer}'; {then}")
        monkeypatch.setattr(xids, "kernel_log", lambda: enumerate(log))
        status, said = faults.check(), capsys.readouterr().out.strip()
        assert status == bool(said)
        return said

    return check


@pytest.mark.parametrize(
    ("answer", "then", "fault"),
    [
        (WELL, "", ""),
        (FIRST, "", "GPU 0000:b7:00.0 is lost; 1 of 2 are left"),
        (WELL + FIRST.replace("4E", "5E"), "", "the driver sees 3 GPUs, not 2"),
        (WELL.replace("20B2", "1EB8", 1), "", "the driver sees 1 x a100-sxm4-80gb, not 2"),
        (WELL.replace("DE, 0", "DE, 2"), "", "GPU 0000:4e:00.0 has uncorrectable ECC errors; run"),
        (WELL.replace("[N/A]", "[GPU requires reset]"), "", "GPU 0000:b7:00.0 asks for a reset"),
        ("Driver/library version mismatch", "exit 18", "nvidia-smi fails: Driver/library version"),
    ],
)
def test_gpu_faults(node, answer, then, fault):
    said = node(answer, then=then)
    assert said.startswith(fault) and bool(said) == bool(fault)


def test_a_hung_nvidia_smi_is_a_fault_and_gets_no_company(node, monkeypatch, tmp_path):
    monkeypatch.setattr(cards, "SMI_TIMEOUT_SECONDS", 0.2)
    assert node(then="exec sleep 60") == "nvidia-smi hangs"
    monkeypatch.setattr(cards, "SMI_TIMEOUT_SECONDS", 30)
    with subprocess.Popen(["nvidia-smi"], executable=_unkillable(tmp_path), stdin=-1) as stuck:
        (tmp_path / "stuck-nvidia-smi").write_text(str(stuck.pid))
        assert node() == "nvidia-smi hangs"
    assert node() == ""


def _unkillable(folder):
    (folder / "nvidia-smi").symlink_to("/bin/cat")
    return folder / "nvidia-smi"


def test_a_users_bug_drains_nothing(node, tmp_path):
    log = [f"{XID}{xid}, pid=1, name=python" for xid in (13, 31, 43, 45, 68, 63, 94)]
    log += [f"a.out[7]: {XID}79,", f"{XID}154, GPU recovery action changed from 0x1 (Reset) to 0x0"]
    assert node(log=log) == ""
    save(tmp_path, "[119]", "ignored-xids.json")
    assert node(log=[f"{XID}119, Timeout"]) == ""


@pytest.mark.parametrize("instance", [" GPU-I:05", " GPU-I:05 GPU-CI:00"])
def test_an_xid_may_name_a_mig_instance(node, instance):
    start = f"NVRM: Xid (PCI:0000:b7:00{instance}): "
    assert node(log=[f"{start}94, pid=7, name=a, Contained: SM (0x1). RST: No"]) == ""
    assert "GPU 0000:b7:00.0 had Xid 95" in node(log=[f"{start}95, pid=7, name=a, Uncontained"])


@pytest.mark.parametrize(
    ("xid", "text", "is_fatal"),
    [
        (144, "SAW_MVB Fatal XC0 i0 Link 02 (0x00000021 0x2)", True),
        (145, "pid=5, name=a b, RLW_REMAP Fatal   XC1 i0 Link 11 (0x00000082 0x40)", True),
        (149, "NETIR Fatal XC0 i0 Link -1 (0x00000306 0x0)", True),
        (149, "NETIR_LINK_EVT Fatal XC0 i0 Link 03 (0x002001c6 0x0)", True),
        (150, "MSE_WATCHDOG Fatal XC0 i0 Link 00 (0x00000000 0x0)", True),
        (149, "NETIR_LINK_EVT Fatal XC0 i0 Link 03 (0x026061c6 0x0)", False),
        (146, "TLW_CTRL Nonfatal XC0 i0 Link 04 (0x00000122 0x1)", False),
        (145, "pid=5, name=A Fatal XC0 i0, RLW_CTRL Nonfatal XC0 i0 Link 04 (0x62 0x1)", False),
        (147, "a text that no driver has written yet", False),
    ],
)
def test_blackwells_nvlink_xids_are_fatal_by_their_text(node, xid, text, is_fatal):
    fault = f"GPU 0000:b7:00.0 had Xid {xid}, a fatal NVLink error; run gpu-reset or reboot"
    assert node(log=[f"{XID}{xid}, {text}"]) == (fault if is_fatal else "")


def test_an_ignored_xid_hides_no_other(node, tmp_path):
    assert "Xid 119" in node(log=[f"{XID}119, Timeout"])
    save(tmp_path, "[119]", "ignored-xids.json")
    assert "Xid 48" in node(log=[f"{XID}119, Timeout", f"{XID}48, An error"])


def test_a_fatal_xid_lasts_until_a_reset(node):
    log = [f"{XID}48, pid='<unknown>', An uncorrectable double bit error"]
    assert node(log=log).startswith("GPU 0000:b7:00.0 had Xid 48, a double-bit ECC error")
    assert "Xid 48" in node(log=[]), "the kernel's log has moved on"
    assert "Xid 48" in node(log=log)
    xids.forget(["0000:b7:00.0"])
    assert node(log=log) == ""
    assert "Xid 79" in node(log=[*log, f"{XID}79, GPU has fallen off the bus."])


def test_metrics_name_the_job_on_each_gpu(node, program, tmp_path, capsys):
    program("nvidia-smi", "echo GPU-a, 0, 4, 30, 61.5; echo GPU-b, 97, 9000, 71, [N/A]")
    save(tmp_path / "jobs", "2001 LAB\\ada 12.5 1\n", "7")
    metrics.report()
    lines = capsys.readouterr().out.splitlines()
    assert lines[-1] == 'gpu_job{uuid="GPU-b",job_id="7",user="LAB\\\\ada"} 1'
    assert [line for line in lines if "power" in line] == ['gpu_power_watts{uuid="GPU-a"} 61.5']


@pytest.mark.parametrize(
    ("uid", "started", "cgroup", "is_ended"),
    [
        (2001, 101, "user.slice", True),
        (2002, 101, "user.slice", False),
        (2001, 99, "user.slice", False),
        (2001, 101, "system.slice/slurmstepd.scope/job_8/step_0", False),
    ],
)
def test_the_epilog_ends_only_the_jobs_own(tmp_path, uid, started, cgroup, is_ended):
    save(tmp_path, f"Name:\tx\rUid: 0\nUid:\t{uid}\t{uid}\n", "status")
    save(tmp_path, f"5 (a) b\n) S {'0 ' * 18}{started * os.sysconf('SC_CLK_TCK')} 0", "stat")
    save(tmp_path, f"0::/{cgroup}\n", "cgroup")
    assert leftovers.is_leftover(tmp_path, cards.Job(2001, "ada", 100.0, [])) == is_ended


@pytest.fixture
def step(tmp_path, cluster_from):
    """Runs a shell step of a node with NVSwitches and InfiniBand, rooted in a folder."""
    cluster = cluster_from(example("mixed-nfs"))
    files = declared(cluster, cluster.compute_nodes[0].name)

    def check(name):
        script = files[f"/etc/rackwright/health.d/{name}"]
        for path in ("/run/rackwright", "/sys/class", "/scratch/jobs"):
            script = script.replace(path, f"{tmp_path}{path}")
        done = run("sh", "-c", script, status=None)
        assert done.returncode == bool(done.output)
        return done.output.strip()

    return check


def test_an_infiniband_link_that_was_up_has_to_stay_up(step, tmp_path):
    def port(adapter, state):
        save(tmp_path / f"sys/class/infiniband/{adapter}/ports/1", f"4: {state}\n", "state")
        return step("50-infiniband")

    assert step("50-infiniband") == "there is no InfiniBand adapter"
    assert port("mlx5_0", "DOWN") == "no InfiniBand port is up"
    assert port("mlx5_1", "ACTIVE") == port("mlx5_2", "ACTIVE") == ""
    assert port("mlx5_2", "DOWN") == "InfiniBand port mlx5_2:1 is DOWN"
    assert port("mlx5_2", "ACTIVE") == ""


def test_the_clock_and_fabric_manager(step, program):
    for offset, fault in (("0.000012", ""), ("-95.5", "the clock is over 30 s off")):
        program("chronyc", f"echo C0000201,192.0.2.1,11,1798190000.1,{offset},0.1,0.2")
        assert step("60-clock") == fault
    for status, fault in ((0, ""), (3, "Fabric Manager is not running")):
        program("systemctl", f"exit {status}")
        assert step("40-fabric-manager") == fault


def test_full_scratch_drains_once_and_never_for_a_jobs_files(step, program, tmp_path):
    def with_free(blocks, inodes=1000):
        program("stat", f"echo {blocks} 1000 {inodes} 1000")
        return step("25-scratch-space")

    (tmp_path / "scratch/jobs/7").mkdir(parents=True)
    assert with_free(0) == ""
    (tmp_path / "scratch/jobs/7").rmdir()
    assert with_free(20) == ""
    assert with_free(5) == with_free(20) == "/scratch is full"
    assert with_free(60) == with_free(20) == ""
    assert with_free(500, inodes=0) == "/scratch is full"


def test_one_line_retires_a_gpu_of_one_node(lab_inventory, cluster_from, plan):
    before = declared(cluster_from(lab_inventory), "gpu02")
    lab_inventory["nodes"][2]["gpus"]["retired"] = {"gpu01": "00000000:01:00.0"}
    cluster = cluster_from(lab_inventory)
    lines = [line for line in slurm_conf(cluster).splitlines() if line.startswith("NodeName")]
    assert ["Gres=gpu:a100:1,nic:retired:1 " in lines[0], "Gres=gpu:a100:2 " in lines[1]] == [1, 1]
    after = declared(cluster, "gpu02")
    assert {path for path in after if after[path] != before[path]} == {"/etc/slurm/slurm.conf"}
    buses = [(f"0000:0{n}:00.0", "20b2", "0-1") for n in (1, 2)]
    for present in (buses, buses[1:]):
        assert not plan("gpu01", hardware=hardware(gpus=present)).blockers
    assert plan("gpu01", hardware=hardware(gpus=buses[:1])).blockers


@pytest.mark.parametrize(
    ("retired", "cause"),
    [
        ({"gpu01": "1"}, "not a PCI address"),
        ({"head": "01:00.0"}, "retired: names head"),
        ({"gpu01": ["01:00.0", "0000:01:00"]}, "retired twice"),
        ({"gpu01": ["01:00.0", "02:00.0"]}, "too many"),
    ],
)
def test_mistakes_in_retiring(lab_inventory, mistakes, retired, cause):
    lab_inventory["nodes"][2]["gpus"]["retired"] = retired
    assert cause in mistakes(lab_inventory)[0].cause
