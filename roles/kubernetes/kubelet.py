"""The kubelet's unit, its settings, and its logins to registries."""

from collections.abc import Iterator

from rackwright.model import Cluster, Node
from rackwright.model.containers import NODES_LOGIN, Containers, registry_address
from rackwright.model.kubernetes import FOLDER, server
from rackwright.rolekit.observed import Blocker, Observed
from rackwright.rolekit.passwords import as_json, registry_login
from rackwright.rolekit.resources import Directory, File, Phase, Resource, Secret, Service
from rackwright.rolekit.templates import HEADER, template
from rackwright.roles.kubernetes import software

UNIT = "kubelet"


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    values = {"programs": software.folder(cluster), "folder": FOLDER, "node": node}
    unit = template(__file__, "kubelet.service.j2", **values)
    yield File(f"/etc/systemd/system/{UNIT}.service", unit, restarts=(UNIT,))
    text = f"{HEADER}# This hides the package's file of the same name.\n"
    yield File(f"/etc/systemd/system/{UNIT}.service.d/10-kubeadm.conf", text)
    settings = template(__file__, "kubelet.conf.j2", node=node)
    # A kubelet that restarts with less to give evicts what no longer fits.
    yield File(f"{FOLDER}/kubelet.d/rackwright.conf", settings, restarts=(UNIT,), needs_drain=True)
    # Without this folder, the kubelet complains every second.
    yield Directory("/etc/kubernetes/manifests", create_only=True)
    yield File(f"{FOLDER}/server", server(cluster))
    if logins := _logins(cluster):
        yield File("/var/lib/kubelet/config.json", as_json({"auths": logins}), 0o600)
    yield Service(UNIT, Phase.GPUS, needs_drain=True)


def blockers(node: Node, observed: Observed) -> Iterator[Blocker]:
    if not observed.has_cgroup_v2:
        fix = "boot it with systemd.unified_cgroup_hierarchy=1"
        yield Blocker("the kubelet needs cgroup v2 alone", fix)
    if node.runs_pods and (observed.cpus < node.cpu_count or observed.memory < node.real_memory):
        yield Blocker(
            f"the node has {observed.cpus} CPUs and {observed.memory} MiB, less than is listed",
            f"copy cpus: and memory: from `rackwright discover {node.name}`",
        )


def _logins(cluster: Cluster) -> dict[str, dict[str, object]]:
    logins: dict[str, dict[str, object]] = {}
    for host, login in cluster.section(Containers).credentials.items():
        password = Secret(f"registry_password_{host}", generated=False)
        logins[host] = {"username": login, "password": password}
    if address := registry_address(cluster):
        logins[address] = {"username": NODES_LOGIN, "password": registry_login(NODES_LOGIN)}
    return logins
