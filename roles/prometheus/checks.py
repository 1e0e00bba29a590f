import json
import time
from typing import Any

from testinfra.host import Host

from rackwright.model import Cluster, Node
from rackwright.model.monitoring import ASK_PROGRAM, PROMETHEUS, monitoring_of
from rackwright.rolekit.asking import ask, asks_for_a_login
from rackwright.rolekit.check_scopes import on


def _wait_for_result(head: Host, query: str) -> Any:
    """Repeats a query until it has a result, for up to 90 seconds.

    Just after a deploy, the first scrape may be still to come.
    """
    deadline = time.monotonic() + 90
    while True:
        found = json.loads(ask(head, "Prometheus does not answer", f"{ASK_PROGRAM} %s", query))
        if found or time.monotonic() > deadline:
            return found
        time.sleep(5)


@on(lambda cluster, node: node is cluster.head and monitoring_of(cluster))
def test_prometheus_asks_for_a_login(host: Host) -> None:
    asks_for_a_login(host, PROMETHEUS, "/api/v1/query?query=up")


@on(lambda cluster, node: monitoring_of(cluster))
def test_prometheus_has_the_nodes_metrics(head: Host, cluster: Cluster, node: Node) -> None:
    names = ["node_load1"]
    if node.gpus:
        names.append("gpu_temperature_celsius")
    if node.has_role("compute"):
        names.append(f"{node.group.scheduler}_node_state")
    for name in names:
        assert _wait_for_result(head, f'{name}{{node="{node.name}"}}'), (
            f"Prometheus has no {name} from here"
        )
