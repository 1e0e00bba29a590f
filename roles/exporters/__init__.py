"""What each node tells Prometheus: its own figures, its GPUs', and on the head Slurm's."""

from collections.abc import Iterator

from rackwright.model import Cluster, Node
from rackwright.model.drivers import nvlink_switch
from rackwright.model.kubernetes import is_member
from rackwright.model.monitoring import DCGM_PORT, FOLDER, NODE_PORT, Monitoring, monitoring_of
from rackwright.model.scratch import Scratch
from rackwright.rolekit import daemons
from rackwright.rolekit.contributions import Contribution, MetricsProgram, Port, ScrapeTarget
from rackwright.rolekit.node_choice import GPU_NODES
from rackwright.rolekit.passwords import EXPORTERS, web_config
from rackwright.rolekit.resources import File, Package, Phase, Resource, Service
from rackwright.rolekit.templates import LIBRARY, node_program, template

UNIT = "prometheus-node-exporter"
DCGM = "nvidia-dcgm-exporter"
_TEXTS = "rackwright-metrics"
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
    if monitoring.dcgm_exporter:
        yield Port(DCGM_PORT, "dcgm-exporter", on=GPU_NODES)
        renaming = {"metric_relabel_configs": _dcgm_renaming()}
        yield ScrapeTarget(
            "dcgm", DCGM_PORT, EXPORTERS, names_nodes=True, settings=renaming, on=GPU_NODES
        )


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    if not (monitoring := monitoring_of(cluster)):
        return
    yield Package("node-exporter")
    # Only the hash of 256 random bits, so every exporter's user may read it.
    yield File(_WEB_CONFIG, web_config(cluster.name, EXPORTERS))
    unmeasured = ["/dev", "/proc", "/run", "/sys"]
    if is_member(cluster, node):
        unmeasured.append("/var/lib/kubelet/pods")
    unmeasured.append(cluster.section(Scratch).path.replace("+", "[+]") + "/job-tmp")
    watched = "|".join(_daemons(cluster, node, monitoring))
    flags = [
        f"--web.listen-address={node.address or ''}:{NODE_PORT}",
        f"{node.system.node_exporter_web_flag}={_WEB_CONFIG}",
        "--collector.disable-defaults",
        *(f"--collector.{name}" for name in _COLLECTORS.split()),
        f"--collector.textfile.directory=/run/{_TEXTS}",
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
    command = " ".join([loop, f"/run/{_TEXTS}/{name}.prom", path, *program.arguments])
    folder = (f"RuntimeDirectory={_TEXTS}", "RuntimeDirectoryPreserve=yes")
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


def _daemons(cluster: Cluster, node: Node, monitoring: Monitoring) -> list[str]:
    """Those whose absence raises an alert."""
    is_head, servers = node is cluster.head, map(cluster.server_of, cluster.mounts.values())
    runs = {
        node.system.services["chrony"]: True,
        "munge": node.has_slurm,
        "slurmd": node.runs_slurm_jobs,
        "slurmctld|slurmdbd|mariadb": is_head and node.has_slurm,
        "containerd|kubelet|rackwright-(pod-network|kube-ledger)": is_member(cluster, node),
        "slurmctld": node.has_role("backup-head"),
        "grafana-server": is_head and getattr(monitoring, "grafana", None),
        "nfs-server": node in servers,
        "nvidia-fabricmanager": nvlink_switch(node),
        DCGM: node.gpus and monitoring.dcgm_exporter,
        "rackwright-(gateway|borrowers|matrix)": True,
    }
    return [name for name, is_there in runs.items() if is_there]
