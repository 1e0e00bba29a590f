import json

from testinfra.host import Host

from rackwright.model import Cluster, Node
from rackwright.model.kubernetes import is_member, members, pod_subnet
from rackwright.rolekit.asking import ask
from rackwright.rolekit.check_scopes import on


@on(is_member)
def test_pods_have_a_route_to_every_node(host: Host, cluster: Cluster, node: Node) -> None:
    table = json.loads(ask(host, "no routes", "ip -json route"))
    routes = {(route["dst"], route.get("gateway")) for route in table}
    for other in members(cluster):
        assert other is node or (str(pod_subnet(cluster, other)), other.address) in routes, (
            f"there is no route to the pods of {other.name}: is it on this node's own subnet?"
        )
    ask(host, "the pods' rules are not loaded", "nft list table ip rackwright-pods")


@on(lambda cluster, node: node.runs_pods and node.gpus)
def test_nvidias_runtime_is_installed(host: Host) -> None:
    ask(host, "NVIDIA's container toolkit is missing", "nvidia-container-runtime --version")
