"""kubeadm's two steps. Each runs once; the certificate authority comes from the secrets."""

import json
import re
from collections.abc import Iterator

from rackwright.model import Cluster, Node
from rackwright.model.kubernetes import ETCD_PROBE, FOLDER, TOOL, Kubernetes
from rackwright.rolekit.kubernetes_files import derived, kubeconfig
from rackwright.rolekit.observed import Blocker, Observed
from rackwright.rolekit.readings import Refused
from rackwright.rolekit.resources import Action, Command, File, Phase, Probe, Resource, unless
from rackwright.rolekit.safeguards import RunningJobs, unknown_jobs
from rackwright.rolekit.templates import node_program, template

_AUTHORITY = "/etc/kubernetes/pki/ca"
# This file is written when kubeadm has finished. It holds the settings that cannot change.
DONE = "/var/lib/rackwright/kubeadm"
# Only a missing file means "not yet". Status 126 says that nothing is known.
_PRINT_IF_DONE = 'test -e "$0" || exit 1; cat "$0" || exit 126'
# The probe of the task that runs kubeadm.
_HAS_RUN = "task kubeadm"
_HINT = "`journalctl -u kubelet -u containerd` there says more; mend that, and deploy again"


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    is_head, kubernetes = node is cluster.head, cluster.section(Kubernetes)
    yield File(f"{_AUTHORITY}.crt", (derived("root"),))
    if is_head:
        yield File(f"{_AUTHORITY}.key", (derived("private_key"),), 0o600)
        admin = (derived("client", "rackwright", "system:masters"),)
        yield File(f"{FOLDER}/admin.pem", (*admin, derived("private_key", "rackwright")), 0o600)
        for name in ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"):
            yield File(
                f"{FOLDER}/patches/{name}.yaml", template(__file__, "patch.yaml.j2", name=name)
            )
    else:
        # Unlike a token, a certificate lets a node in only under its own name.
        own = kubeconfig(cluster, f"system:node:{node.name}", "system:nodes")
        yield File(f"{FOLDER}/join.conf", own, 0o600)

    values = {"cluster": cluster, "node": node, "kubernetes": kubernetes, "folder": FOLDER}
    config = template(__file__, "kubeadm.yaml.j2", **values)
    verb = "init" if is_head else "join"
    settings = json.dumps(_permanent_settings(cluster, node))
    run = Command(
        ("sh", "-c", node_program(__file__, "run-kubeadm.sh"), "-", verb, DONE, settings),
        config,
        3000,
    )
    action = Action(f"run kubeadm {verb}", (run,), _HINT)
    phase = Phase.CONTROL_PLANE if is_head else Phase.KUBELET
    yield unless("kubeadm", phase, ("sh", "-c", _PRINT_IF_DONE, DONE), action)
    version = "grep -hs 'image: .*kube-apiserver' /etc/kubernetes/manifests/*; true"
    yield Probe("control plane", ("sh", "-c", version))
    yield Probe("kubelet's login", ("test", "-e", "/etc/kubernetes/kubelet.conf"))
    if is_head:
        yield Probe(ETCD_PROBE, ("test", "-d", "/var/lib/etcd/member"))
    wait = Action("wait for Kubernetes to take the node", (Command((TOOL, "wait"), timeout=1000),))
    yield unless("ready", Phase.KUBELET, ("test", "-e", f"{DONE}.ready"), wait)


def blockers(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Blocker]:
    afresh = f"end the pods; on each node run `kubeadm reset` and `rm {DONE}*`; and deploy"
    is_ours = f"path:{_AUTHORITY}.crt" in observed.manifest.get("managed", ())
    done = observed.answer(_HAS_RUN, "the state of 'kubeadm'")
    has_login = isinstance(observed.answer("kubelet's login", "the kubelet's login"), str)
    if has_login and not is_ours and isinstance(done, Refused):
        yield Blocker("this machine is in a Kubernetes that rackwright did not set up", afresh)
    wanted = _permanent_settings(cluster, node)
    set_up_with = {} if isinstance(done, Refused) else json.loads(done or "{}")
    for key, value in set_up_with.items():
        if wanted.get(key, value) != value:
            cause = f"Kubernetes was set up with {value} as {key}, which cannot change"
            yield Blocker(cause, f"put it back; or {afresh}")
    version = cluster.section(Kubernetes).version
    image = observed.output("control plane", "the version of the control plane")
    running = re.search(r":v(\d+\.\d+)", image)
    if running and running[1] != version:
        yield Blocker(
            f"Kubernetes {running[1]} runs here, and the inventory means {version}",
            f"set kubernetes.version: {running[1]}; or upgrade as docs/kubernetes.md says",
        )


def lost_pods(cluster: Cluster, head: Observed, jobs: RunningJobs) -> Iterator[Blocker]:
    """Blocks a new, empty control plane, because a kubelet ends each pod that it does not know."""
    if not isinstance(head.reading(_HAS_RUN), Refused):
        return
    # A restore has put the old control plane's data there, and kubeadm has yet to run on it.
    if isinstance(head.reading(ETCD_PROBE), str):
        return
    if jobs.pods:
        yield Blocker(
            f"a new, empty control plane would end the running pods: {', '.join(jobs.pods[:10])}",
            "bring the old one back with `rackwright restore`; or wait until they have finished, "
            "or reboot their nodes to end them",
        )
    yield from unknown_jobs("control plane", (node for node in jobs.unasked if node.runs_pods))


def _permanent_settings(cluster: Cluster, node: Node) -> dict[str, str | None]:
    networks = cluster.section(Kubernetes).model_dump(include={"pod_network", "service_network"})
    addresses = {"the head's address": cluster.head.address, "this node's address": node.address}
    return networks | addresses | {"this node's name": node.name}
