"""Two daemons that would listen on the same port of a node."""

from collections.abc import Iterator
from typing import NamedTuple

from rackwright.common.errors import KeyPath, Problem
from rackwright.model.access import Access, is_for_people
from rackwright.model.cluster import Cluster, Node
from rackwright.model.containers import Registry
from rackwright.model.guide import Guide
from rackwright.model.monitoring import (
    ALERTMANAGER,
    BRIDGE_PORT,
    DCGM_PORT,
    LOGS_PORT,
    NODE_PORT,
    PROMETHEUS,
    monitoring_of,
)
from rackwright.model.nodes import raw_value


class Listener(NamedTuple):
    name: str
    port: int
    # The key that chooses the port, if one does.
    place: KeyPath = ()


def validate(cluster: Cluster) -> Iterator[Problem]:
    servers = [cluster.server_of(mount) for mount in cluster.mounts.values()]
    servers.append(cluster.by_name.get(cluster.section(Registry).node or ""))
    reported: set[KeyPath] = set()
    for node in dict.fromkeys([*cluster.group_leaders, *filter(None, servers)]):
        holders: dict[int, Listener] = {}
        for listener in (*_fixed(cluster, node), *_chosen(cluster, node)):
            holder = holders.setdefault(listener.port, listener)
            if holder is not listener and listener.place and listener.place not in reported:
                reported.add(listener.place)
                cause = f"{holder.name} already listens on port {holder.port} of {node.name}"
                yield Problem(listener.place, cause, f"choose another port for {listener.name}")


def _fixed(cluster: Cluster, node: Node) -> Iterator[Listener]:
    is_head = node.has_role("head")
    if cluster.has_slurm and (is_head or node.has_role("backup-head")):
        yield from _of_slurm(cluster, "slurmctld", "SlurmctldPort", 6817)
    if cluster.has_slurm and is_head:
        yield from (Listener("slurmdbd", 6819), Listener("MariaDB", 3306))
    if node.runs_slurm_jobs:
        yield from _of_slurm(cluster, "slurmd", "SlurmdPort", 6818)
    if any(cluster.server_of(mount) is node for mount in cluster.mounts.values()):
        yield Listener("NFS", 2049)
    if cluster.pod_nodes and (is_head or node.runs_pods):
        yield Listener("the kubelet", 10250)
    if cluster.pod_nodes and is_head:
        yield from (Listener("Kubernetes", 6443), Listener("etcd", 2379), Listener("etcd", 2380))
    if not (monitoring := monitoring_of(cluster)):
        return
    yield Listener("the node exporter", NODE_PORT)
    if monitoring.dcgm_exporter and node.gpus:
        yield Listener("dcgm-exporter", DCGM_PORT)
    if is_head:
        yield Listener("Prometheus", int(PROMETHEUS.partition(":")[2]))
        yield Listener("Alertmanager", int(ALERTMANAGER.partition(":")[2]))
        yield Listener("the logs' receiver", LOGS_PORT)
    if is_head and monitoring.alerts.matrix:
        yield Listener("the bridge to Matrix", BRIDGE_PORT)


def _of_slurm(cluster: Cluster, name: str, key: str, default: int) -> Iterator[Listener]:
    """A raw setting may move the port, or make it a range."""
    ends = (raw_value(cluster.inventory.slurm.settings, key) or str(default)).split("-")
    if all(end.isdecimal() and len(end) <= 5 for end in ends):
        yield from (Listener(name, port) for port in range(int(ends[0]), int(ends[-1]) + 1))


def _chosen(cluster: Cluster, node: Node) -> Iterator[Listener]:
    access, registry = cluster.section(Access), cluster.section(Registry)
    ssh_port = cluster.inventory.ssh.port or 22
    yield Listener("sshd", ssh_port, ("ssh", "port"))
    # The gateway's own rules report a clash with sshd.
    if node.has_role("gateway") and access.gateway_port != ssh_port:
        yield Listener("the gateway", access.gateway_port, ("access", "gateway_port"))
    monitoring = monitoring_of(cluster)
    if monitoring and monitoring.grafana and node.has_role("head"):
        yield Listener("Grafana", monitoring.grafana.port, ("monitoring", "grafana", "port"))
    if node.name == registry.node:
        yield Listener("the registry", registry.port, ("registry", "port"))
    if node.name == registry.node and registry.cache:
        yield Listener("the cache", registry.cache.port, ("registry", "cache", "port"))
    if access.file_browser_port and node.has_role("login"):
        place = ("access", "file_browser_port")
        yield Listener("the file browser", access.file_browser_port, place)
    if (port := cluster.section(Guide).port) and is_for_people(cluster, node):
        yield Listener("the guide", port, ("guide", "port"))
