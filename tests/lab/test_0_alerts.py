"""Debian's own promtool and Alertmanager, natively, on the files that a deploy writes."""

import contextlib
import json
import shutil
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from base64 import b64encode
from pathlib import Path

import pytest
from aiosmtpd.controller import Controller

from rackwright.api import File, load
from rackwright.blueprints.blueprint import build
from rackwright.engine.changes import resolve
from rackwright.engine.vault import Vault
from rackwright.lab import image
from rackwright.model.monitoring import FOLDER
from rackwright.roles import alerts
from rackwright.roles.repair.node.repair import messages
from tests.lab.receivers import Receivers
from tests.support import ROOT, eventually, example, free_port, run, save
from tests.unit.test_guide import Inbox
from tests.unit.test_repair_parts import relapsed

pytestmark = pytest.mark.lab
PASSWORD = "a\"long'\\pass$word"
SERVICES = ("discord", "slack", "matrix", "email")
OLDER = pytest.param("bookworm", marks=pytest.mark.slow)


@pytest.fixture(scope="module", params=[OLDER, "trixie"])
def inside(request):
    """The words that run a program of that release, with a folder as its configuration."""
    packages = ("prometheus", "prometheus-alertmanager")
    root = image.cached(
        f"alerts-{request.param}", packages, lambda to: image.bootstrap(request.param, to, packages)
    )
    enter = f'mkdir -p $0{FOLDER} && mount --bind "$1" $0{FOLDER} && shift && exec chroot $0 "$@"'
    return ["unshare", "--mount", "sh", "-c", enter, root]


def write_files(folder, url="http://127.0.0.1:1", mail_port=1, site="lab", **monitoring):
    inventory = example(site)
    matrix = {"server": url, "room": "!room:example.org"}
    told = dict.fromkeys(("discord", "slack", "heartbeat"), True) | {"delay": "1s"}
    told |= {"matrix": matrix, "email": "ops@example.org"}
    inventory["monitoring"] = {"alerts": told} | monitoring
    inventory["mail"] = {"server": "127.0.0.1", "port": mail_port, "encryption": "none"}
    inventory["mail"]["sender"] = "lab@example.org"
    cluster = load(save(folder, inventory))
    vault = Vault(cluster)
    secrets = {f"{name}_webhook": f"{url}/{name}" for name in ("discord", "slack")}
    secrets |= {"heartbeat_url": f"{url}/heartbeat", "matrix_token": "syt_token"}
    secrets |= dict.fromkeys(("monitoring_password", "exporter_password"), PASSWORD)
    for name, value in secrets.items():
        vault.set(name, value.encode())
    for _, file in build(cluster, cluster.head).of_type(File):
        if Path(file.path).parent == Path(FOLDER):
            (folder / Path(file.path).name).write_bytes(resolve(file.content, vault))


def test_the_rules(inside, tmp_path):
    write_files(tmp_path, alerts={}, dcgm_exporter=True)
    shutil.copy(Path(__file__).with_name("rule_tests.yml"), tmp_path)
    run(*inside, tmp_path, "promtool", "check", "config", f"{FOLDER}/prometheus.yml")
    run(*inside, tmp_path, "amtool", "check-config", f"{FOLDER}/alertmanager.yml")
    run(*inside, tmp_path, "promtool", "test", "rules", f"{FOLDER}/rule_tests.yml")


@pytest.mark.parametrize("scheduler", ["slurm", "kubernetes"])
def test_the_same_rules_hold_for_the_nodes_of_either_scheduler(inside, tmp_path, scheduler):
    write_files(tmp_path, site="kubernetes-nas", alerts={})
    cases = Path(__file__).with_name("rule_tests.yml").read_text()
    cases = cases.replace("slurm_", f"{scheduler}_").replace("the Slurm or", "the scheduler's or")
    save(tmp_path, cases.replace("slurmd", "kubelet"), "rule_tests.yml")
    run(*inside, tmp_path, "promtool", "test", "rules", f"{FOLDER}/rule_tests.yml")


