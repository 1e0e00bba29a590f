from testinfra.host import Host

from rackwright.model import Cluster
from rackwright.model.monitoring import Monitoring
from rackwright.rolekit.asking import asks_for_a_login
from rackwright.rolekit.check_scopes import on


@on(lambda cluster, node: node is cluster.head and cluster.section(Monitoring).grafana)
def test_grafana_asks_for_a_login(host: Host, cluster: Cluster) -> None:
    grafana = cluster.section(Monitoring).grafana
    assert grafana is not None
    asks_for_a_login(host, f"127.0.0.1:{grafana.port}", "/api/search")
