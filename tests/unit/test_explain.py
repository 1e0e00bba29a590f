import json
from pathlib import Path

import pytest

from rackwright.api import Port, Service
from rackwright.blueprints.explain import Explainer
from rackwright.engine.session import Session
from tests import snapshot
from tests.support import ROOT, example, save

EVERYTHING = ROOT / "tests/sites/everything"


@pytest.fixture
def explain(cli):
    def ask(host, subject, inventory=EVERYTHING):
        status, output, _ = cli("explain", inventory, host, subject, "--json")
        assert status == 0
        return json.loads(output)["found"]

    return ask


def declaring_line(answer):
    place = answer["declared"]
    return Path(place["file"]).read_text().splitlines()[place["line"] - 1]


@pytest.mark.parametrize(
    ("host", "subject", "role", "line", "sources"),
    [
        ("hgx1", "/etc/slurm/cgroup.conf", "slurmd", "cgroup.conf", ["slurmd/cgroup.conf.j2"]),
        ("hgx1", "//etc/./slurm/prolog/", "slurmd", "File(", ["slurmd/node/run-hooks.sh"]),
        ("head", "/etc/slurm/slurmdbd.conf", "slurmdbd", "File(", ["slurmdbd/slurmdbd.conf.j2"]),
        (
            "head",
            "/etc/systemd/system/rackwright-backup.timer",
            "backup",
            "timer",
            ["backup/timer.j2"],
        ),
        (
            "head",
            "/etc/rackwright/monitoring/rules.yml",
            "prometheus",
            "rules.yml",
            ["alerts/alerts.yml", "exporters/alerts.yml", "health/alerts.yml"],
        ),
        ("head", "prometheus", "prometheus", "daemons.packaged", []),
        ("head", "/home", "mounts", "Service(unit", []),
        ("head", "/etc/needrestart/conf.d/rackwright.conf", "base", "ManagedPath", []),
        ("login", "9443/tcp", "file_browser", "Port(", []),
    ],
)
def test_it_names_the_role_the_line_and_the_source(explain, host, subject, role, line, sources):
    first, *_ = explain(host, subject)
    assert first["role"] == role and line in declaring_line(first)
    assert first["sources"] == [str(ROOT / "roles" / source) for source in sources]


def test_a_sites_role_is_explained_like_ours(explain, tmp_path):
    role = ROOT / "docs/example-role/memcached"
    inventory = save(tmp_path, example() | {"site_roles": [str(role)]})
    (step,) = explain("gpu02", "/etc/rackwright/health.d/70-memcached", inventory)
    assert step["sources"] == [str(role / "health.sh.j2")] and "health_step" in declaring_line(step)
    (port,) = explain("gpu02", "11211", inventory)
    assert (port["role"], port["chosen_by"]) == ("memcached", "memcached.port")


def test_a_folder_that_a_task_makes_is_explained(explain):
    (found,) = explain("login", "/data/imagenet/train", ROOT / "inventories/a100-cephfs")
    assert (found["name"], found["role"]) == ("/data/imagenet", "folders")


@pytest.mark.parametrize("inventory", snapshot.INVENTORIES, ids=lambda folder: folder.name)
def test_all_that_a_deploy_writes_or_starts_has_an_answer(inventory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cluster = snapshot.load_copy(inventory)
    folders = {role.name: role.folder for role in cluster.roles}
    for node in cluster.group_leaders:
        declared = Session(cluster, sudo_password="unused").run_for(node.name)
        host = snapshot.bare_host(declared, probes_answer=True)
        # The node has all that makes a role adapt to it.
        host.listings |= {"/etc/needrestart/conf.d": [], "/etc/cloud/cloud.cfg.d": []}
        host.listings["/etc/apt/apt.conf.d"] = ["50unattended-upgrades"]
        planned = snapshot.planned_for(cluster, node, host).planned
        owners = {
            step["path"]: change.role
            for change in planned
            for kind, step in change.steps
            if kind in ("write", "directory")
        }
        owners |= {service.unit: role for role, service in declared.blueprint.of_type(Service)}
        owners |= {str(port.number): role for role, port in cluster.contributions_on(node, Port)}
        explainer = Explainer(cluster, node, {})
        for subject, role in owners.items():
            first, *_ = explainer.explain(subject)
            assert (first.name, first.role) == (subject, role)
            assert Path(first.origin.file).is_relative_to(folders[role]), subject


@pytest.mark.parametrize(
    ("host", "subject", "said"),
    [
        ("hgx2", "/etc/hosts", "did you mean 'hgx1'?"),
        ("head", "slurm.conf", "did you mean /etc/slurm/slurm.conf?"),
        ("gate", "slurmd", "manages no 'slurmd' on gate"),
        ("head", "6818", "manages no '6818' on head"),
        ("head", "/etc/hosts/below", "manages no"),
        ("head", "/", "manages no"),
        ("head", "", "manages no"),
        ("head", "\x1b[2J[", "manages no '\\x1b[2J['"),
    ],
)
def test_what_is_not_ours_is_said_so(cli, host, subject, said):
    status, output, errors = cli("explain", EVERYTHING, host, subject)
    assert (status, output) == (1, "") and said in errors


def test_the_text_reads_like_the_json(cli):
    status, output, _ = cli("explain", EVERYTHING, "hgx1", "/etc/slurm/gres.conf")
    assert status == 0
    assert output.startswith("file /etc/slurm/gres.conf\n  role:      gres\n  declared:  /")
    assert output.endswith("  note:      a change waits until the node has no jobs\n")
