from testinfra.host import Host

from rackwright.model import Cluster
from rackwright.rolekit.asking import asks_for_a_login
from rackwright.rolekit.check_scopes import on
from rackwright.roles.file_browser.settings import port_of


@on(lambda cluster, node: port_of(cluster))
def test_the_file_browser_asks_for_a_login(host: Host, cluster: Cluster) -> None:
    port = port_of(cluster)
    asks_for_a_login(host, f"127.0.0.1:{port}", "/cockpit/login")
