"""Finds the groups that do not exist, and the limits that contradict each other."""

from collections.abc import Iterator

from rackwright.common.errors import Problem, suggest
from rackwright.model import Cluster
from rackwright.model.nodes import raw_value
from rackwright.model.policy import GroupLimits, Policy
from rackwright.rolekit.in_words import span

# What Kubernetes has no way to enforce.
_ONLY_IN_SLURM = ("max_time", "partitions", "gpu_hours", "gpu_hours_each")


def validate(cluster: Cluster, policy: Policy, known: set[str]) -> Iterator[Problem]:
    closing = set()
    for name, partition in cluster.open_partitions.items():
        place = ("partitions", name, "groups")
        closing.update(partition.groups)
        for group in partition.groups:
            if group not in known:
                yield Problem(place, f"there is no group {group}", suggest(group, sorted(known)))
        for key in ("AllowAccounts", "DenyAccounts"):
            if partition.groups and raw_value(partition.settings, key):
                yield Problem(place, f"the raw setting {key} would overrule this", "keep one")
    for group, limits in policy.groups.items():
        if group in known:
            found = list(_contradictions(policy, group, limits))
            # A misspelt group would seem to close its partition to the one that was meant.
            if cluster.has_slurm and closing <= known:
                found += _partition_contradictions(cluster, group, limits)
            for key, cause, fix in found:
                yield Problem(("policy", "groups", group, key), cause, fix)
            yield from _not_on_kubernetes(cluster, group, limits)
        elif group not in closing:
            cause = f"there is no group {group}"
            yield Problem(("policy", "groups", group), cause, suggest(group, sorted(known)))
    if closing <= known:
        yield from _owners_kept_out(cluster, policy)
    if policy.owners_preempt and cluster.pod_nodes:
        cause = "this does not hold on Kubernetes, whose nodes have no owners"
        yield Problem(("policy", "owners_preempt"), cause, "tell its users", warning=True)


def _contradictions(
    policy: Policy, group: str, limits: GroupLimits
) -> Iterator[tuple[str, str, str]]:
    """The key, the cause and the fix of each."""
    own, cap = limits.guaranteed_gpus, limits.max_gpus
    guarantee = policy.guarantee_of(group)
    if cap and guarantee and cap < guarantee:
        fix = "raise it, or lower guaranteed_gpus" if own else f"add guaranteed_gpus: {cap} here"
        yield "max_gpus", f"members are guaranteed {guarantee} GPUs, but may hold only {cap}", fix
    if not policy.borrowing:
        fix = "delete borrowing: false; max_gpus caps a group without it"
        if limits.has_budget:
            key = "gpu_hours" if limits.gpu_hours else "gpu_hours_each"
            yield key, "a group with a spent budget can only borrow, and borrowing is off", fix
        if own == 0:
            yield "guaranteed_gpus", "members can only borrow, and borrowing is off", fix
        elif cap and guarantee and cap > guarantee:
            yield "max_gpus", f"without borrowing, members stop at their {guarantee}", fix
    if (each := limits.gpu_hours_each) and limits.gpu_hours and each > limits.gpu_hours:
        cause = f"one member would have more than the whole group's {limits.gpu_hours:.10g}"
        yield "gpu_hours_each", cause, "lower it, or raise gpu_hours"
    if "per" in limits.model_fields_set and not limits.has_budget:
        yield "per", "there is no budget", "add gpu_hours: or gpu_hours_each:, or delete this line"


def _partition_contradictions(
    cluster: Cluster, group: str, limits: GroupLimits
) -> Iterator[tuple[str, str, str]]:
    listed, usable = cluster.open_partitions, cluster.partitions_for(group)
    for name in limits.partitions:
        if name not in listed:
            yield "partitions", f"there is no partition {name}", suggest(name, listed)
        elif name not in usable:
            cause = f"the partition {name} is only for {', '.join(listed[name].groups)}"
            yield "partitions", cause, f"add {group} to its groups:, or take it out here"
    longest = max((listed[name].max_time for name in usable), default=None)
    if limits.max_time and longest and limits.max_time > longest:
        cause = f"the group's partitions end every job after {span(longest)}"
        yield "max_time", cause, "lower it, or raise the partition's max_time"


def _owners_kept_out(cluster: Cluster, policy: Policy) -> Iterator[Problem]:
    for group, nodes in policy.owners.items():
        around = cluster.partitions_around(nodes)
        is_mistyped = not cluster.open_partitions.keys() >= {*policy.limits_of(group).partitions}
        if around and {*around}.isdisjoint(cluster.partitions_for(group)) and not is_mistyped:
            cause = f"these nodes lie in the partition {around[0]}, which {group} may not use"
            fix = "add the group to that partition's groups:, or the partition to the group's"
            yield Problem(("policy", "owners", group), cause, fix)


def _not_on_kubernetes(cluster: Cluster, group: str, limits: GroupLimits) -> Iterator[Problem]:
    if cluster.pod_nodes and (keys := [key for key in _ONLY_IN_SLURM if getattr(limits, key)]):
        cause = f"{' and '.join(keys)} cannot hold on Kubernetes"
        fix = "rely on guaranteed_gpus and max_gpus there; `usage` still counts the pods' hours"
        yield Problem(("policy", "groups", group, keys[0]), cause, fix, warning=True)
