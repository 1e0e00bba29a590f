"""A site's role brings what ours do, and `check` tells of its slips."""

import dataclasses
import importlib.util
import sys

import pytest
import yaml

from rackwright import api
from rackwright.blueprints.blueprint import build
from rackwright.blueprints.render import without_secrets
from rackwright.inventory.load import check
from rackwright.roles.firewall.openings import public_ports
from tests.support import ROOT, save

EXAMPLE = ROOT / "docs/example-role/memcached"
MONITORING = "/etc/rackwright/monitoring"
DECLARE, CONTRIBUTE = "def declare(cluster, node):\n    ", "def contribute(cluster):\n    "


@pytest.fixture
def with_role(lab_inventory, tmp_path):
    """The lab's inventory with a role of this code, which starts on line 2 of its file."""

    def make(code, **sections):
        save(tmp_path / "own", f"from rackwright.api import *\n{code}\n", "__init__.py")
        return lab_inventory | {"site_roles": ["own"], **sections}

    return make


def files(cluster, name):
    declared = build(cluster, cluster.by_name[name]).of_type(api.File)
    return {file.path: without_secrets(file.content) for _, file in declared}


def test_the_example_reaches_every_collector(lab_inventory, cluster_from):
    keys = {"site_roles": [str(EXAMPLE)], "memcached": {"port": 11300}, "monitoring": {}}
    cluster = cluster_from(lab_inventory | keys)
    head, login, gpu = (files(cluster, name) for name in ("head", "login", "gpu01"))
    exporter = "/etc/systemd/system/prometheus-node-exporter.service.d/rackwright.conf"
    assert "|memcached).service" in gpu[exporter] and "memcached" not in head[exporter]
    assert "/11300" in gpu["/etc/rackwright/health.d/70-memcached"]
    assert "/11300" in gpu["/usr/local/lib/rackwright/memcached-metrics"]
    rules = yaml.safe_load(head[f"{MONITORING}/rules.yml"])["groups"][0]["rules"]
    assert (rules[-1]["alert"], rules[-1]["for"]) == ("CacheTooSmall", "120s")
    guide = login["/usr/local/share/cluster-guide/guide.md"]
    assert guide.index("## Running jobs") < guide.index(":11300") < guide.index("## Why did")
    assert not any("memcached" in path for path in {*head, *login})


def test_the_examples_port_can_clash(lab_inventory, mistakes):
    keys = {"site_roles": [str(EXAMPLE)], "memcached": {"port": 6818}}
    (finding,) = mistakes(lab_inventory | keys)
    assert finding.cause == "slurmd already listens on port 6818 of gpu01"
    assert finding.key == "memcached.port"


def test_a_roles_checks_get_its_section_though_they_import_it_again(
    lab_inventory, cluster_from, monkeypatch
):
    keys = {"site_roles": [str(EXAMPLE)], "memcached": {"port": 11300}}
    cluster = cluster_from(lab_inventory | keys)
    spec = importlib.util.spec_from_file_location("again", EXAMPLE / "__init__.py")
    monkeypatch.setitem(sys.modules, "again", again := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(again)
    assert cluster.section(again.Memcached).port == 11300


def test_the_firewall_prometheus_and_the_backup_collect_from_a_sites_role(with_role, cluster_from):
    code = """
APPLIES_TO = Nodes("login", "compute")
def contribute(cluster):
    yield Port(8443, "the wiki", OpenTo.USERS, on=Nodes("login"))
    yield Port(8444, "its workers")
    yield ScrapeTarget("wiki", 8444, settings={"metrics_path": "/m"}, on=Nodes("compute", "head"))
    yield GuideRule("Wiki", "Pages are public.")
"""
    cluster = cluster_from(with_role(code, monitoring={}))
    assert [public_ports(cluster, node) for node in cluster.nodes] == [(), (8443,), (), ()]
    config = files(cluster, "head")[f"{MONITORING}/prometheus.yml"]
    job = yaml.safe_load(config)["scrape_configs"][-1]
    targets = [entry["targets"] for entry in job.pop("static_configs")]
    assert targets == [["192.0.2.3:8444"], ["192.0.2.4:8444"]]
    assert job == {"job_name": "wiki", "metrics_path": "/m"}
    assert (
        "Pages are public." in files(cluster, "login")["/usr/local/share/cluster-guide/rules.txt"]
    )


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        (CONTRIBUTE + "yield Port(9100, 'mine')", "__init__.py:3: the node exporter already"),
        (CONTRIBUTE + "yield ScrapeTarget('node', 1)", "exporters has the job node already"),
        (CONTRIBUTE + "yield AlertRules('groups: []')", "__init__.py:3: these alert rules are no"),
        (CONTRIBUTE + "yield AlertRules('- alert: A')", "an alert rule is not whole"),
        ("APPLIES_TO = Nodes('logn')", "did you mean 'login'"),
        (
            DECLARE + "if node.name == 'gpu02': yield File('/etc/hosts', '')",
            "roles base and own both declare path /etc/hosts on gpu02",
        ),
        (DECLARE + "yield File('/etc/a', str(1 / (node.name != 'gpu02')))", "ZeroDivisionError"),
        (DECLARE + "yield File('/etc/slurm', '')", "own declares /etc/slurm as a file"),
        (DECLARE + "yield File('/etc/hostname/a/b', '')", "own puts something inside it"),
        (DECLARE + "yield File('/etc/a', b'bytes')", "the content of /etc/a is not text"),
        (DECLARE + "yield File('/etc/a', '', '0644')", ":3: the mode of /etc/a is not a number"),
        (DECLARE + "yield daemons.own('a', 'A', 'a')", "the role own declared <generator"),
        (DECLARE + "yield File('/etc/a', None)", "the content of /etc/a is not text"),
        (DECLARE + "yield File('/etc/a\\nb', '')", "a role declared the path"),
    ],
)
def test_check_refuses(with_role, mistakes, code, cause):
    (finding,) = mistakes(with_role(code, monitoring={}))
    assert cause in finding.cause


