from testinfra.host import Host

from rackwright.model.monitoring import ALERTMANAGER, monitoring_of
from rackwright.rolekit.asking import asks_for_a_login
from rackwright.rolekit.check_scopes import on


@on(lambda cluster, node: node is cluster.head and monitoring_of(cluster))
def test_alertmanager_asks_for_a_login(host: Host) -> None:
    asks_for_a_login(host, ALERTMANAGER, "/api/v2/alerts")
