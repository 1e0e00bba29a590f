"""Prometheus's exporters: each node's own metrics, its GPUs', and on the head Slurm's."""

from collections.abc import Iterator

from rackwright.model import Cluster, Node
from rackwright.model.monitoring import DCGM_PORT, FOLDER, NODE_PORT, for_schedulers, monitoring_of
from rackwright.rolekit import daemons
from rackwright.rolekit.contributions import (
    AlertRules,
    Contribution,
    Daemon,
    MetricsProgram,
    PassingMounts,
    Port,
    ScrapeTarget,
)
from rackwright.rolekit.node_choice import GPU_NODES
from rackwright.rolekit.passwords import EXPORTERS, web_config
from rackwright.rolekit.resources import File, Package, Phase, Resource, Service
from rackwright.rolekit.templates import LIBRARY, beside, node_program, template

UNIT = "prometheus-node-exporter"
DCGM = "nvidia-dcgm-exporter"
_TEXTFILE_FOLDER = "rackwright-metrics"
_WEB_CONFIG = f"{FOLDER}/exporter-web.yml"
_COLLECTORS = (
    "cpu diskstats filesystem infiniband loadavg meminfo netdev stat systemd textfile time"
)
# dcgm-exporter's names for what we otherwise read with nvidia-smi, in the same units.
_FROM_DCGM = {
    "GPU_UTIL": "gpu_utilization_percent",
    "FB_USED": "gpu_memory_used_mebibytes",
    "GPU_TEMP": "gpu_temperature_celsius",
    "POWER_USAGE": "gpu_power_watts",
}


def contribute(cluster: Cluster) -> Iterator[Contribution]:
    if not (monitoring := monitoring_of(cluster)):
        return
    yield Port(NODE_PORT, "the node exporter")
    yield ScrapeTarget("node", NODE_PORT, EXPORTERS, names_nodes=True)
    yield AlertRules(_alert_rules(cluster), come_first=True)
    if monitoring.dcgm_exporter:
        yield Daemon(DCGM, on=GPU_NODES)
        yield Port(DCGM_PORT, "dcgm-exporter", on=GPU_NODES)
        renaming = {"metric_relabel_configs": _dcgm_renaming()}
        yield ScrapeTarget(
            "dcgm", DCGM_PORT, EXPORTERS, names_nodes=True, settings=renaming, on=GPU_NODES
        )


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    if not (monitoring := monitoring_of(cluster)):
        return
    yield Package("node-exporter")
    # The file holds only the hash of 256 random bits, so every exporter's user may read it.
    yield File(_WEB_CONFIG, web_config(cluster.name, EXPORTERS))
    unmeasured = ["/dev", "/proc", "/run", "/sys"]
    for _, mounts in cluster.contributions_on(node, PassingMounts):
        unmeasured.append(mounts.folder.replace("+", "[+]"))
    watched = "|".join(daemon.name for _, daemon in cluster.contributions_on(node, Daemon))
    flags = [
        f"--web.listen-address={node.address or ''}:{NODE_PORT}",
        f"{node.system.node_exporter_web_flag}={_WEB_CONFIG}",
        "--collector.disable-defaults",
        *(f"--collector.{name}" for name in _COLLECTORS.split()),
        f"--collector.textfile.directory=/run/{_TEXTFILE_FOLDER}",
        f"--collector.systemd.unit-include=({watched}).service",
        f"--collector.filesystem.mount-points-exclude=^({'|'.join(unmeasured)})",
    ]
    yield from daemons.packaged(
        UNIT, f"/usr/bin/{UNIT}", *flags, ready=f"{node.address or '127.0.0.1'}:{NODE_PORT}"
    )

    for _, program in cluster.contributions_on(node, MetricsProgram):
        yield from _collector(program)
    if node.gpus and monitoring.dcgm_exporter:
        yield Package("datacenter-gpu-manager-exporter")
        address = f"{node.address or ''}:{DCGM_PORT}"
        text = template(__file__, "dcgm.conf.j2", address=address, web_config=_WEB_CONFIG)
        yield File(f"/etc/systemd/system/{DCGM}.service.d/rackwright.conf", text, restarts=(DCGM,))
        yield Service(DCGM, Phase.GPUS)


def _collector(program: MetricsProgram) -> Iterator[Resource]:
    """A service that runs the program in a loop, and leaves its output for the node exporter."""
    name, loop = program.name, f"{LIBRARY}/keep-metrics"
    path = f"{LIBRARY}/{name}-metrics"
    yield File(loop, node_program(__file__, "keep-metrics.sh"), 0o755)
    yield File(path, program.text, 0o755)
    command = " ".join([loop, f"/run/{_TEXTFILE_FOLDER}/{name}.prom", path, *program.arguments])
    folder = (f"RuntimeDirectory={_TEXTFILE_FOLDER}", "RuntimeDirectoryPreserve=yes")
    unit = f"rackwright-{name}-metrics"
    yield from daemons.own(unit, f"Collect {name} metrics", command, *folder)


def _dcgm_renaming() -> list[dict[str, object]]:
    """Gives dcgm-exporter's readings our names, so that rules and dashboards work with either."""
    steps: list[dict[str, object]] = [
        {
            "source_labels": ["__name__"],
            "regex": f"DCGM_FI_DEV_{theirs}",
            "target_label": "__name__",
            "replacement": ours,
        }
        for theirs, ours in _FROM_DCGM.items()
    ]
    return [*steps, {"source_labels": ["UUID"], "target_label": "uuid"}]


def _alert_rules(cluster: Cluster) -> str:
    scheduler = "scheduler's" if cluster.pod_nodes else "Slurm"
    text = beside(__file__, "alerts.yml").replace("<scheduler>", scheduler)
    return for_schedulers(cluster, text)
