from testinfra.host import Host

from rackwright.model import Cluster
from rackwright.model.access import is_for_people
from rackwright.model.guide import Guide
from rackwright.rolekit.asking import ask
from rackwright.rolekit.check_scopes import on


@on(lambda cluster, node: cluster.section(Guide).port and is_for_people(cluster, node))
def test_the_guide_is_served(host: Host, cluster: Cluster) -> None:
    port = cluster.section(Guide).port
    get = f"exec 3<>/dev/tcp/127.0.0.1/{port} && printf 'GET / HTTP/1.0\\r\\n\\r\\n' >&3 && cat <&3"
    page = ask(host, f"nothing answers on port {port}", "timeout 30 bash -c %s", get)
    assert f"<title>Using {cluster.name}" in page, f"port {port} serves something else"
