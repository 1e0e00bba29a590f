import json
from typing import Any

from testinfra.host import Host

from rackwright.model import Node
from rackwright.model.kubernetes import GPU_TYPE_LABEL, TOOL, gpu_type, is_member
from rackwright.rolekit.asking import ask
from rackwright.rolekit.check_scopes import on
from rackwright.rolekit.observed import CheckedNode


def _get(host: Host, login: str, path: str) -> Any:
    command = "kubectl --kubeconfig /etc/kubernetes/%s.conf --request-timeout 60s get --raw %s"
    return json.loads(ask(host, "the API server does not answer", command, login, path))


@on(is_member)
def test_node_is_ready_with_its_gpus(host: Host, node: Node, run: CheckedNode) -> None:
    if run.is_held:  # it may have just booted
        host.run(f"{TOOL} wait", seconds=1000)
    found = _get(host, "kubelet", f"/api/v1/nodes/{node.name}")
    for condition in found["status"]["conditions"]:
        is_well = (condition["type"] == "Ready") == (condition["status"] == "True")
        assert is_well, f"{condition['type']} is {condition['status']}: {condition['message']}"
    reason = found["metadata"]["annotations"].get("rackwright/reason", "no reason given")
    assert run.is_held or not found["spec"].get("unschedulable"), f"it is cordoned: {reason}"
    if node.runs_pods and node.gpus:
        offered = found["status"]["allocatable"].get("nvidia.com/gpu", "0")
        assert offered == str(node.gpu_count), f"it offers {offered} of {node.gpu_count} GPUs"
        label = found["metadata"]["labels"].get(GPU_TYPE_LABEL)
        assert label == gpu_type(node), f"its GPUs are labelled {label}, not {gpu_type(node)}"


@on(lambda cluster, node: node is cluster.head and cluster.pod_nodes)
def test_the_control_plane_and_dns_run(host: Host) -> None:
    pods = _get(host, "admin", "/api/v1/namespaces/kube-system/pods")["items"]
    ready = [
        pod["metadata"]["name"]
        for pod in pods
        if any(state["ready"] for state in pod["status"].get("containerStatuses", ()))
    ]
    for part in ("etcd", "kube-controller-manager", "kube-scheduler", "kube-proxy", "coredns"):
        assert any(name.startswith(part) for name in ready), f"no pod of {part} is ready"
