"""What pods run on: containerd, NVIDIA's runtime, image mirrors, and the pods' network."""

from collections.abc import Iterator

from rackwright.model import Cluster, Node, per_cluster
from rackwright.model.containers import Registry, certificate_path, registry_address
from rackwright.model.kubernetes import PAUSE_IMAGE, Kubernetes, is_member
from rackwright.rolekit.contributions import (
    Contribution,
    Daemon,
    ManagedPath,
    PassingMounts,
    RoutedNetwork,
)
from rackwright.rolekit.installing import proxy_variables
from rackwright.rolekit.node_choice import Nodes
from rackwright.rolekit.resources import File, Package, Resource, Service
from rackwright.rolekit.templates import HEADER, LIBRARY, node_program, template
from rackwright.roles.containerd import network

APPLIES_TO = Nodes(is_member)
UNIT = "containerd"
RUNTIME = f"{LIBRARY}/runc-as-user"
_REGISTRY_HOSTS_FOLDER = "/etc/containerd/certs.d"


def contribute(cluster: Cluster) -> Iterator[Contribution]:
    if cluster.pod_nodes:
        yield Daemon(UNIT, runs_jobs=True)
        yield Daemon(network.UNIT)
        yield RoutedNetwork(cluster.section(Kubernetes).pod_network)
        yield ManagedPath("/proc/sys/net/ipv4/ip_forward")
        # A pod's mounts repeat the node's own.
        yield PassingMounts("/var/lib/kubelet/pods")


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    yield Package("pod-runtime")
    yield File(RUNTIME, node_program(__file__, "runc-as-user.sh"), 0o755)
    yield File(f"{LIBRARY}/set-groups", node_program(__file__, "set_groups.py"), 0o755)
    values = {"runtime": RUNTIME, "hosts": _REGISTRY_HOSTS_FOLDER, "pause": PAUSE_IMAGE}
    config = template(__file__, "config.toml.j2", **values)
    # Running containers survive a restart of containerd, so this needs no drain.
    yield File("/etc/containerd/config.toml", config, restarts=(UNIT,))
    for registry, (url, has_site_certificate) in _mirrors(cluster).items():
        trust = f'ca = "{certificate_path(node)}"\n' if has_site_certificate else ""
        # The mirror is named as the server too, so that no pull falls back to the registry itself.
        text = f'{HEADER}server = "{url}"\n{trust}[host."{url}"]\n{trust}'
        yield File(f"{_REGISTRY_HOSTS_FOLDER}/{registry}/hosts.toml", text)
    if variables := proxy_variables(cluster):
        if registry_node := cluster.section(Registry).node:
            variables["no_proxy"] += f",{registry_node}"
        lines = "".join(f'Environment="{k}={v}"\n' for k, v in variables.items())
        text = f"{HEADER}[Service]\n{lines.replace('%', '%%')}"
        yield File(f"/etc/systemd/system/{UNIT}.service.d/rackwright.conf", text, restarts=(UNIT,))
    yield Service(UNIT, needs_drain=True)
    yield from network.declare(cluster, node)


@per_cluster
def _mirrors(cluster: Cluster) -> dict[str, tuple[str, bool]]:
    """For each registry: the URL to pull from, and whether it has the site's own certificate."""
    mirrors, registry = {}, cluster.section(Registry)
    if address := registry_address(cluster):
        mirrors[address] = f"https://{address}", True
        if cache := registry.cache:
            upstream = cache.upstream.split("/")[2].removeprefix("registry-1.")
            mirrors[upstream] = f"https://{registry.node}:{cache.port}", True
    listed = cluster.section(Kubernetes).image_mirrors
    return mirrors | {name: (url, False) for name, url in listed.items()}
