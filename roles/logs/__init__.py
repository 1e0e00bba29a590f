"""Rotates Slurm's logs, and gathers every node's journal on the head, within a fixed size."""

from collections.abc import Iterator

from rackwright.model import Cluster, Node
from rackwright.model.access import Access
from rackwright.model.monitoring import monitoring_of
from rackwright.rolekit import daemons
from rackwright.rolekit.contributions import Contribution, ManagedPath, Port
from rackwright.rolekit.node_choice import SLURM_NODES, Nodes
from rackwright.rolekit.resources import Directory, File, Package, Resource, Service
from rackwright.rolekit.templates import HEADER, template
from rackwright.roles.logs import rotation
from rackwright.roles.logs.rotation import adapt

__all__ = ["adapt", "declare"]

FOLDER = "/var/log/journal/remote"
LOGS_PORT = 19532
RECEIVER = "systemd-journal-remote"
TRIMMER = "rackwright-trim-logs"


def contribute(cluster: Cluster) -> Iterator[Contribution]:
    yield ManagedPath(rotation.RULES, "no other rule rotates Slurm's logs", on=SLURM_NODES)
    if monitoring_of(cluster):
        yield Port(LOGS_PORT, "the logs' receiver", on=Nodes(cluster.head))


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    yield from rotation.declare(cluster, node)
    if not (monitoring := monitoring_of(cluster)):
        return
    head = cluster.head
    yield Package(RECEIVER)
    if node is not head:
        url = f"http://{head.address or head.name}:{LOGS_PORT}"
        command = f"/lib/systemd/systemd-journal-upload --save-state --url={url}"
        yield from daemons.packaged("systemd-journal-upload", command)
        return
    yield Directory(FOLDER, 0o2750, RECEIVER, RECEIVER)
    # The trimmer can delete only closed files. With one file for all nodes, only one is ever open.
    command = f"/lib/systemd/{RECEIVER} --listen-http=-3 --split-mode=none"
    socket = f"{RECEIVER}.socket"
    yield Service(socket)
    yield from daemons.packaged(RECEIVER, f"{command} --output={FOLDER}/nodes.journal")
    # systemd sets the folder's mode at each start, by default to one that lets everybody in.
    mode = f"{HEADER}[Service]\nLogsDirectoryMode=2750\n"
    yield File(f"/etc/systemd/system/{RECEIVER}.service.d/rackwright-mode.conf", mode)
    senders = [other.address for other in cluster.nodes if other is not head]
    if all(senders):
        firewall = cluster.section(Access).firewall
        allowed = [*senders, *(firewall.trusted if firewall else ())]
        path = f"/etc/systemd/system/{socket}.d/rackwright.conf"
        yield File(path, template(__file__, "socket.conf.j2", allowed=allowed), restarts=(socket,))
    for kind in ("service", "timer"):
        unit = template(__file__, f"trim.{kind}.j2", folder=FOLDER, size=monitoring.logs_disk)
        yield File(f"/etc/systemd/system/{TRIMMER}.{kind}", unit)
    yield Service(f"{TRIMMER}.timer")
