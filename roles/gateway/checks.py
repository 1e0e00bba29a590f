from testinfra.host import Host

from rackwright.model import Cluster
from rackwright.model.access import Access
from rackwright.rolekit.asking import ask
from rackwright.rolekit.check_scopes import on


@on("gateway")
def test_the_gateway_answers(host: Host, cluster: Cluster) -> None:
    port = cluster.section(Access).gateway_port
    greeting = f"exec 3<>/dev/tcp/127.0.0.1/{port} && head -c4 <&3"
    said = ask(host, f"nothing answers on port {port}", "timeout 30 bash -c %s", greeting)
    assert said == "SSH-", f"port {port} is not the gateway's"
