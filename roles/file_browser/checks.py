from testinfra.host import Host

from rackwright.model import Cluster
from rackwright.model.access import Access
from rackwright.rolekit.asking import asks_for_a_login
from rackwright.rolekit.check_scopes import on


@on(lambda cluster, node: node.has_role("login") and cluster.section(Access).file_browser_port)
def test_the_file_browser_asks_for_a_login(host: Host, cluster: Cluster) -> None:
    port = cluster.section(Access).file_browser_port
    asks_for_a_login(host, f"127.0.0.1:{port}", "/cockpit/login")
