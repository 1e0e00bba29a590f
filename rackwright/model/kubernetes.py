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
# Our helper on the head and on each node that runs pods. Its subcommands are in
# roles/kubernetes/node/kube/command.py.
TOOL = "/usr/local/sbin/rackwright-kube"
# The name of the probe that succeeds on a head that has the data of a control plane.
ETCD_PROBE = "etcd's data"
GPU_TYPE_LABEL = "rackwright/gpu-type"
MIXED = "mixed"
# Every pod needs it, so each node has it.
PAUSE_IMAGE = "registry.k8s.io/pause:3.10.1"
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
    """Kubernetes's three programs, as single files."""

    kubeadm: Program
    """Where the program kubeadm comes from: {url, sha256} or {file, sha256}."""
    kubelet: Program
    """Where the program kubelet comes from: {url, sha256} or {file, sha256}."""
    kubectl: Program
    """Where the program kubectl comes from: {url, sha256} or {file, sha256}."""


class Kubernetes(Section):
    """The settings of Kubernetes. It runs if a node group has `scheduler: kubernetes`."""

    version: Annotated[str, one_of("Kubernetes release", _VERSIONS)] = "1.34"
    """The release of Kubernetes. The default is 1.34."""
    mirror: Mirror | None = None
    """A copy of Kubernetes's package repository for this release, written {url: ..., key: ...}. The
    default is pkgs.k8s.io.
    """
    binaries: Binaries | None = None
    """The programs kubeadm, kubelet and kubectl as single files, to install in place of
    Kubernetes's packages.
    """
    image_mirrors: dict[RegistryName, Url] = {}
    """The URLs from which nodes pull images in place of a registry, by that registry's name, such
    as registry.k8s.io.
    """
    device_plugin: Image = "nvcr.io/nvidia/k8s-device-plugin:v0.20.0"
    """The image of NVIDIA's device plugin, which offers the GPUs to pods. The default is
    nvcr.io/nvidia/k8s-device-plugin:v0.20.0.
    """
    pod_network: Network = "10.244.0.0/16"
    """The network from which pods get their addresses, from /12 to /20 in size. It is fixed at the
    first deploy. The default is 10.244.0.0/16.
    """
    service_network: Network = "10.96.0.0/16"
    """The network from which services get their addresses, from /12 to /20 in size. It is fixed at
    the first deploy. The default is 10.96.0.0/16.
    """
    reissued: dict[AccountName, Count] = {}
    """A number for each user whose kubeconfig has been replaced, such as {ada: 2}. Raise it to give
    that user a new kubeconfig and end all older ones.
    """


def members(cluster: Cluster) -> list[Node]:
    """The machines with a kubelet: those that run pods, and the head for the control plane."""
    return list(dict.fromkeys([cluster.head, *cluster.pod_nodes])) if cluster.pod_nodes else []


def is_member(cluster: Cluster, node: Node) -> bool:
    return node.runs_pods or (node is cluster.head and bool(cluster.pod_nodes))


def server(cluster: Cluster) -> str:
    """The URL of the API server."""
    return f"https://{cluster.head.address}:6443"


def pod_subnet(cluster: Cluster, node: Node) -> ipaddress.IPv4Network:
    """The /24 from which a node's pods get their addresses.

    It follows from the end of the node's own address, so adding or moving another node changes
    nothing.
    """
    network = ipaddress.IPv4Network(cluster.section(Kubernetes).pod_network)
    index = int(ipaddress.IPv4Address(node.address)) % (network.num_addresses // 256)
    return ipaddress.IPv4Network((network[index * 256], 24))


def gpu_type(node: Node) -> str:
    """The type of a node's GPUs, or `mixed`. NVIDIA's plugin offers them all as one pool."""
    types = {gpus.type for gpus in node.gpus}
    return MIXED if len(types) > 1 else "".join(types)


def namespace_of(cluster: Cluster, name: str) -> str:
    """A user's namespace. If the name had to be changed to fit, the uid keeps it unique."""
    if re.fullmatch(r"[a-z0-9-]*[a-z0-9]", name):
        return f"user-{name}"
    return f"user-{re.sub(r'[_.]', '-', name)}-{cluster.people[name].uid}"


def identity_of(cluster: Cluster, name: str) -> str:
    """The name in a user's certificate.

    A certificate cannot be revoked. Instead this name changes, and the old certificates then open
    nothing.
    """
    person, issue = cluster.people[name], cluster.section(Kubernetes).reissued.get(name)
    parts = (name, person.uid, person.expires, issue)
    return ":".join(str(part) for part in parts if part)


def room_for_pods(node: Node) -> tuple[float, int]:
    """The CPUs and MiB that users' pods can have on a node, after Kubernetes's own pods."""
    cpus, memory = (1, 512) if node.has_role("head") else (0.25, 256)
    return max(0.1, node.cpu_count - cpus), max(64, node.job_memory - memory)
