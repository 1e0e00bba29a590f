from testinfra.host import Host

from rackwright.model import Cluster
from rackwright.rolekit.asking import asks_for_a_login
from rackwright.rolekit.check_scopes import on
from rackwright.roles.grafana.settings import grafana_of


@on(lambda cluster, node: grafana_of(cluster))
def test_grafana_asks_for_a_login(host: Host, cluster: Cluster) -> None:
    grafana = grafana_of(cluster)
    assert grafana is not None
    asks_for_a_login(host, f"127.0.0.1:{grafana.port}", "/api/search")
