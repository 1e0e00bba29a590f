"""The policy, as the users' guide states it."""

from collections.abc import Iterator

from rackwright.model import Cluster
from rackwright.model.policy import OTHERS, Policy
from rackwright.rolekit.contributions import Contribution, GuideRule
from rackwright.rolekit.in_words import count, span


def contribute(cluster: Cluster) -> Iterator[Contribution]:
    for sentence in _rules(cluster):
        yield GuideRule("Jobs", sentence)


def _rules(cluster: Cluster) -> Iterator[str]:
    policy = cluster.section(Policy)
    if not policy.is_used or not cluster.has_slurm:
        return
    if policy.lends and policy.guaranteed_gpus:
        gpus, grace = count(policy.guaranteed_gpus, "GPU"), span(policy.grace)
        yield f"You are guaranteed {gpus}: no job within that is preempted."
        yield "Beyond that you may borrow idle GPUs, until somebody's guarantee needs them."
        yield f"A borrowing job that has to go gets a signal, and {grace} to save its work."
    elif policy.guaranteed_gpus:
        yield f"You may hold {count(policy.guaranteed_gpus, 'GPU')} at a time."
    if lane := policy.interactive:
        yield (
            f"One interactive job of yours, with up to {count(lane.gpus, 'GPU')} for up to "
            f"{span(lane.max_time)}, goes ahead of the queue and is not preempted."
        )
    yield "Among waiting jobs of one kind, those of people who have lately used least go first."
    if policy.shares:
        names = {
            name: "everybody else" if name == OTHERS else f"`{name}`" for name in policy.accounts
        }
        shares = ", ".join(f"{names[name]} {share}" for name, share in policy.accounts.items())
        yield f"Use is measured against these shares: {shares}."
    for kind, weight in policy.gpu_weights.items():
        yield f"An hour on a GPU of type `{kind}` counts as {weight:g}."
    for group, nodes in policy.owners.items():
        yield f"The group `{group}` paid for `{nodes}`: there, its jobs go first of their kind."
