from testinfra.host import Host

from rackwright.model import Node
from rackwright.model.monitoring import NODE_PORT, monitoring_of
from rackwright.rolekit.asking import asks_for_a_login
from rackwright.rolekit.check_scopes import on


@on(lambda cluster, node: monitoring_of(cluster))
def test_the_exporter_asks_for_a_login(host: Host, node: Node) -> None:
    asks_for_a_login(host, f"{node.address or '127.0.0.1'}:{NODE_PORT}", "/metrics")
