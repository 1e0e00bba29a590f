"""Faults from the hardware to Discord, through real Slurm, Prometheus and Alertmanager."""

import json
import shlex
import time
from pathlib import Path

import pytest

from rackwright.inventory.load import load
from rackwright.roles.grafana.dashboards import dashboards
from tests.lab.driver import OPENABLE, deployed_lab, statuses
from tests.support import eventually, example, rackwright, rackwright_json

pytestmark = [pytest.mark.lab, pytest.mark.slow]
LOGS = "journalctl -qD /var/log/journal/remote"


def site():
    inventory = example()
    inventory["nodes"][:2] = [{"names": "head", "roles": ["head", "login"], "address": "192.0.2.1"}]
    return inventory | {
        "slurm": {"settings": {"SlurmdTimeout": "100"}},
        "policy": {"shares": {"vision": 2}},
        "access": {"file_browser_port": 9443},
        "monitoring": {"logs_disk": "128M", "alerts": {"delay": "45s"}},
    }


@pytest.fixture
def lab(tmp_path):
    yield from deployed_lab(tmp_path / "site", site())


@pytest.fixture
def with_discord(lab):
    """The deployed inventory, with the receivers that a rehearsal leaves out."""
    receivers = shlex.quote(Path(__file__).with_name("receivers.py").read_text())
    lab.root("head", f"printf %s {receivers} >/var/tmp/receivers.py")
    listen = "systemd-run -p StandardOutput=append:/var/tmp/heard python3 /var/tmp/receivers.py"
    lab.root("head", f"{listen} 8800")
    variant = lab.variant(
        lambda it: it["monitoring"]["alerts"].update(discord=True, heartbeat=True)
    )
    for name, path in (("discord_webhook", "discord"), ("heartbeat_url", "heartbeat")):
        rackwright("secrets", "set", name, variant, stdin=f"http://127.0.0.1:8800/{path}")
    assert "8800" not in rackwright("plan", variant, "--limit", "head").output
    rackwright("deploy", variant, "--yes", "--limit", "head")
    return variant


def heard(lab, service="discord"):
    lines = lab.root("head", "cat /var/tmp/heard").stdout.splitlines()
    return [text for name, text in map(json.loads, lines) if name == service]


def ask(lab, *queries):
    lines = lab.root("head", shlex.join(["ask-prometheus", *queries])).stdout.splitlines()
    return [json.loads(line) for line in lines]


def test_one_deploy_sets_it_up_and_nothing_is_open(lab, with_discord):
    variant = with_discord
    assert set(statuses(rackwright_json("deploy", variant, "--yes")).values()) == {"unchanged"}
    passed = [
        c["check"] for c in rackwright_json("verify", variant)["checks"] if c["outcome"] == "passed"
    ]
    assert sum("login" in name and "asks" in name for name in passed) == 6
    eventually("the heartbeat", lambda: heard(lab, "heartbeat"))
    assert rackwright_json("status", variant)["problems"] == []


def test_metrics_know_the_job_and_every_panel_has_data(lab):
    lab.root("gpu01", "echo 93 70 0 >/etc/lab/readings-0")
    jobs = [lab.start_job(user, "-w gpu01 --gres=gpu:1", node="head") for user in ("ada", "grace")]
    jobs.append(
        lab.user("ada", "sbatch --parsable -H --gres=gpu:1 --wrap true", "head").stdout.strip()
    )

    def idle():
        (found,) = ask(lab, "gpu_job_utilization_percent < 5")
        return [(row["metric"]["job_id"], row["metric"]["user"]) for row in found]

    eventually("the join", lambda: idle() == [(jobs[1], "grace")])
    panels = [panel for board in dashboards(load(lab.folder)).values() for panel in board["panels"]]
    queries = [t["expr"].replace("$node", "gpu01") for panel in panels for t in panel["targets"]]
    eventually("the queue", lambda: ask(lab, 'slurm_jobs{state="pending"}')[0])
    # A rate takes two scrapes since the clock's jump.
    eventually("a rate", lambda: ask(lab, 'rate(node_cpu_seconds_total{node="gpu01"}[5m])')[0])
    assert [q for q, found in zip(queries, ask(lab, *queries), strict=True) if not found] == []


def test_a_lost_gpu_is_one_message_and_its_return_another(lab, with_discord):
    before = len(heard(lab))
    lab.root("gpu02", "touch /etc/lab/lost-1")
    (alarm,) = eventually("the message", lambda: heard(lab)[before:], 400)
    assert "gpu02 takes no jobs: rackwright health: GPU 0000:02:00.0 is lost" in alarm
    lab.root("gpu02", "rm /etc/lab/lost-1")
    eventually("the resume", lambda: lab.drain_reason("gpu02") == "none")
    eventually("the second message", lambda: heard(lab)[before + 1 :], 400)
    assert "GPU 1" in lab.user("ada", "srun -w gpu02 --gres=gpu:2 nvidia-smi -L", "head").stdout
    (_, relief) = heard(lab)[before:]
    assert relief.startswith("lab: NodeDrained is over") and "gpu02" in relief


