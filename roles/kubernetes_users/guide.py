"""What the users' guide says about jobs on Kubernetes."""

from collections.abc import Iterator

from rackwright.model import Cluster
from rackwright.model.containers import Registry
from rackwright.model.guide import GUIDE_FOLDER
from rackwright.model.kubernetes import gpu_type
from rackwright.model.policy import Policy
from rackwright.rolekit.contributions import Contribution, GuideRule, GuideSection
from rackwright.rolekit.in_words import count, span
from rackwright.rolekit.templates import template


def contribute(cluster: Cluster) -> Iterator[Contribution]:
    yield GuideSection(lambda: _chapter(cluster))
    for sentence in _rules(cluster):
        yield GuideRule("Jobs on Kubernetes", sentence)


def _rules(cluster: Cluster) -> Iterator[str]:
    policy = cluster.section(Policy)
    yield "On Kubernetes, a job runs under your own uid, never as root."
    if policy.guaranteed_gpus:
        gpus = count(policy.guaranteed_gpus, "GPU")
        yield f"Your quota on Kubernetes is {gpus}: no job within that is preempted."
        yield (
            f"A job beyond that quota borrows idle GPUs, and has {span(policy.grace)} to end when "
            "somebody's quota needs them."
            if policy.lends
            else "A job beyond that quota waits for your others."
        )
    for group, limits in policy.groups.items():
        if (quota := limits.guaranteed_gpus) is not None:
            yield f"In `{group}`, the quota on Kubernetes is {count(quota, 'GPU')}."
        if cap := limits.max_gpus:
            yield f"In `{group}`, each person's pods may hold {count(cap, 'GPU')} in all."


def _chapter(cluster: Cluster) -> str:
    gpu_types = (gpu_type(node) for node in cluster.group_leaders if node.runs_pods)
    return template(
        __file__,
        "guide.md.j2",
        name=cluster.name,
        folder=GUIDE_FOLDER,
        pod_gpu_type=next(filter(None, gpu_types), None),
        policy=cluster.section(Policy),
        registry=cluster.section(Registry),
    )
