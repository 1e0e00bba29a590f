"""Prometheus on the head: what it scrapes, its rules, and how much it keeps."""

from collections.abc import Iterator

from rackwright.common.errors import Problem
from rackwright.model import Cluster, Node
from rackwright.model.monitoring import (
    ALERTMANAGER,
    ASK_PROGRAM,
    FOLDER,
    PROMETHEUS,
    PROMETHEUS_PORT,
    Monitoring,
    monitoring_of,
)
from rackwright.model.units import DAY, UNLIMITED
from rackwright.rolekit import daemons, prerequisites
from rackwright.rolekit.contributions import BackupPath, Contribution, Port, ScrapeTarget
from rackwright.rolekit.node_choice import ALL_BUT_GATEWAYS, Nodes
from rackwright.rolekit.passwords import MONITORING, as_yaml, basic_auth, web_config
from rackwright.rolekit.resources import File, Package, Resource
from rackwright.rolekit.templates import node_program
from rackwright.roles.prometheus import rules

APPLIES_TO = ALL_BUT_GATEWAYS
SECTIONS = {"monitoring": Monitoring}
UNIT = "prometheus"
_SITE_RULES = "site-*.yml"


def contribute(cluster: Cluster) -> Iterator[Contribution]:
    # The alert rules that the site wrote by hand.
    yield BackupPath(f"{FOLDER}/{_SITE_RULES}", UNIT)
    if monitoring_of(cluster):
        yield Port(PROMETHEUS_PORT, "Prometheus", on=Nodes(cluster.head))


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    monitoring = monitoring_of(cluster)
    if not monitoring or node is not cluster.head:
        return
    yield Package("prometheus")
    config, web = f"{FOLDER}/prometheus.yml", f"{FOLDER}/prometheus-web.yml"
    # A reload keeps the alerts that are open.
    yield File(config, as_yaml(_config(cluster)), 0o640, group=UNIT, reloads=(UNIT,))
    yield File(f"{FOLDER}/rules.yml", rules.file_text(cluster, monitoring.alerts), reloads=(UNIT,))
    yield File(web, web_config(cluster.name, MONITORING), 0o640, group=UNIT)
    yield File(f"{FOLDER}/password", (MONITORING,), 0o600)
    yield File(ASK_PROGRAM, node_program(__file__, "ask_prometheus.py"), 0o755)
    flags = [
        f"--config.file={config}",
        f"--web.config.file={web}",
        f"--web.listen-address={PROMETHEUS}",
        "--storage.tsdb.path=/var/lib/prometheus/metrics2",
        f"--storage.tsdb.retention.time={min(monitoring.keep, 36_500 * DAY)}s",
        f"--storage.tsdb.retention.size={monitoring.metrics_disk}MB",
        "--rules.alert.for-grace-period=1m",
    ]
    yield from daemons.packaged(UNIT, "/usr/bin/prometheus", *flags, ready=PROMETHEUS)


def validate(cluster: Cluster) -> Iterator[Problem]:
    monitoring = cluster.section(Monitoring)
    for key in ("delay", "idle_gpu"):
        if getattr(monitoring.alerts, key) == UNLIMITED:
            yield Problem(("monitoring", "alerts", key), "it has to end", "give a time, like 2h")
    for key in ("metrics_disk", "logs_disk"):
        if getattr(monitoring, key) < 128:
            yield Problem(("monitoring", key), "one file would be larger", "give 128M or more")
    if monitoring_of(cluster):
        yield from rules.validate(cluster, monitoring.alerts)
        yield from _repeated_jobs(cluster)
        yield from prerequisites.check_repository(cluster, ("monitoring",), [cluster.head], UNIT)


def _repeated_jobs(cluster: Cluster) -> Iterator[Problem]:
    """Finds scrape jobs that share a name, with which Prometheus would not start."""
    owners: dict[str, str] = {}
    for role, target in cluster.contributions(ScrapeTarget):
        if target.job in owners:
            cause = (
                f"{target.origin}: the role {owners[target.job]} has the job {target.job} already"
            )
            yield Problem(("site_roles",), cause, "give the scrape target another name")
        owners[target.job] = role


def _config(cluster: Cluster) -> dict[str, object]:
    jobs = [_job(cluster, target) for _, target in cluster.contributions(ScrapeTarget)]
    receiver = {"static_configs": [{"targets": [ALERTMANAGER]}]}
    return {
        "global": {"scrape_interval": "15s", "evaluation_interval": "15s"},
        "rule_files": ["rules.yml", _SITE_RULES],
        "alerting": {"alertmanagers": [receiver | {"basic_auth": basic_auth(MONITORING)}]},
        "scrape_configs": jobs,
    }


def _job(cluster: Cluster, target: ScrapeTarget) -> dict[str, object]:
    job: dict[str, object] = {"job_name": target.job}
    if target.password:
        job["basic_auth"] = basic_auth(target.password)
    if target.names_nodes:
        job["honor_labels"] = True
    job["static_configs"] = [
        {"targets": [f"{node.address or node.name}:{target.port}"], "labels": {"node": node.name}}
        for node in cluster.nodes_with(target)
    ]
    return job | target.settings
