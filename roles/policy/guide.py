"""The policy, as the users' guide states it."""

from collections.abc import Iterator

from rackwright.model import Cluster
from rackwright.model.policy import OTHERS, GroupLimits, Policy
from rackwright.rolekit.contributions import Contribution, GuideRule
from rackwright.rolekit.in_words import count, span


def contribute(cluster: Cluster) -> Iterator[Contribution]:
    for sentence in _rules(cluster):
        yield GuideRule("Jobs", sentence)


def _rules(cluster: Cluster) -> Iterator[str]:
    policy = cluster.section(Policy)
    if not policy.is_used or not cluster.has_slurm:
        return
    grace = span(policy.grace)
    but = ", except by owners on their nodes" if policy.owners_preempt else ""
    if policy.lends and policy.guaranteed_gpus:
        gpus = count(policy.guaranteed_gpus, "GPU")
        yield f"You are guaranteed {gpus}: no job within that is preempted{but}."
        yield "Beyond that you may borrow idle GPUs, until somebody's guarantee needs them."
    elif policy.guaranteed_gpus:
        yield f"You may hold {count(policy.guaranteed_gpus, 'GPU')} at a time."
    if policy.lends:
        yield f"A borrowing job that has to go gets a signal, and {grace} to save its work."
    yield from _group_rules(cluster, policy)
    if lane := policy.interactive:
        yield (
            f"One interactive job of yours, with up to {count(lane.gpus, 'GPU')} for up to "
            f"{span(lane.max_time)}, goes ahead of the queue and is not preempted{but}."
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
        yield f"The group `{group}` paid for `{nodes}`: " + (
            f"when it needs them, other people's jobs there get a signal, and {grace} to save "
            "their work."
            if policy.owners_preempt
            else "there, its jobs go first of their kind."
        )


def _group_rules(cluster: Cluster, policy: Policy) -> Iterator[str]:
    if policy.groups:
        yield (
            "A job is charged to the first of your groups that these rules name, and only that "
            "group's limits hold for it. `--account=GROUP` picks another of yours."
        )
    for name, partition in cluster.open_partitions.items():
        if partition.groups:
            yield f"The partition `{name}` is only for {_listed(partition.groups)}."
    for group, limits in policy.groups.items():
        whose = "For everybody else" if group == OTHERS else f"In `{group}`"
        yield from (f"{whose}, {rule}." for rule in _limit_rules(limits, policy.borrowing))
    if policy.budgets:
        yield (
            "`gpus` shows what is left of your budgets. A spent one ends no job: until it renews, "
            "new jobs only borrow idle GPUs."
        )


def _limit_rules(limits: GroupLimits, may_borrow: bool) -> Iterator[str]:
    if limits.guaranteed_gpus is not None:
        verb = "is guaranteed" if may_borrow else "may hold"
        yield f"each person {verb} {count(limits.guaranteed_gpus, 'GPU')}"
    if limits.max_gpus:
        yield f"each person may hold {count(limits.max_gpus, 'GPU')} at a time, and no more"
    if limits.max_time:
        yield f"a job may run for {span(limits.max_time)}"
    if limits.partitions:
        yield f"jobs run only in {_listed(limits.partitions)}"
    if limits.gpu_hours:
        yield f"all together have {limits.gpu_hours:.10g} GPU-hours a {limits.per}"
    if limits.gpu_hours_each:
        yield f"each person has {limits.gpu_hours_each:.10g} GPU-hours a {limits.per}"


def _listed(names: list[str]) -> str:
    return " and ".join(f"`{name}`" for name in names)
