"""For each user: a namespace, a kubeconfig, a quota, volumes, and the command `kjob`."""

import json
from collections.abc import Iterator

from rackwright.model import Cluster, Node, per_cluster
from rackwright.model.access import is_for_people
from rackwright.model.kubernetes import FOLDER, identity_of, namespace_of
from rackwright.model.policy import Policy
from rackwright.rolekit.contributions import Contribution, KubernetesObjects
from rackwright.rolekit.kubernetes_files import kubeconfig, manifests
from rackwright.rolekit.node_choice import ALL_BUT_GATEWAYS
from rackwright.rolekit.resources import File, Package, Resource
from rackwright.rolekit.templates import LIBRARY, launcher, node_program, template
from rackwright.roles.kubernetes_users import guide, offer

APPLIES_TO = ALL_BUT_GATEWAYS
_KUBECONFIGS = f"{FOLDER}/users"
_MODULES = ("command", "disks", "following", "jobfile", "kubectl", "manifest", "progress", "values")


def contribute(cluster: Cluster) -> Iterator[Contribution]:
    if not cluster.pod_nodes:
        return
    yield from guide.contribute(cluster)
    policy = cluster.section(Policy)
    grace = offer.grace(cluster)
    yield KubernetesObjects(manifests(__file__, "limits.yaml.j2", policy=policy, grace=grace))
    identities = [identity_of(cluster, name) for name in cluster.people]
    yield KubernetesObjects(manifests(__file__, "nodes.yaml.j2", identities=identities))
    for name, person in cluster.people.items():
        values = {
            "namespace": namespace_of(cluster, name),
            "identity": identity_of(cluster, name),
            "uid": str(person.uid),
            "volumes": offer.volumes(cluster, name),
            **offer.gpu_limits(cluster, name),
        }
        yield KubernetesObjects(manifests(__file__, "user.yaml.j2", policy=policy, **values))


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    if cluster.pod_nodes and is_for_people(cluster, node):
        yield from _kjob_and_kubeconfigs(cluster)


@per_cluster
def _kjob_and_kubeconfigs(cluster: Cluster) -> list[Resource]:
    profile = template(__file__, "profile.sh.j2", folder=_KUBECONFIGS)
    resources: list[Resource] = [
        Package("python3-yaml"),
        *(
            File(f"{LIBRARY}/kjob/{n}.py", node_program(__file__, f"kjob/{n}.py"))
            for n in ("__init__", *_MODULES)
        ),
        File("/usr/local/bin/kjob", launcher("kjob.command", "main", needs_site=True), 0o755),
        File("/etc/profile.d/rackwright-kubernetes.sh", profile),
        File(f"{FOLDER}/offer.json", json.dumps(offer.for_kjob(cluster), indent=1) + "\n"),
    ]
    for name, person in cluster.people.items():
        identity, namespace = identity_of(cluster, name), namespace_of(cluster, name)
        config = kubeconfig(cluster, identity, "rackwright:users", namespace, person.expires)
        resources.append(File(f"{_KUBECONFIGS}/{name}", config, 0o400, name, name))
    return resources
