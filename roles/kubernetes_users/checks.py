import json
import shlex

import pytest
from testinfra.backend.base import CommandResult
from testinfra.host import Host

from rackwright.model import Cluster, Node
from rackwright.model.access import is_for_people
from rackwright.model.kubernetes import namespace_of
from rackwright.rolekit.check_scopes import on

_CONFINED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}


def _is_kubernetes_login(cluster: Cluster, node: Node) -> bool:
    return bool(cluster.pod_nodes) and is_for_people(cluster, node)


def _user_to_try_as(cluster: Cluster) -> str:
    lasting = [name for name, person in cluster.people.items() if not person.expires]
    if not lasting:
        pytest.skip("the inventory has no user to try it as")
    return lasting[-1]


def _run_as(host: Host, user: str, command: str, stdin: str = "") -> CommandResult:
    # This is not a login shell, so that the user's own dotfiles cannot affect the check.
    script = f"KUBECONFIG=/etc/rackwright/kubernetes/users/{user} HOME=/nonexistent {command}"
    line = f"printf %s {shlex.quote(stdin)} | runuser -u {user} -- sh -c {shlex.quote(script)}"
    return host.run("sh -c %s", line)


@on(_is_kubernetes_login)
def test_a_user_may_run_only_confined_pods(host: Host, cluster: Cluster) -> None:
    user = _user_to_try_as(cluster)
    uid = cluster.people[user].uid

    def dry_run(context: dict[str, object], **spec: object) -> CommandResult:
        who = {"runAsUser": uid, "runAsGroup": uid, "runAsNonRoot": True}
        spec["securityContext"] = who | {"seccompProfile": {"type": "RuntimeDefault"}}
        spec["containers"] = [{"name": "c", "image": "none", "securityContext": context}]
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "verify"}, "spec": spec}
        return _run_as(
            host, user, "kubectl create --dry-run=server --validate=false -f -", json.dumps(pod)
        )

    plain = dry_run(dict(_CONFINED))
    assert plain.succeeded, f"{user} cannot make a pod: {plain.stderr.strip()}"
    root = [{"name": "root", "hostPath": {"path": "/"}}]
    for what, refusal, done in (
        ("run a privileged pod", "privileged", dry_run({"privileged": True})),
        ("mount a host path", "hostPath", dry_run(dict(_CONFINED), volumes=root)),
        ("take another uid", "runs as you", dry_run(_CONFINED | {"runAsUser": uid + 1})),
    ):
        assert done.failed and refusal in done.stderr, f"{user} may {what} {done.stderr.strip()}"


@on(_is_kubernetes_login)
def test_a_user_reads_only_their_own_namespace(host: Host, cluster: Cluster) -> None:
    user = _user_to_try_as(cluster)
    own = _run_as(host, user, "kjob list")
    assert own.succeeded, f"kjob fails for {user}: {own.stderr.strip()}"
    others = (namespace_of(cluster, name) for name in cluster.people if name != user)
    other = next(others, "kube-system")
    done = _run_as(host, user, f"kubectl get pods --namespace {other}")
    assert "Forbidden" in done.stderr, f"{user} is not refused the pods of {other}"