class Alertmanager:
    def __init__(self):
        self.address, self.inbox, self.heard = f"127.0.0.1:{free_port()}", Inbox(), []
        self.web = Receivers(0, lambda *said: self.heard.append(said))

    def post(self, alerts, password=PASSWORD):
        login = b64encode(f"admin:{password}".encode()).decode()
        headers = {"Content-Type": "application/json", "Authorization": f"Basic {login}"}
        url = f"http://{self.address}/api/v2/alerts"
        urllib.request.urlopen(urllib.request.Request(url, json.dumps(alerts).encode(), headers))

    def messages(self, service):
        if service == "email":
            return [f"{mail['Subject']}\n{mail.get_body().get_content()}" for mail in self.inbox]
        return [text for name, text in self.heard if name == service]

    def expect(self, count):
        eventually("messages", lambda: all(len(self.messages(s)) >= count for s in SERVICES), 90)
        time.sleep(5)  # more than two of the group's intervals
        assert [len(self.messages(service)) for service in SERVICES] == [count] * len(SERVICES)
        assert not self.web.refusals
        return [self.messages(service)[-1] for service in SERVICES]


@pytest.fixture
def manager(inside, tmp_path, monkeypatch):
    made, bridge_port = Alertmanager(), free_port()
    monkeypatch.setattr(alerts, "BRIDGE_PORT", bridge_port)
    smtp = Controller(made.inbox, "127.0.0.1", free_port())
    write_files(tmp_path, f"http://127.0.0.1:{made.web.server_port}", smtp.port)
    flags = [f"--config.file={FOLDER}/alertmanager.yml", f"--storage.path={FOLDER}/data"]
    flags += [f"--web.config.file={FOLDER}/alertmanager-web.yml", "--cluster.listen-address="]
    with contextlib.ExitStack() as stack:
        smtp.start()
        stack.callback(smtp.stop)
        threading.Thread(target=made.web.serve_forever, daemon=True).start()
        stack.callback(made.web.shutdown)
        for argv in (
            [*inside, tmp_path, alerts.UNIT, *flags, f"--web.listen-address={made.address}"],
            [sys.executable, ROOT / "roles/alerts/node/matrix_bridge.py", tmp_path / "matrix.json"],
        ):
            stack.callback(stack.enter_context(subprocess.Popen(argv)).kill)
        for port in (int(made.address.partition(":")[2]), bridge_port):
            eventually("a port", lambda port=port: listens(port), 60)
        made.bridge = f"http://127.0.0.1:{bridge_port}"
        yield made


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_a_node_that_the_repair_hands_over_is_one_message(manager, tmp_path, monkeypatch):
    monkeypatch.setattr(messages, "MONITORING_PASSWORD", save(tmp_path, PASSWORD, "password"))
    state, notices = relapsed().state, messages.Alerts(manager.address)
    drained = {"labels": {"alertname": "NodeDrained", "node": "n2"}}
    for _ in range(3):
        notices.update(state)
        manager.post([drained | {"annotations": {"summary": "n2 takes no jobs"}}])
    for text in manager.expect(1):
        assert "NodeNeedsAnAdmin" in text and "Tried: a reset" in text and "--repair 2" in text


def test_a_rack_is_one_message_and_its_return_another(manager):
    def rack(**more):
        hostile = "``` <!channel> @everyone & {{ 1 }} " + "é" * 300
        texts = {f"gpu{n:03}": "does not answer" if n else hostile for n in range(200)}
        return [
            {"labels": {"alertname": "NodeDown", "node": node}}
            | {"annotations": {"summary": f"{node} {text}"}, **more}
            for node, text in texts.items()
        ]

    for refused in (
        lambda: manager.post([], "wrong"),
        lambda: urllib.request.urlopen(manager.bridge, b"{}"),
    ):
        with pytest.raises(urllib.error.HTTPError, match="401"):
            refused()
    manager.web.throttled |= {"discord", "slack", "matrix"}
    manager.post([*rack()[:100], {"labels": {"alertname": "Heartbeat"}}])
    eventually("the heartbeat", lambda: manager.messages("heartbeat"))
    time.sleep(10)  # the next scrape finds the rest
    manager.post(rack())
    discord, *_ = told = manager.expect(1)
    for text in told:
        assert text.startswith("lab: NodeDown (200)\n") and "gpu001 does not answer" in text
        assert "{{ 1 }}" in text
    assert discord.count("```") == 2 and not manager.web.throttled

    manager.post(
        rack(startsAt="2020-01-01T00:00:00Z", endsAt=time.strftime("%FT%TZ", time.gmtime()))
    )
    for text in manager.expect(2):
        assert text.startswith("lab: NodeDown is over\n") and "gpu001" in text
