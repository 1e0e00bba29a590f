"""BMCs that really switch their guests, and a cluster that repairs itself with nobody acting."""

import gzip
import json
import tarfile
import time
from datetime import datetime
from pathlib import Path

import pytest

from rackwright.engine.vault import Vault
from rackwright.inventory.load import load
from rackwright.model.health import REPAIRS
from tests.lab.driver import deployed_lab, statuses
from tests.lab.repairs import XID, assert_soon_after, bmc, cases, turn_on_mail, wait_for_repair
from tests.lab.terminal import terminal
from tests.support import eventually, example, rackwright, rackwright_json

pytestmark = [pytest.mark.lab, pytest.mark.slow]
GPU_NODES = ("gpu01", "gpu02")
BOOT_SECONDS = 120
# A unit that never stops, and so keeps a reboot from ending once sshd has gone.
HANG = (
    "systemd-run -u hang -p Before=ssh.service -p RemainAfterExit=yes -p TimeoutStopSec=infinity "
    "-p 'ExecStop=sleep infinity' true"
)


def site():
    """The head runs jobs too, since Slurm itself ends every job behind a cut cable."""
    inventory = example()
    head, _, gpus = inventory["nodes"]

    def node(like, name, number, protocol):
        return like | {"names": name, "address": f"192.0.2.{number}", "bmc": bmc(number, protocol)}

    head |= {"roles": ["head", "login", "compute"], "cpus": 2, "memory": "2 GiB"}
    inventory["nodes"] = [
        node(head, "head", 1, "ipmi"),
        node(gpus, "gpu01", 2, "ipmi"),
        node(gpus, "gpu02", 3, "redfish"),
    ]
    inventory["partitions"]["gpu"]["nodes"] = "gpu[01-02],head"
    return inventory | {
        "slurm": {"settings": {"SlurmdTimeout": "45"}},
        "policy": {"shares": {"vision": 2}},
        "health": {"repair": "power-cycle", "boot_time": f"{BOOT_SECONDS}s"},
        "admins": {"ops": {"uid": 1900}},
    }


@pytest.fixture
def lab(tmp_path):
    yield from deployed_lab(tmp_path / "site", site())


@pytest.fixture
def mail(lab):
    return turn_on_mail(lab)


def is_idle(lab, node):
    return lab.root("head", f"sinfo -hN -n {node} -O StateComplete | uniq").stdout.strip() == "idle"


def cut_and_plug(lab, nodes, until):
    """Cuts the cables until the admin has been told, and for two more rounds."""
    lab.hang_up(*nodes)
    for node in nodes:
        rackwright("lab", "cable", "cut", node)
    eventually("the notice", until, 480, pause=5)
    time.sleep(45)
    for node in nodes:
        rackwright("lab", "cable", "plug", node)
    eventually("the return", lambda: all(is_idle(lab, node) for node in nodes), 300, pause=5)
    is_open = lambda: json.loads(lab.root("head", f"cat {REPAIRS}").stdout)["open"]  # noqa: E731
    eventually("the end of the cases", lambda: not is_open(), pause=5)


def runs_a_job_soon_after(lab, node, cure):
    began = wait_for_repair(lab, node, cure)
    ran = lab.user("ada", f"srun -w {node} --gres=gpu:2 date +%s").stdout
    assert_soon_after(node, cure, began, int(ran))


