"""What the head keeps in the API: the nodes with their labels, the device plugin, and the rest."""

import json
from collections.abc import Iterator
from typing import Any

from rackwright.model import Cluster, Node
from rackwright.model.health import Health
from rackwright.model.kubernetes import (
    FOLDER,
    GPU_TYPE_LABEL,
    MIXED,
    TOOL,
    Kubernetes,
    gpu_type,
    members,
    namespace_of,
)
from rackwright.model.policy import Policy
from rackwright.rolekit import daemons, drains
from rackwright.rolekit.contributions import KubernetesObjects
from rackwright.rolekit.kubernetes_files import manifests
from rackwright.rolekit.observed import Blocker, Observed
from rackwright.rolekit.readings import Answer, Failure, Refused
from rackwright.rolekit.resources import Action, Command, File, Phase, Probe, ProbedTask, Resource

LEDGER = "rackwright-kube-ledger"
EVICTIONS = "rackwright-kube-evictions"
_APPLY = (Command((TOOL, "apply"), timeout=3600),)
_JOBS = "pods"
_DEAD = "node.kubernetes.io/out-of-service=:NoExecute"
_SITE = f"{FOLDER}/site.json"


def contribute(cluster: Cluster) -> Iterator[KubernetesObjects]:
    if cluster.pod_nodes:
        yield KubernetesObjects([_node(node) for node in members(cluster)])
        values = {
            "image": cluster.section(Kubernetes).device_plugin,
            "label": GPU_TYPE_LABEL,
            "ignored_xids": cluster.section(Health).ignore_xids,
        }
        yield KubernetesObjects(manifests(__file__, "device-plugin.yaml.j2", **values))


def declare(cluster: Cluster) -> Iterator[Resource]:
    objects = []
    for _, contribution in cluster.contributions(KubernetesObjects):
        objects += contribution.manifests
    lines = ",\n".join(map(json.dumps, objects))
    yield File(f"{FOLDER}/objects.json", f"[\n{lines}\n]\n")
    yield File(_SITE, json.dumps(_site(cluster), indent=1) + "\n")
    # The nodes' objects are there before the nodes join, so none takes a pod unlabelled.
    yield ProbedTask("objects", Phase.CONTROL_PLANE, (TOOL, "plan"), _actions_for)
    yield Probe(drains.CORDONS, drains.KUBERNETES.list_nodes().argv)
    yield Probe(_JOBS, (TOOL, "jobs"))
    state = "StateDirectory=rackwright-kube"
    yield from daemons.own(LEDGER, "Record the GPU time of pods", f"{TOOL} record", state)
    yield from daemons.own(EVICTIONS, "Count the evictions of jobs", f"{TOOL} evictions")


def blockers(cluster: Cluster, observed: Observed) -> Iterator[Blocker]:
    kept = {node.name for node in cluster.pod_nodes}
    if isinstance(jobs := observed.reading(_JOBS), Failure):
        # The file's text is read only if it differs.
        site = observed.paths.get(_SITE)
        if site and site.text and (leaving := sorted(_nodes_in(site.text) - kept)):
            yield Blocker(
                f"taking {leaving[0]} out of Kubernetes may end jobs, and the list of pods "
                f"cannot be read: {jobs.said}",
                f"put the node back, deploy until `{TOOL} jobs` answers, and then take it out",
            )
        return
    for line in jobs.splitlines():
        job, _, node = line.partition(" ")
        if node not in kept:
            fix = (
                "put the node back, run `rackwright drain --wait` on it, and then take it out; if "
                f"it is dead, `kubectl taint node {node} {_DEAD}` on the head ends its pods"
            )
            yield Blocker(f"taking {node} out of Kubernetes would end the job {job}", fix)


def _nodes_in(site: str) -> set[str]:
    """The nodes in site.json. A damaged file must not block the deploy that repairs it."""
    try:
        return set(json.loads(site)["nodes"])
    except (ValueError, LookupError, TypeError):
        return set()


def _actions_for(plan: Answer) -> Iterator[Action]:
    if isinstance(plan, Refused):
        yield Action("make Kubernetes's objects match the inventory", _APPLY)
    elif lines := plan.splitlines():
        more = f", and {len(lines) - 1} more" if lines[1:] else ""
        deleted = [line for line in lines if line.startswith("delete ")]
        yield Action(f"{(deleted or lines)[0]}{more}", _APPLY, disrupts=bool(deleted))


def _node(node: Node) -> dict[str, Any]:
    labels = {GPU_TYPE_LABEL: gpu_type(node)} if node.runs_pods and node.gpus else {}
    if labels and labels[GPU_TYPE_LABEL] != MIXED:
        labels["rackwright/gpu-model"] = node.gpus[0].model
    if node.has_role("head"):
        labels["node-role.kubernetes.io/control-plane"] = ""
    metadata = {"name": node.name, "labels": labels}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata}


def _site(cluster: Cluster) -> dict[str, Any]:
    """The content of site.json, which the programs in node/kube read."""
    policy = cluster.section(Policy)
    users = {}
    for name, person in cluster.people.items():
        account = policy.account_of(person.groups) if policy.is_used else ""
        users[namespace_of(cluster, name)] = [name, account]
    return {
        "nodes": {node.name: [gpu_type(node), node.gpu_count] for node in cluster.pod_nodes},
        "head": cluster.head.name,
        "out_of_service": {
            name: drains.BY_INVENTORY + reason for name, reason in cluster.out_of_service.items()
        },
        "users": users,
        "shares": policy.accounts if policy.is_used else {},
    }
