"""Kubernetes itself, set up by kubeadm: a control plane on the head, and a kubelet on each node."""

from collections.abc import Iterator

from rackwright.model import Cluster, Node
from rackwright.model.access import is_for_people
from rackwright.model.kubernetes import TOOL, Kubernetes, is_member
from rackwright.rolekit import drains
from rackwright.rolekit.contributions import BackupPath, Contribution, Daemon, MetricsProgram, Port
from rackwright.rolekit.node_choice import ALL_BUT_GATEWAYS, Nodes
from rackwright.rolekit.observed import Blocker, Observed
from rackwright.rolekit.resources import Action, Command, File, Phase, Resource, Task
from rackwright.rolekit.safeguards import DrainProbe, HeadState
from rackwright.rolekit.templates import HEADER, LIBRARY, launcher, node_program
from rackwright.roles.kubernetes import kubeadm, kubelet, objects, software
from rackwright.roles.kubernetes.rules import validate

__all__ = ["SECTIONS", "adapt", "blockers", "declare", "validate"]

APPLIES_TO = ALL_BUT_GATEWAYS
SECTIONS = {"kubernetes": Kubernetes}
# Each comes after those that it imports, because a timer may fire while a deploy writes them.
_MODULES = (
    *("api", "pods", "containers", "cordons", "evictions", "ledger", "objects", "state"),
    *("census", "trial_pod", "command"),
)


def contribute(cluster: Cluster) -> Iterator[Contribution]:
    # The record of past use outlasts the nodes that ran the pods.
    yield BackupPath("/var/lib/rackwright-kube/ledger.sqlite", objects.LEDGER)
    if not cluster.pod_nodes:
        return
    head = Nodes(cluster.head)
    yield from objects.contribute(cluster)
    yield DrainProbe(drains.CORDONS)
    yield HeadState("kubernetes", kubeadm.lost_pods)
    yield Daemon(kubelet.UNIT, runs_jobs=True, on=Nodes(is_member))
    yield Daemon(objects.LEDGER, on=head)
    yield Daemon(objects.EVICTIONS, on=head)
    yield Port(10250, "the kubelet", on=Nodes(is_member))
    yield Port(6443, "Kubernetes", on=head)
    yield Port(2379, "etcd", on=head)
    yield Port(2380, "etcd", on=head)
    yield MetricsProgram("kubernetes", f"#!/bin/sh\n{HEADER}exec {TOOL} metrics\n", on=head)
    with_gpus = Nodes(lambda cluster, node: node.runs_pods and node.gpus)
    yield MetricsProgram("pod", f"#!/bin/sh\n{HEADER}exec {TOOL} holders\n", on=with_gpus)


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    if not is_member(cluster, node):
        if cluster.pod_nodes and is_for_people(cluster, node):
            yield from software.declare(cluster, node, ["kubectl"])
        return
    yield from software.declare(cluster, node, ["kubeadm", "kubectl", "kubelet"])
    for name in ("__init__", *_MODULES):
        yield File(
            f"{LIBRARY}/kube/{name}.py",
            node_program(__file__, f"kube/{name}.py"),
            restarts=(objects.LEDGER, objects.EVICTIONS),
        )
    yield File(TOOL, launcher("kube.command", "main"), 0o755)
    yield from kubelet.declare(cluster, node)
    yield from kubeadm.declare(cluster, node)
    if node is cluster.head:
        yield from objects.declare(cluster)
    if node.runs_pods:
        yield drains.KUBERNETES.around_reboot(node.name)


def adapt(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Resource]:
    was_member = f"path:{TOOL}" in observed.manifest.get("managed", ())
    if was_member and not is_member(cluster, node):
        # Kubernetes's own pods outlast the kubelet, whose stop has waited for the users' pods.
        command = Command(("sh", "-c", "systemctl stop kubepods.slice || true"))
        end = Action("end Kubernetes's own pods", (command,), needs_drain=True)
        yield Task("last pods", Phase.FILES, (), lambda _: [end])


def blockers(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Blocker]:
    if is_member(cluster, node):
        yield from kubeadm.blockers(cluster, node, observed)
        yield from kubelet.blockers(node, observed)
        if node is cluster.head:
            yield from objects.blockers(cluster, observed)
