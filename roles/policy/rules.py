"""Finds mistakes in the inventory's policy: section."""

from collections.abc import Iterator

from rackwright.common import hostlist
from rackwright.common.errors import Problem, suggest
from rackwright.model import Cluster
from rackwright.model.directory import Ldap
from rackwright.model.policy import OTHERS, Policy
from rackwright.model.units import DAY, UNLIMITED
from rackwright.roles.policy import cpu_jobs, group_rules


def validate(cluster: Cluster) -> Iterator[Problem]:
    yield from cpu_jobs.validate(cluster)
    policy = cluster.section(Policy)
    if not policy.is_used:
        return
    groups = {*cluster.gids, *cluster.section(Ldap).short_names.values()}
    for key, names in (("shares", policy.shares.keys() - {OTHERS}), ("owners", set(policy.owners))):
        for name in names - groups:
            yield Problem(("policy", key, name), f"there is no group {name}", suggest(name, groups))
    types = {kind for node in cluster.group_leaders for kind in node.gpu_counts}
    for node in cluster.group_leaders:
        if "" in node.gpu_counts:
            yield Problem(
                ("nodes", node.group_index, "gpus"),
                f"policy: bills GPUs by type, and those of {node.name} have none",
                "add type:; jobs that ask for --gres=gpu:N still get them",
            )
    types |= {gpus.type for node in cluster.pod_nodes for gpus in node.gpus}
    for kind in policy.gpu_weights.keys() - types:
        place, cause = ("policy", "gpu_weights", kind), f"there is no GPU of type {kind}"
        yield Problem(place, cause, suggest(kind, types), needs_all_nodes=True)
    if policy.grace > DAY:
        yield Problem(("policy", "grace"), "a guarantee would wait over a day", "use, say, 5m")
    if policy.interactive and policy.interactive.max_time == UNLIMITED:
        yield Problem(("policy", "interactive", "max_time"), "the lane has to be short", "use 2h")
    yield from _check_guarantee(cluster, policy)
    yield from _check_owners(cluster, policy)
    yield from group_rules.validate(cluster, policy, groups | {OTHERS})


def _check_guarantee(cluster: Cluster, policy: Policy) -> Iterator[Problem]:
    if not (per_user := policy.guaranteed_gpus):
        has_own = any(one.guaranteed_gpus for one in policy.groups.values())
        if policy.model_fields_set & {"borrowing", "grace"} and not (policy.preempts or has_own):
            cause = "without a guarantee, nothing is borrowed and nothing preempted"
            yield Problem(("policy",), cause, "add guaranteed_gpus:", warning=True)
        return
    # A group with a guarantee of its own has had its numbers chosen.
    accounts = (policy.account_of(person.groups) for person in cluster.inventory.users.values())
    users = sum(policy.qos_of(account) == "guaranteed" for account in accounts)
    place = ("policy", "guaranteed_gpus")
    gpus = sum(node.offered_gpus for node in cluster.compute_nodes)
    gpus += sum(node.gpu_count for node in cluster.pod_nodes)
    if not gpus:
        yield Problem(place, "the cluster has no GPUs", "delete it", needs_all_nodes=True)
    elif per_user * max(1, users) > gpus:
        yield Problem(
            place,
            f"{users} users are guaranteed {per_user} each, and there are {gpus} GPUs: "
            f"the guarantee holds only while at most {gpus // per_user} of them use it",
            "lower it, or accept that a user may then wait",
            warning=True,
        )


def _check_owners(cluster: Cluster, policy: Policy) -> Iterator[Problem]:
    if policy.owners_preempt and not policy.owners:
        fix = "add owners:, or delete this line"
        yield Problem(("policy", "owners_preempt"), "no group owns a node", fix)
    for partition, group in policy.owned_partitions.items():
        place, nodes = ("policy", "owners", group), policy.owners[group]
        if partition in cluster.open_partitions:
            cause = f"the owners' partition would be {partition}, which is taken"
            yield Problem(place, cause, "rename that partition")
        if not cluster.partition_around(nodes):
            unknown = [name for name in hostlist.expand(nodes) if name not in cluster.by_name]
            cause = f"there is no node {unknown[0]}" if unknown else f"no partition holds {nodes}"
            fix = "name compute nodes that lie in one partition"
            yield Problem(place, cause, fix, needs_all_nodes=True)
