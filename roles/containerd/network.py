"""Each node has a subnet for its pods, and a plain route to every other node's."""

import json
from collections.abc import Iterator

from rackwright.model import Cluster, Node, per_cluster
from rackwright.model.kubernetes import FOLDER, Kubernetes, members, pod_subnet
from rackwright.rolekit import daemons
from rackwright.rolekit.resources import File, Resource
from rackwright.rolekit.templates import HEADER, LIBRARY, node_program, template

UNIT = "rackwright-pod-network"
_PROGRAM = f"{LIBRARY}/pod-network"
_FORGET_AT_BOOT = """\
# A crash can leave one of these empty. Its pod could then never be torn down, and never end.
r! /var/lib/cni/results/pods-*
r! /var/lib/cni/results/cni-loopback-*
"""


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    addresses = {"type": "host-local", "subnet": str(pod_subnet(cluster, node))}
    # With ptp in place of a bridge, all traffic is routed, and so meets the rules in pods.nft.
    link = {"type": "ptp", "ipam": addresses | {"routes": [{"dst": "0.0.0.0/0"}]}}
    plugins = {"cniVersion": "0.4.0", "name": "pods", "plugins": [link]}
    yield File("/etc/cni/net.d/10-rackwright.conflist", json.dumps(plugins, indent=1) + "\n")
    yield File("/etc/tmpfiles.d/rackwright-pods.conf", HEADER + _FORGET_AT_BOOT)
    routes = "".join(line for other, line in _routes(cluster).items() if other is not node)
    yield File(f"{FOLDER}/routes", HEADER + routes, restarts=(UNIT,))
    yield File(f"{FOLDER}/pods.nft", _rules(cluster), restarts=(UNIT,))
    yield File(_PROGRAM, node_program(__file__, "pod-network.sh"), 0o755, restarts=(UNIT,))
    load_rules = f"ExecStartPre=nft -f {FOLDER}/pods.nft"
    yield from daemons.own(
        UNIT, "Keep the pods' routes and rules", f"{_PROGRAM} {FOLDER}", load_rules
    )


@per_cluster
def _routes(cluster: Cluster) -> dict[Node, str]:
    return {
        node: f"route replace {pod_subnet(cluster, node)} via {node.address}\n"
        for node in members(cluster)
    }


@per_cluster
def _rules(cluster: Cluster) -> str:
    nodes = [node.address for node in members(cluster)]
    pods = cluster.section(Kubernetes).pod_network
    return template(__file__, "pods.nft.j2", pods=pods, nodes=nodes)
