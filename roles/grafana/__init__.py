"""Grafana on the head, from its maker's repository, with dashboards and no guest access."""

from collections.abc import Iterator

from rackwright.common.errors import Problem
from rackwright.model import Cluster, Node
from rackwright.model.monitoring import FOLDER, PROMETHEUS
from rackwright.model.sources import Mirror, Repository
from rackwright.rolekit import daemons, repositories
from rackwright.rolekit.contributions import BackupPath, Contribution, Daemon, OpenTo, Port
from rackwright.rolekit.node_choice import Nodes
from rackwright.rolekit.passwords import MONITORING, as_json
from rackwright.rolekit.resources import Content, File, Package, Resource, Secret, Service
from rackwright.rolekit.templates import template
from rackwright.roles.grafana.dashboards import SOURCE, dashboards
from rackwright.roles.grafana.settings import GrafanaKey, grafana_of

APPLIES_TO = Nodes("head")
SECTIONS = {"monitoring": GrafanaKey}
UNIT = "grafana-server"
_REPOSITORIES = {"deb": "https://apt.grafana.com", "rpm": "https://rpm.grafana.com"}


def contribute(cluster: Cluster) -> Iterator[Contribution]:
    # The database holds Grafana's users, and the dashboards that they have made.
    yield BackupPath("/var/lib/grafana/grafana.db", UNIT)
    if grafana := grafana_of(cluster):
        yield Daemon(UNIT)
        open_to = OpenTo.USERS if grafana.public else OpenTo.CLUSTER
        yield Port(grafana.port, "Grafana", open_to, set_by=("monitoring", "grafana", "port"))


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    if not (grafana := grafana_of(cluster)):
        return
    maker = _REPOSITORIES[node.system.package_format]
    mirror = (grafana.mirror or Mirror(url=maker)).model_dump(exclude_none=True)
    source = Repository(**mirror, suite="stable", components=["main"])
    key = None if grafana.mirror else f"{maker}/gpg.key"
    yield from repositories.repository(cluster, node, "grafana", source, key)
    yield Package("grafana")

    def private_file(path: str, content: Content) -> File:
        return File(path, content, 0o640, group="grafana", restarts=(UNIT,))

    yield private_file(f"{FOLDER}/grafana-password", (Secret("grafana_password", generated=False),))
    yield private_file(f"{FOLDER}/grafana-prometheus-password", (MONITORING,))
    prometheus = {
        "name": "Prometheus",
        **SOURCE,
        "access": "proxy",
        "url": f"http://{PROMETHEUS}",
        "isDefault": True,
        "basicAuth": True,
        "basicAuthUser": "admin",
        "secureJsonData": {"basicAuthPassword": f"$__file{{{FOLDER}/grafana-prometheus-password}}"},
    }
    provider = {"name": "rackwright", "type": "file", "options": {"path": f"{FOLDER}/dashboards"}}
    for folder, listed in (
        ("datasources", {"datasources": [prometheus]}),
        ("dashboards", {"providers": [provider]}),
    ):
        path = f"/etc/grafana/provisioning/{folder}/rackwright.yaml"
        yield private_file(path, as_json({"apiVersion": 1, **listed}))
    for name, dashboard in dashboards(cluster).items():
        yield File(f"{FOLDER}/dashboards/{name}.json", as_json(dashboard))
    settings = template(__file__, "unit.conf.j2", grafana=grafana, folder=FOLDER)
    yield File(f"/etc/systemd/system/{UNIT}.service.d/rackwright.conf", settings, restarts=(UNIT,))
    yield Service(UNIT, ready=daemons.listens(f"127.0.0.1:{grafana.port}"))


def validate(cluster: Cluster) -> Iterator[Problem]:
    if (grafana := grafana_of(cluster)) and grafana.mirror:
        place = ("monitoring", "grafana", "mirror")
        yield from repositories.check_key(cluster, place, grafana.mirror.key)
