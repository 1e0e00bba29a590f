"""What monitoring declares, and what `status` and `usage` print."""

import csv
import json

import pytest
import yaml

from rackwright.api import File
from rackwright.blueprints.blueprint import build
from rackwright.cli import status_screen
from rackwright.common.errors import RackwrightError
from rackwright.files import slurm_state
from rackwright.inventory.load import check
from rackwright.lab.scale import scale_down
from rackwright.rolekit.resources import Service
from rackwright.usage import formats, question
from rackwright.usage.report import arrange
from rackwright.verify.problems import Problem
from tests.support import ROOT, example, save

SUMS = {
    "since": "2026-03-01T00:00:00+01:00",
    "until": "2026-03-02T00:00:00+01:00",
    "users": [["ada", "", 5400, 2, 600], ["=cmd|<b>\x1b", "", 1800, 0, 0]],
    "types": {"a100": [7200, 2, 600]},
    "days": {"2026-03-01": 7200},
}


def test_nothing_is_installed_without_the_section(lab_inventory, cluster_from):
    def roles(inventory):
        cluster = cluster_from(inventory)
        # Slurm's logs are rotated in any case, so only what runs as a daemon counts.
        return {role for role, _ in build(cluster, cluster.head).of_type(Service)}

    added = roles(lab_inventory | {"monitoring": {}}) - roles(lab_inventory)
    assert added == {"exporters", "prometheus", "alerts", "logs"}


def test_a_sites_own_monitoring_section_stays_its_own(lab_inventory, cluster_from, tmp_path):
    role = "from rackwright.api import Line, Section\nclass Mine(Section):\n url: Line = ''\n"
    save(tmp_path / "prometheus", f"{role}SECTIONS = {{'monitoring': Mine}}", "__init__.py")
    cluster = cluster_from(lab_inventory | {"site_roles": "prometheus", "monitoring": {"url": "x"}})
    assert "package:prometheus" not in build(cluster, cluster.head).entries


def test_secrets_stay_on_the_head_and_private(cluster_from, cli, tmp_path):
    cluster = cluster_from(example("kubernetes-nas"))
    names = {secret.name for secret in build(cluster, cluster.nodes[1]).secrets()}
    assert not names & {"monitoring_password", "discord_webhook", "grafana_password"}
    for role, file in build(cluster, cluster.head).of_type(File):
        if role in ("prometheus", "alerts", "grafana") and "password" in repr(file.content):
            assert isinstance(file.content, str) or not file.mode & 0o004, file.path
    assert cli("render", tmp_path, "--out", tmp_path / "out")[0] == 0
    for path in (tmp_path / "out/master/etc/rackwright/monitoring/dashboards").iterdir():
        assert all(panel["targets"] for panel in json.loads(path.read_text())["panels"])
    config = (tmp_path / "out/master/etc/rackwright/monitoring/prometheus.yml").read_text()
    (job,) = yaml.safe_load(config)["scrape_configs"]
    assert [target["labels"]["node"] for target in job["static_configs"]] == list(cluster.by_name)


@pytest.mark.parametrize("name", ["kubernetes-nas", "a100-cephfs"])
def test_a_rehearsal_alerts_nobody(name):
    assert scale_down(check(ROOT / "inventories" / name)).inventory["monitoring"] == {"alerts": {}}


@pytest.mark.parametrize(
    ("monitoring", "cause"),
    [
        ({"alerts": {"email": "ops@example.org"}}, "no server"),
        ({"alerts": {"matrix": {"server": "https://a.example", "room": "#a:b"}}}, "room's id"),
        ({"alerts": {"delay": "unlimited"}}, "has to end"),
        ({"alerts": {"discord": "https://discord.example/1/token"}}, "is a secret"),
        ({"logs_disk": "1M"}, "larger"),
    ],
)
def test_mistakes(lab_inventory, mistakes, monitoring, cause):
    assert cause in mistakes(lab_inventory | {"monitoring": monitoring})[0].cause


def test_names_stay_text_in_every_report(lab_inventory, cluster_from):
    report = arrange(cluster_from(lab_inventory), SUMS)
    assert [(row.name, row.share) for row in report.groups] == [("vision", 0.75), ("(none)", 0.25)]
    assert "ada 1.5 75.0% 2 5 min" in " ".join(formats.as_table(report).split())
    assert "\x1b" not in formats.as_table(report)
    assert list(csv.reader(formats.as_csv(report).splitlines()))[2][1].startswith("'=cmd")
    assert "=cmd|&lt;b&gt;" in formats.as_html(report)
    empty = SUMS | {"users": [], "types": {}, "days": {"2026-03-01": 0}}
    assert "0 GPU-hours" in formats.as_html(arrange(cluster_from(lab_inventory), empty))


@pytest.mark.parametrize("text", ["14", "12-25", "unlimited", "2026-13-01", "; reboot"])
def test_an_unclear_time_is_refused(text):
    with pytest.raises(RackwrightError, match="is not a time"):
        question.moment(text)


def test_two_hundred_nodes_fit_one_screen(monkeypatch):
    def rows(command, *_):
        if command == "squeue":
            return [[f"user{n}", "PENDING", "cpu=1,gres/gpu=2"] for n in range(50)]
        well = [
            [f"gpu{n}", "mixed", "gpu:a100:8(S:0)", "gpu:a100:3(IDX:0-2)", "none"]
            for n in range(198)
        ]
        sick = [[f"old{n}", "idle+drain", "gpu:k80:2", "gpu:k80:0", 'a "fan', " b"] for n in (1, 2)]
        return well + sick if command == "sinfo" else []

    monkeypatch.setattr(slurm_state, "rows", rows)
    problems = [Problem(name, "a fan has failed") for name in ("old1", "old2")]
    screen = status_screen.screen("lab", ".", problems, slurm_state.nodes(), slurm_state.queue())
    lines = [" ".join(line.split()) for line in screen.splitlines()]
    assert len(lines) <= 24
    assert {"gpu[0-197] mixed", "a100 594 990 0", "k80 0 0 4"} <= set(lines)
    assert "On old[1-2], a fan has failed." in lines
    assert (
        'slurm_node_state{node="old1",state="idle+drain",reason="a \\"fan| b"} 1'
        in slurm_state.metrics()
    )


def test_a_node_that_the_controller_has_not_heard_from_is_not_in_service(monkeypatch):
    rows = [[name, state, "", "", "none"] for name, state in (("a", "unknown"), ("b", "idle"))]
    monkeypatch.setattr(slurm_state, "rows", lambda *_: rows)
    assert [node["in_service"] for node in slurm_state.nodes()] == [False, True]
