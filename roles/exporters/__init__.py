"""What each node tells Prometheus: its own figures, its GPUs', and on the head Slurm's."""

from collections.abc import Iterator

from rackwright.model import Cluster, Node
from rackwright.model.drivers import nvlink_switch
from rackwright.model.kubernetes import TOOL, is_member
from rackwright.model.monitoring import DCGM_PORT, FOLDER, NODE_PORT, Monitoring, monitoring_of
from rackwright.model.scratch import Scratch
from rackwright.rolekit import daemons
from rackwright.rolekit.passwords import EXPORTERS, web_config
from rackwright.rolekit.resources import File, Package, Phase, Resource, Service
from rackwright.rolekit.templates import HEADER, LIBRARY, launcher, node_program, shipped, template

UNIT = "prometheus-node-exporter"
DCGM = "nvidia-dcgm-exporter"
_TEXTS = "rackwright-metrics"
_WEB_CONFIG = f"{FOLDER}/exporter-web.yml"
_COLLECTORS = (
    "cpu diskstats filesystem infiniband loadavg meminfo netdev stat systemd textfile time"
)


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    if not (monitoring := monitoring_of(cluster)):
        return
    yield Package("node-exporter")
    # Only the hash of 256 random bits, so every exporter's user may read it.
    yield File(_WEB_CONFIG, web_config(cluster.name, EXPORTERS))
    scratch = cluster.section(Scratch).path.replace("+", "[+]")
    # A pod's mounts repeat the node's own.
    scratch = "/var/lib/kubelet/pods|" * is_member(cluster, node) + scratch
    watched = "|".join(_daemons(cluster, node, monitoring))
    flags = [
        f"--web.listen-address={node.address or ''}:{NODE_PORT}",
        f"{node.system.node_exporter_web_flag}={_WEB_CONFIG}",
        "--collector.disable-defaults",
        *(f"--collector.{name}" for name in _COLLECTORS.split()),
        f"--collector.textfile.directory=/run/{_TEXTS}",
        f"--collector.systemd.unit-include=({watched}).service",
        f"--collector.filesystem.mount-points-exclude=^(/dev|/proc|/run|/sys|{scratch}/job-tmp)",
    ]
    yield from daemons.packaged(
        UNIT, f"/usr/bin/{UNIT}", *flags, ready=f"{node.address or '127.0.0.1'}:{NODE_PORT}"
    )

    programs = {}
    if node.gpus:
        programs["gpu"] = launcher("gpu_watch.metrics", "report")
    if node is cluster.head and node.has_slurm:
        programs["slurm"] = shipped("slurm_state.py")
    if node is cluster.head and cluster.pod_nodes:
        programs["kubernetes"] = f"#!/bin/sh\n{HEADER}exec {TOOL} metrics\n"
    if node.runs_pods and node.gpus:
        programs["pod"] = f"#!/bin/sh\n{HEADER}exec {TOOL} holders\n"
    options = {"gpu": " --no-readings" * monitoring.dcgm_exporter, "slurm": " --metrics"}
    for name, program in programs.items():
        unit, path = f"rackwright-{name}-metrics", f"{LIBRARY}/{name}-metrics"
        yield File(f"{LIBRARY}/keep-metrics", node_program(__file__, "keep-metrics.sh"), 0o755)
        yield File(path, program, 0o755)
        command = f"{LIBRARY}/keep-metrics /run/{_TEXTS}/{name}.prom {path}{options.get(name, '')}"
        folder = (f"RuntimeDirectory={_TEXTS}", "RuntimeDirectoryPreserve=yes")
        yield from daemons.own(unit, f"Collect {name} metrics", command, *folder)
    if node.gpus and monitoring.dcgm_exporter:
        yield Package("datacenter-gpu-manager-exporter")
        address = f"{node.address or ''}:{DCGM_PORT}"
        text = template(__file__, "dcgm.conf.j2", address=address, web_config=_WEB_CONFIG)
        yield File(f"/etc/systemd/system/{DCGM}.service.d/rackwright.conf", text, restarts=(DCGM,))
        yield Service(DCGM, Phase.GPUS)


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
        "grafana-server": is_head and monitoring.grafana,
        "nfs-server": node in servers,
        "nvidia-fabricmanager": nvlink_switch(node),
        DCGM: node.gpus and monitoring.dcgm_exporter,
        "rackwright-(gateway|borrowers|matrix)": True,
    }
    return [name for name, is_there in runs.items() if is_there]