def test_the_cluster_repairs_itself_and_reboots_nothing_for_a_cable(lab, mail, tmp_path):
    bystander = lab.start_job("grace", "-w head --mem=100M", "sleep 7000")
    boots = {node: lab.boot_id(node) for node in ("head", *GPU_NODES)}

    # Both nodes are idle and their BMCs answer, so only their failing together spares them.
    cut_and_plug(lab, GPU_NODES, lambda: mail("ops"))
    assert "gpu01, gpu02 have failed together" in mail("ops")[0]

    # This one runs on a node that could be repaired, for as long as gpu01 has its troubles.
    until = "until [ -e /var/tmp/{} ]; do sleep 2; done; exit {}".format
    neighbour = lab.start_job("grace", "-w gpu02 --gres=gpu:1", until("done", 0))
    cut_off = lab.start_job("ada", "-w gpu01 --gres=gpu:1 --no-requeue")
    cut_and_plug(lab, ["gpu01"], lambda: mail("ops")[1:])
    assert "a job may still be running on it" in mail("ops")[1]
    assert f"job {cut_off} was ended by a fault of gpu01" in mail("ada")[0]
    assert {node: lab.boot_id(node) for node in boots} == boots

    # One job dies of the Xid, and the other, on the sound card, of its own bug.
    victim = lab.start_job("ada", "-w gpu01 --gres=gpu:1", until("xid", 1))
    buggy = lab.start_job("grace", "-w gpu01 --gres=gpu:1", until("bug", 1))
    eventually("both jobs", lambda: "\n" in lab.root("gpu01", "pgrep -x sleep; :").stdout.strip())
    lab.root("gpu01", f"{XID}; touch /var/tmp/xid")
    eventually("the victim's mail", lambda: mail("ada")[1:], pause=5)
    assert f"job {victim} was ended" in mail("ada")[1] and "not your code" in mail("ada")[1]
    assert lab.job_state(buggy) == "RUNNING" and not cases(lab, "gpu01")[-1]["attempts"]
    lab.root("gpu01", "touch /var/tmp/bug")
    runs_a_job_soon_after(lab, "gpu01", "reset")

    lab.root("gpu01", XID)
    eventually("the hand-over", lambda: mail("ops")[2:], pause=5)
    assert "the fault has come back" in mail("ops")[2] and "Tried: a reset" in mail("ops")[2]
    assert lab.drain_reason("gpu01").startswith("rackwright needs an admin: GPU 0000:01:00.0")

    assert lab.job_state(neighbour) == "RUNNING"
    lab.root("gpu02", "touch /var/tmp/done")
    lab.wait_for(neighbour, "COMPLETED")
    lab.hang_up("gpu02")
    rackwright("lab", "freeze", "gpu02")
    eventually("the cure", lambda: any(one["attempts"] for one in cases(lab, "gpu02")), 480, 5)
    eventually("its end", lambda: not lab.root("head", "pgrep -x bmc; :").stdout)
    lab.root("head", "systemctl kill --signal=KILL rackwright-repair")
    runs_a_job_soon_after(lab, "gpu02", "power-cycle")
    assert lab.boot_id("gpu02") != boots["gpu02"] and lab.boot_id("gpu01") == boots["gpu01"]

    frozen, relapse, reset, cable = lab.command("history")["repairs"]
    assert [
        (one["node"], one["cures"], one["outcome"]) for one in (cable, reset, relapse, frozen)
    ] == [
        ("gpu01", [], "recovered"),
        ("gpu01", ["reset"], "repaired"),
        ("gpu01", [], "needs an admin"),
        ("gpu02", ["power-cycle"], "repaired"),
    ]
    assert datetime.fromisoformat(reset["ended"]) < datetime.fromisoformat(relapse["started"])
    bundle = lab.command("history", "--repair", relapse["number"], "--out", tmp_path)["bundle"]
    with tarfile.open(bundle) as archive:
        files = {m.name: archive.extractfile(m).read() for m in archive if m.isfile()}
    for number in (reset["number"], relapse["number"]):
        own = {Path(name).name: data for name, data in files.items() if f"repair-{number}/" in name}
        assert "missing.txt" not in own, own["missing.txt"]
        assert b"Xid (PCI:0000:01:00): 119" in own["xid.log"]
        assert b"serial" in own["serial-numbers.csv"] and b"01:00.0" in own["serial-numbers.csv"]
        assert b"Xid" in gzip.decompress(own["nvidia-bug-report.log.gz"])

    assert len(mail("ops")) == 3 and len(mail("ada")) == 2 and not mail("grace")
    assert lab.job_state(bystander) == "RUNNING" and lab.boot_id("head") == boots["head"]
    assert "rackwright-repair" not in lab.root("head", "scontrol show reservation").stdout


def test_a_restart_and_a_reboot_wait_for_a_deploy_and_for_nothing_else(lab):
    boots = {node: lab.boot_id(node) for node in GPU_NODES}
    lab.root("gpu02", "systemctl stop slurmd")
    runs_a_job_soon_after(lab, "gpu02", "restart")
    assert lab.boot_id("gpu02") == boots["gpu02"]

    # A deploy holds its lock while it waits for the admin's answer.
    lab.inventory["sysctl"] = {"vm.swappiness": 11}
    lab.save()
    with terminal("rackwright", "deploy", lab.site, "--lab", "--limit", "head") as deploy:
        deploy.read_until("[y/N]")
        lab.root("gpu01", XID.replace(": 119", ": 79"))
        eventually("the drain", lambda: "Xid 79" in lab.drain_reason("gpu01"))
        time.sleep(60)
        assert lab.drain_reason("gpu01").startswith("rackwright health:")
        lab.hang_up("gpu01")
        deploy.type("n\n")
        assert deploy.wait() == 1
    runs_a_job_soon_after(lab, "gpu01", "reboot")
    assert lab.boot_id("gpu01") != boots["gpu01"]


