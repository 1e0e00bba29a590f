"""What the users' guide says about jobs: the chapters with examples, and the time limits."""

from collections.abc import Iterator
from typing import Any

from rackwright.model import Cluster
from rackwright.model.access import Access
from rackwright.model.guide import GUIDE_FOLDER, Mail
from rackwright.model.policy import Policy
from rackwright.model.software import Software
from rackwright.model.units import MINUTE, slurm_time
from rackwright.rolekit.contributions import Contribution, GuidePlace, GuideRule, GuideSection
from rackwright.rolekit.example_jobs import example_job
from rackwright.rolekit.in_words import span
from rackwright.rolekit.templates import template


def contribute(cluster: Cluster) -> Iterator[Contribution]:
    if cluster.has_slurm:
        yield GuideSection(lambda: template(__file__, "guide.md.j2", **_facts(cluster)))
        trouble = template(__file__, "guide-trouble.md.j2", policy=cluster.section(Policy))
        yield GuideSection(trouble, GuidePlace.TROUBLE)
    for sentence in _rules(cluster):
        yield GuideRule("Jobs", sentence)


def _rules(cluster: Cluster) -> Iterator[str]:
    for name, partition in cluster.open_partitions.items():
        default = partition.default_time
        usual = f", and gets {span(default)} unless it asks with `--time`" if default else ""
        yield f"A job in the partition `{name}` may run for {span(partition.max_time)}{usual}."


def _facts(cluster: Cluster) -> dict[str, Any]:
    """What the examples need in order to run on this cluster as they are."""
    job, policy = example_job(cluster), cluster.section(Policy)
    with_gpus, seconds = job.gpu_nodes, job.seconds
    lane_seconds = min(seconds, policy.interactive.max_time) if policy.interactive else seconds
    can_hold_two = policy.lends or (policy.guaranteed_gpus or 2) > 1
    return {
        "cluster": cluster,
        "name": cluster.name,
        "folder": GUIDE_FOLDER,
        "groups": [node for node in cluster.group_leaders if node.runs_slurm_jobs],
        "gres": job.resources,
        "has_gpus": bool(with_gpus),
        "gpu_type": next(iter(with_gpus[0].gpu_counts)) if with_gpus else None,
        "has_two_nodes": len(with_gpus) > 1 and can_hold_two,
        "time": job.time,
        "lane_time": slurm_time(max(MINUTE, lane_seconds)),
        "release": cluster.head.slurm_release,
        "policy": policy,
        "access": cluster.section(Access),
        "mail": cluster.section(Mail),
        "software": cluster.section(Software),
    }