@pytest.mark.parametrize(
    "code",
    [
        CONTRIBUTE + "yield Port(70000, 'mine')",
        CONTRIBUTE + "yield Port(8000, 'mine', on='login')",
        CONTRIBUTE + "yield Port(8000, 'mine', 'users')",
        CONTRIBUTE + "yield GuideSection('Hi', 'trouble')",
        CONTRIBUTE + "yield Daemon('a|b')",
        CONTRIBUTE + "yield Daemon('a.service')",
        "APPLIES_TO = Nodes(['head', 'login'])",
        CONTRIBUTE + "yield BackupPath('/srv/../etc')",
        CONTRIBUTE + "yield GuideSection(lambda: 1 / 0)",
        "APPLIES_TO = Nodes(\n    lambda node: True)",
    ],
)
def test_a_broken_role_is_named_with_no_traceback(with_role, cli, tmp_path, code):
    status, _, errors = cli("check", save(tmp_path, with_role(code)))
    assert status == 1 and str(tmp_path / "own") in errors


@pytest.mark.parametrize(
    ("code", "cause", "fix"),
    [
        ("def declares(cluster, node): ...", "takes no notice of declares", "mean declare?"),
        ("def contributions(cluster): ...", "no notice of contributions", "mean contribute?"),
        ("def applies_to(cluster, node): ...", "no notice of applies_to", "mean APPLIES_TO?"),
        ("SECTION = {}", "no notice of SECTION", "mean SECTIONS?"),
        ("APPLIES_TO = 'login'", "applies to every node", 'Nodes("login")'),
        (
            DECLARE + "yield SlurmSetting('A', 'b')",
            "__init__.py:3: a SlurmSetting from declare has no effect",
            "from contribute",
        ),
        (
            "def validate(cluster):\n    yield Daemon('a')",
            "Daemon from validate",
            "from contribute",
        ),
        (CONTRIBUTE + "yield [Daemon('munge')]", "a list from contribute", "yield from"),
        (CONTRIBUTE + "yield Daemon('php8.4-fpm')", "no role declares", "Service('php8.4-fpm'"),
        (
            "APPLIES_TO = Nodes('login')\n" + CONTRIBUTE + "yield BackupPath('/srv/a')",
            "a backup reads only the head",
            "keep that data on the head",
        ),
        (DECLARE + "yield File('/etc/a', '', 644)", "mode=644 means -w----r-T", "mode=0o644"),
        (DECLARE + "yield File('/etc/a', '', restarts='munge')", "take a tuple", '("NAME",)'),
        (CONTRIBUTE + "yield File('/etc/a', '')", ":3: a File from contribute", "from declare"),
        (
            DECLARE + "yield File('/etc/a', '', restarts=('slurmdd',))",
            "__init__.py:3: /etc/a is to restart or reload slurmdd",
            "Service('slurmdd', site_owned=True)",
        ),
        (
            DECLARE + "if node is cluster.head: yield File('/etc/a', '', reloads=('slurmd',))",
            "no role declares on the nodes that get the file",
            "correct the name",
        ),
    ],
)
def test_check_warns(with_role, tmp_path, code, cause, fix):
    (warning,) = check(save(tmp_path, with_role(code))).warnings
    assert cause in warning.cause and fix in warning.fix


@pytest.mark.parametrize(
    "code",
    [
        "def _declares(): ...\ndef helper(): ...\nPORT = 1",
        "def declare_files(): ...\n" + DECLARE + "yield File('/etc/a', '', restarts=('slurmd',))",
        DECLARE + "yield File('/etc/a/', '', restarts=('a',)); yield Service('a', borrowed=True)",
    ],
)
def test_an_honest_role_gets_no_warning_and_renders(with_role, cli, tmp_path, code):
    inventory = save(tmp_path, with_role(code))
    assert cli("render", inventory, "--out", tmp_path / "out")[::2] == (0, "")


def test_the_released_names_of_renamed_fields_still_work():
    file, service = api.File("/a", "", lighter=max), api.Service("a", borrowed=True)
    assert (file.lighter, file.reload_suffices) == (max, max)
    assert (service.borrowed, service.site_owned) == (True, True)
    assert not dataclasses.replace(service, borrowed=False).site_owned