def test_power_console_status_and_a_reboot_that_hangs(lab):
    def power(hosts, action, *flags, status=0):
        return lab.command("power", hosts, action, *flags, status=status)

    def states(report):
        return {name: one["power"] for name, one in report["nodes"].items()}

    assert set(statuses(lab.command("plan", "--check")).values()) == {"unchanged"}
    verified = lab.command("verify")["checks"]
    ours = [one["outcome"] for one in verified if one["role"] in ("bmc", "repair")]
    assert ours.count("passed") >= 3 and set(ours) == {"passed"}
    assert states(power("all", "status")) == dict.fromkeys(("head", *GPU_NODES), "on")
    job = lab.start_job("ada", "-w gpu01 --gres=gpu:1")
    assert f"job {job} would be killed" in power("gpu[01-02]", "off", status=1)["error"]["cause"]
    assert "controller" in power("head", "cycle", status=1)["error"]["cause"]
    assert lab.drain_reason("gpu01") == lab.drain_reason("gpu02") == "none"

    with terminal("rackwright", "console", lab.site, "--lab", "gpu02") as console:
        console.read_until("SOL Session operational")
        lab.root("gpu02", "echo from-the-serial-port >/dev/ttyS0")
        console.read_until("from-the-serial-port")
        password = Vault(load(lab.folder)).texts["bmc_password"]
        seen = lab.root("head", "ps axeww; journalctl -b").stdout
        assert "sol activate" in seen and password not in seen
        console.type("\r~.")
        assert console.wait() == 0

    # The cluster's repair leaves a node off that the admin has switched off.
    lab.hang_up(*GPU_NODES)
    boots = {node: lab.boot_id(node) for node in GPU_NODES}
    assert states(power("gpu02", "off")) == {"gpu02": "off"}
    assert states(power("gpu01", "cycle", "--force")) == {"gpu01": "on"}
    rackwright("lab", "freeze", "gpu01")
    rackwright_json("drain", lab.site, "--lab", "gpu01")
    events = lab.folder / "guests/gpu02/bmc/events"
    events.write_text(f"{time.strftime('%FT%T+00:00', time.gmtime())} Fan 3 has failed\n")
    shown = rackwright("status", lab.site, "--lab", status=1).stdout
    assert "it is switched off" in shown and "Fan 3 has failed" in shown
    assert "its power is on, so it hangs" in shown
    assert states(power("gpu01", "cycle")) == {"gpu01": "on"}
    assert states(power("gpu02", "on")) == {"gpu02": "on"}
    assert "by an admin" in lab.drain_reason("gpu01")
    rackwright_json("resume", lab.site, "--lab", "gpu01")
    eventually("the return", lambda: is_idle(lab, "gpu02"), 400, pause=5)
    eventually("the requeue", lambda: lab.job_state(job) in ("PENDING", "RUNNING"))
    lab.cancel(job)
    eventually("the other", lambda: lab.boot_id("gpu01") not in ("", boots["gpu01"]), pause=5)
    assert lab.boot_id("gpu02") != boots["gpu02"]

    lab.root("gpu02", HANG)
    lab.hang_up("gpu02")
    said = rackwright("upgrade", lab.site, "--lab", "--yes", "--limit", "gpu02").stderr
    assert "gpu02: power-cycling" in said
    assert lab.user("ada", "srun -w gpu02 hostname").stdout == "gpu02\n"

    lab.root("gpu01", HANG)
    lab.hang_up("gpu01")
    rackwright("maintenance", "book", lab.site, "--lab", "--start", "now", "--limit", "gpu01")
    said = rackwright("maintenance", "run", lab.site, "--lab", "--yes", "--reboot").stderr
    assert "gpu01: power-cycling" in said
    assert lab.user("ada", "srun -w gpu01 hostname").stdout == "gpu01\n"
    assert not any(one["cures"] for one in lab.command("history")["repairs"])
