"""The `kubernetes:` section, and what its roles have to agree on."""

import ipaddress
import re
from typing import Annotated

from rackwright.common.errors import BadValueError, quoted
from rackwright.model.cluster import Cluster, Node
from rackwright.model.people import AccountName
from rackwright.model.sources import Mirror, Program, Url
from rackwright.model.values import Count, Scalar, Section, matching, one_of

FOLDER = "/etc/rackwright/kubernetes"
# On the head and on each node that runs pods; roles/kubernetes/node/kube/command.py has its verbs.
TOOL = "/usr/local/sbin/rackwright-kube"
# It succeeds on a head that has the data of a control plane.
ETCD_PROBE = "etcd's data"
GPU_TYPE_LABEL = "rackwright/gpu-type"
MIXED = "mixed"
# 1.33 made kube-proxy's nftables mode stable, and 1.35 is the last to accept containerd 1.7.
_VERSIONS = ("1.33", "1.34", "1.35")


def _parse_network(text: str) -> str:
    try:
        network = ipaddress.IPv4Network(text)
    except ValueError:
        network = None
    if not network or not 12 <= network.prefixlen <= 20:
        fix = "write it like 10.244.0.0/16, with a size from /12 to /20"
        raise BadValueError(f"{quoted(text)} is not a network for Kubernetes", fix)
    return str(network)


Network = Annotated[str, Scalar(_parse_network)]
Image = Annotated[str, matching(r"\w[\w.:/@-]*", "an image", "write it like HOST/NAME:TAG")]
RegistryName = Annotated[
    str, matching(r"[a-z0-9][a-z0-9.-]*(:[0-9]+)?", "a registry", "write it like nvcr.io")
]


class Binaries(Section):
    kubeadm: Program
    kubelet: Program
    kubectl: Program


class Kubernetes(Section):
    """For node groups with `scheduler: kubernetes`."""

    version: Annotated[str, one_of("Kubernetes release", _VERSIONS)] = "1.34"
    mirror: Mirror | None = None
    """A copy of the project's package repository for this release."""
    binaries: Binaries | None = None
    """In place of packages."""
    image_mirrors: dict[RegistryName, Url] = {}
    """By registry, such as registry.k8s.io: where nodes pull its images instead."""
    device_plugin: Image = "nvcr.io/nvidia/k8s-device-plugin:v0.20.0"
    pod_network: Network = "10.244.0.0/16"
    service_network: Network = "10.96.0.0/16"
    reissued: dict[AccountName, Count] = {}
    """Raise a user's number to give them a new kubeconfig, and end every older one."""


def members(cluster: Cluster) -> list[Node]:
    """The machines with a kubelet: the head runs the control plane."""
    return list(dict.fromkeys([cluster.head, *cluster.pod_nodes])) if cluster.pod_nodes else []


def is_member(cluster: Cluster, node: Node) -> bool:
    return node.runs_pods or (node is cluster.head and bool(cluster.pod_nodes))


def server(cluster: Cluster) -> str:
    return f"https://{cluster.head.address}:6443"


def pod_subnet(cluster: Cluster, node: Node) -> ipaddress.IPv4Network:
    """From the end of the node's address, so that adding or moving another node changes nothing."""
    network = ipaddress.IPv4Network(cluster.section(Kubernetes).pod_network)
    index = int(ipaddress.IPv4Address(node.address)) % (network.num_addresses // 256)
    return ipaddress.IPv4Network((network[index * 256], 24))


def gpu_type(node: Node) -> str:
    """NVIDIA's plugin offers a node's cards as one pool, so a node has one type."""
    types = {gpus.type for gpus in node.gpus}
    return MIXED if len(types) > 1 else "".join(types)


def namespace_of(cluster: Cluster, name: str) -> str:
    if re.fullmatch(r"[a-z0-9-]*[a-z0-9]", name):
        return f"user-{name}"
    return f"user-{re.sub(r'[_.]', '-', name)}-{cluster.people[name].uid}"


def identity_of(cluster: Cluster, name: str) -> str:
    """A certificate cannot be revoked. When this name changes, the old ones open nothing."""
    person, issue = cluster.people[name], cluster.section(Kubernetes).reissued.get(name)
    parts = (name, person.uid, person.expires, issue)
    return ":".join(str(part) for part in parts if part)


def room_for_pods(node: Node) -> tuple[float, int]:
    """CPUs and MiB, after what Kubernetes's own pods may have asked for there."""
    cpus, memory = (1, 512) if node.has_role("head") else (0.25, 256)
    return max(0.1, node.cpu_count - cpus), max(64, node.job_memory - memory)
