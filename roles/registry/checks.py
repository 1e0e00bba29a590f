from testinfra.host import Host

from rackwright.model import Cluster
from rackwright.model.containers import Registry
from rackwright.rolekit.asking import ask
from rackwright.rolekit.check_scopes import on

_STATUS = """import http.client, sys
connection = http.client.HTTPSConnection(sys.argv[1], timeout=30)
connection.request("GET", "/v2/")
print(connection.getresponse().status)"""


@on(lambda cluster, node: cluster.section(Registry).node)
def test_the_registry_is_trusted_and_asks_for_a_login(host: Host, cluster: Cluster) -> None:
    registry = cluster.section(Registry)
    expected = {registry.port: "401"}
    if registry.cache:
        # The cache asks for no login.
        expected[registry.cache.port] = "200"
    for port, wanted in expected.items():
        address = f"{registry.node}:{port}"
        status = ask(host, f"{address} does not answer", "python3 -I -c %s %s", _STATUS, address)
        assert status == wanted, f"{address} answers a stranger with {status}, not {wanted}"
