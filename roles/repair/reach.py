"""Which nodes the cluster repairs by itself, and how it reaches an admin."""

from collections.abc import Iterator

from rackwright.common.errors import Problem
from rackwright.model import Cluster, Node, per_cluster
from rackwright.model.containers import Registry
from rackwright.model.guide import Mail
from rackwright.model.health import Health
from rackwright.model.monitoring import monitoring_of
from rackwright.model.rules import brief
from rackwright.model.units import MINUTE, UNLIMITED


@per_cluster
def repaired_nodes(cluster: Cluster) -> dict[str, Node]:
    if not cluster.section(Health).repair:
        return {}
    registry = cluster.by_name.get(cluster.section(Registry).node or "")
    with_work = cluster.scheduled_nodes - {*cluster.controllers, *cluster.file_servers, registry}
    return {node.name: node for node in cluster.nodes if node in with_work}


def takes_logins(node: Node) -> bool:
    return node.has_role("login") or node.has_role("gateway")


def has_alert_channel(cluster: Cluster) -> bool:
    alerts = monitoring.alerts if (monitoring := monitoring_of(cluster)) else None
    return bool(alerts and (alerts.discord or alerts.slack or alerts.matrix or alerts.email))


def mailed_admins(cluster: Cluster) -> list[str]:
    """An admin gets one message, so mail is only for a site with no channel for alerts."""
    if has_alert_channel(cluster) or not cluster.section(Mail).server:
        return []
    return [name for name, admin in cluster.inventory.admins.items() if admin.email]


def validate(cluster: Cluster) -> Iterator[Problem]:
    health, place = cluster.section(Health), ("health", "repair")
    if health.boot_time < MINUTE or health.boot_time == UNLIMITED:
        cause = "a boot takes more than a minute, and does not take for ever"
        yield Problem(("health", "boot_time"), cause, "give the slowest node's time, such as 15m")
    if not health.repair:
        return
    nodes = repaired_nodes(cluster).values()
    if spared := [n.name for n in cluster.nodes if n.has_role("compute") and n not in nodes]:
        cause = f"{brief(spared)} will not be repaired"
        fix = "a repair never touches a head, a file server, the registry or a node in no partition"
        yield Problem(place, cause, fix, warning=True)
    logins = [node.name for node in nodes if takes_logins(node)]
    if health.repair in ("reboot", "power-cycle") and logins:
        cause = f"no repair will reboot {brief(logins)}, since people log in there"
        yield Problem(place, cause, "you are told when one needs that", warning=True)
    lacking = [node.name for node in nodes if not node.group.bmc]
    if health.repair == "power-cycle" and lacking:
        cause = f"{brief(lacking)} cannot be power-cycled without a BMC"
        yield Problem(place, cause, "add bmc: to their group", warning=True)
    if not has_alert_channel(cluster) and not mailed_admins(cluster):
        cause = "no admin would be told of a node that the cluster cannot repair"
        fix = "add a channel under monitoring.alerts, or mail: and an admin with an email"
        yield Problem(place, cause, fix, warning=True)
    if not cluster.section(Mail).server:
        cause = "the owners of jobs that a fault has ended cannot be told"
        yield Problem(place, cause, "add mail:", warning=True)
