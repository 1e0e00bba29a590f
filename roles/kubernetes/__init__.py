"""Kubernetes itself, set up by kubeadm: a control plane on the head, and a kubelet on each node."""

from collections.abc import Iterator

from rackwright.model import Cluster, Node
from rackwright.model.access import is_for_people
from rackwright.model.kubernetes import TOOL, Kubernetes, is_member
from rackwright.rolekit import drains
from rackwright.rolekit.observed import Blocker, Observed
from rackwright.rolekit.resources import Action, AroundReboot, Command, File, Phase, Resource, Task
from rackwright.rolekit.templates import LIBRARY, launcher, node_program
from rackwright.roles.kubernetes import kubeadm, kubelet, objects, software
from rackwright.roles.kubernetes.objects import contribute
from rackwright.roles.kubernetes.rules import validate

__all__ = ["SECTIONS", "adapt", "blockers", "contribute", "declare", "validate"]

SECTIONS = {"kubernetes": Kubernetes}
_MODULES = ("__init__", "api", "command", "cordons", "ledger", "objects", "pods", "state")


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    if not is_member(cluster, node):
        if cluster.pod_nodes and is_for_people(cluster, node):
            yield from software.declare(cluster, node, ["kubectl"])
        return
    yield from software.declare(cluster, node, ["kubeadm", "kubectl", "kubelet"])
    for name in _MODULES:
        yield File(
            f"{LIBRARY}/kube/{name}.py",
            node_program(__file__, f"kube/{name}.py"),
            restarts=(objects.LEDGER,),
        )
    yield File(TOOL, launcher("kube.command", "main"), 0o755)
    yield from kubelet.declare(cluster, node)
    yield from kubeadm.declare(cluster, node)
    if node is cluster.head:
        yield from objects.declare(cluster)
    if node.runs_pods:
        drain = Command((TOOL, "drain", "--gently", drains.FOR_REBOOT, node.name))
        resume = Command((TOOL, "resume", "--only", drains.FOR_REBOOT, node.name))
        yield AroundReboot(drain, resume, "kubernetes")


def adapt(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Resource]:
    was_member = f"path:{TOOL}" in observed.manifest.get("managed", ())
    if was_member and not is_member(cluster, node):
        # They outlast the kubelet, whose stop has waited for the users' pods.
        command = Command(("sh", "-c", "systemctl stop kubepods.slice || true"))
        end = Action("end Kubernetes's own pods", (command,), needs_drain=True)
        yield Task("last pods", Phase.FILES, (), lambda _: [end])


def blockers(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Blocker]:
    if is_member(cluster, node):
        yield from kubeadm.blockers(cluster, node, observed)
        yield from kubelet.blockers(node, observed)
        if node is cluster.head:
            yield from objects.blockers(cluster, observed)
