"""The limits on logins, as the users' guide states them."""

from collections.abc import Iterator

from rackwright.model import Cluster
from rackwright.model.access import Access
from rackwright.rolekit.contributions import Contribution, GuideRule
from rackwright.rolekit.in_words import count, size, span


def contribute(cluster: Cluster) -> Iterator[Contribution]:
    for sentence in _rules(cluster):
        yield GuideRule("Logins", sentence)


def _rules(cluster: Cluster) -> Iterator[str]:
    access = cluster.section(Access)
    limits = access.login_limits
    if access.job_logins_only:
        yield "You can reach a compute node's GPUs only within a job, and only that job's."
    if limits.cpus:
        yield f"On a login node, your processes share {count(limits.cpus, 'CPU')}."
    if limits.memory:
        yield f"On a login node, your processes share {size(limits.memory)} of memory."
    if limits.cpu_time:
        spared = ", ".join(
            f"`{name}`" for name in ["tmux", "screen", "rsync", "scp", *limits.spare]
        )
        yield (
            f"On a login node, a busy process is ended after {span(limits.cpu_time)} of CPU time, "
            f"except for {spared}."
        )