def test_a_powered_off_node_is_one_message_and_its_return_another(lab, with_discord):
    before = len(heard(lab))
    lab.hang_up("gpu02")
    rackwright("lab", "power", "off", "gpu02")
    eventually("Slurm to notice", lambda: lab.drain_reason("gpu02") == "Not responding", 600)
    time.sleep(100)  # long enough for a second alert
    (alarm,) = heard(lab)[before:]
    assert "gpu02 does not answer" in alarm
    rackwright("lab", "power", "on", "gpu02")
    eventually("the resume", lambda: lab.drain_reason("gpu02") == "none", 400)
    eventually("the second message", lambda: heard(lab)[before + 1 :], 400)
    assert lab.user("ada", "srun -w gpu02 --gres=gpu:1 hostname", "head").stdout == "gpu02\n"
    (_, relief) = heard(lab)[before:]
    assert relief.startswith("lab: NodeDown is over") and "gpu02" in relief


def test_a_fatal_xid_needs_a_reset_and_a_broken_gpu_is_retired(lab):
    def xid(number):
        lab.root("gpu01", f"echo 'NVRM: Xid (PCI:0000:01:00): {number}, pid=1' >/dev/kmsg")
        return lab.root("gpu01", "node-health", status=None).stdout

    assert xid(31) == ""
    assert "GPU 0000:01:00.0 had Xid 48" in xid(48)
    lab.root("gpu01", "dmesg --clear; ! node-health && gpu-reset 0000:01:00.0 && node-health")
    assert "Xid 79" in xid(79)
    eventually("the drain", lambda: "Xid 79" in lab.drain_reason("gpu01"))

    def retire(inventory):
        inventory["nodes"][1]["gpus"][0]["retired"] = {"gpu01": "0000:01:00.0"}

    neighbour = lab.start_job("grace", "-w gpu02 --gres=gpu:1", node="head")
    variant = lab.variant(retire)
    rackwright("deploy", variant, "--yes")
    eventually("the resume", lambda: lab.drain_reason("gpu01") == "none")
    assert lab.job_state(neighbour, "head") == "RUNNING"
    lab.cancel(neighbour, node="head")
    job = f"srun -w gpu01 --gres=gpu:1 sh -c '{OPENABLE}'"
    assert lab.user("ada", job, "head").stdout == "/dev/nvidia1\n"
    rackwright("verify", variant, "--limit", "gpu01")
    lab.root(
        "gpu01", "touch /etc/lab/lost-0; systemctl restart rackwright-gpus slurmd; node-health"
    )
    assert "/dev/nvidia1" in lab.user("ada", job, "head").stdout

    lab.root("gpu01", "rm /etc/lab/lost-0; gpu-reset 0000:01:00.0")
    lab.deploy()
    assert lab.drain_reason("gpu01") == "none"
    assert "GPU 1" in lab.user("ada", "srun -w gpu01 --gres=gpu:2 nvidia-smi -L", "head").stdout


def test_a_maintenance_window_silences_its_nodes_until_it_ends(lab):
    def silences():
        login = "admin:$(cat /etc/rackwright/monitoring/password)"
        ask = f"amtool --alertmanager.url=http://{login}@127.0.0.1:9093 silence query -o json"
        return [item["matchers"][0]["value"] for item in json.loads(lab.root("head", ask).stdout)]

    rackwright("maintenance", "book", lab.site, "--lab", "--start", "now", "--limit", "gpu02")
    assert silences() == ["gpu02"]
    rackwright("maintenance", "run", lab.site, "--lab", "--yes")
    assert silences() == []


def test_gathered_logs_are_bounded(lab):
    lab.user("ada", "logger from ada", "gpu02")
    eventually("the line", lambda: "from ada" in lab.root("head", f"{LOGS} _HOSTNAME=gpu02").stdout)
    assert "from ada" not in lab.user("grace", LOGS, "head", status=None).stdout
    # Closed files, as a flood would leave them.
    old = "nodes@0000000000000000000000000000000$n-000000000000000$n-000600000000000$n.journal"
    fill = f"for n in 1 2 3; do cp nodes.journal {old}; fallocate -l 100M {old}; done"
    lab.root("head", f"cd /var/log/journal/remote; {fill}")

    def size():
        return int(lab.root("head", "du -sm /var/log/journal/remote").stdout.split()[0])

    eventually("the trim", lambda: size() <= 128)
    assert "from ada" in lab.root("head", f"{LOGS} _HOSTNAME=gpu02").stdout


def test_the_file_browser_acts_as_the_user(lab):
    client = shlex.quote(Path(__file__).with_name("cockpit_client.py").read_text())
    lab.root("head", "echo ada:correct-horse | chpasswd; echo mine >~ada/a; echo hers >~grace/a")

    def read(password, path):
        return lab.root("head", f"python3 -c {client} ada {password} {path}").stdout

    assert read("correct-horse", "/home/ada/a") == "mine\n"
    assert read("correct-horse", "/home/grace/a") == "403\n"
    assert read("wrong", "/home/ada/a") == "401\n"
    assert statuses(lab.command("plan", "--limit", "head")) == {"head": "unchanged"}
