"""Finds mistakes in the inventory's reservations. One that is past can have none that matter."""

import itertools
from collections.abc import Iterator

from rackwright.common import hostlist
from rackwright.common.errors import Problem, suggest
from rackwright.model import Cluster
from rackwright.model.directory import Ldap
from rackwright.model.reservations import WEEK, Reservation, Reservations
from rackwright.model.units import UNLIMITED
from rackwright.roles.reservations.placement import accounts_of, candidates, placed


def validate(cluster: Cluster) -> Iterator[Problem]:
    listed = cluster.section(Reservations).root
    if listed and cluster.pod_nodes:
        cause, fix = "these cannot hold on Kubernetes", "to keep its nodes free, drain them"
        yield Problem(("reservations",), cause, fix, warning=cluster.has_slurm)
    if not cluster.has_slurm:
        return
    sound = {}
    for name, one in listed.items():
        if one.is_past() and one.start < one.until:
            continue
        mistakes = [*_in_time(one), *_in_people(cluster, one), *_in_nodes(cluster, one)]
        for key, cause, fix in mistakes:
            place = ("reservations", name, key) if key else ("reservations", name)
            yield Problem(place, cause, fix, needs_all_nodes=key == "nodes")
        if not mistakes:
            sound[name] = one
            yield from _check_placement(cluster, name, one)
    yield from _overlaps(sound)


def _in_time(one: Reservation) -> Iterator[tuple[str, str, str]]:
    if one.until <= one.start:
        yield "until", "it ends before it starts", "correct from: or until:"
    elif one.every and one.until - one.start >= WEEK:
        fix = "let until: end the first time, and write the day of the last under last:"
        yield "until", "it would last into the next week's", fix
    if one.last and not one.every:
        yield "last", "it does not repeat", "add every: week, or delete this line"
    elif one.last and one.last < one.start.date():
        yield "last", "this is before the first time", "correct from: or last:"


def _in_people(cluster: Cluster, one: Reservation) -> Iterator[tuple[str, str, str]]:
    ldap = cluster.section(Ldap)
    groups = sorted({*cluster.gids, *ldap.short_names.values()})
    if not one.groups and not one.users:
        yield "", "nobody could use it", "add groups: or users:"
    for group in one.groups:
        if group not in groups:
            yield "groups", f"there is no group {group}", suggest(group, groups)
    for user in one.users:
        if user not in cluster.people and not ldap.is_used:
            yield "users", f"there is no user {user}", suggest(user, cluster.people)


def _in_nodes(cluster: Cluster, one: Reservation) -> Iterator[tuple[str, str, str]]:
    known = [node.name for node in cluster.compute_nodes]
    if not one.nodes and not one.gpus:
        yield "", "it holds nothing", "add nodes: or gpus:"
    elif one.nodes and (unknown := sorted({*hostlist.expand(one.nodes)} - {*known})):
        yield "nodes", f"Slurm has no compute node {unknown[0]}", suggest(unknown[0], known)


def _check_placement(cluster: Cluster, name: str, one: Reservation) -> Iterator[Problem]:
    parts, place = placed(cluster)[name], ("reservations", name, "gpus" if one.gpus else "nodes")
    if not parts:
        gpus = sum(node.offered_gpus for node in candidates(cluster, one))
        cause = f"only {gpus} GPUs are in service, and not another group's, where its people work"
        if gpus >= (one.gpus or 0):
            cause = "the reservations that overlap it leave too few nodes, and no two share one"
        fix = "lower it, change the time, or name other nodes under nodes:"
        yield Problem(place, cause, fix, needs_all_nodes=True)
        return
    nodes = {cluster.by_name[node] for part in parts for node in hostlist.expand(part.nodes)}
    held = sum(part.gpus or _gpus_on(cluster, part.nodes) for part in parts)
    if one.gpus and held > one.gpus:
        cause = f"Slurm cannot reserve this part of a node, so it will hold {held} GPUs"
        yield Problem(place, cause, f"write {held}", warning=True)
    around = {
        partition: listed
        for partition, listed in cluster.open_partitions.items()
        if not nodes.isdisjoint(cluster.members(listed))
    }
    for account in accounts_of(cluster, one):
        # A group with no partition at all has a mistake that the policy reports.
        if (usable := cluster.partitions_for(account)) and around.keys().isdisjoint(usable):
            cause = f"jobs of {account} may use no partition that has these nodes"
            yield Problem(place, cause, "name other nodes, or open a partition to the group")
    for partition, listed in around.items():
        if (listed.default_time or listed.max_time) == UNLIMITED:
            cause = f"a job in {partition} has no time limit, so until then none would start there"
            yield Problem(place, cause, "give that partition a default_time", warning=True)


def _gpus_on(cluster: Cluster, nodes: str) -> int:
    return sum(cluster.by_name[name].offered_gpus for name in hostlist.expand(nodes))


def _overlaps(sound: dict[str, Reservation]) -> Iterator[Problem]:
    by_nodes = [(name, one) for name, one in sound.items() if not one.gpus]
    for (earlier, first), (name, second) in itertools.combinations(by_nodes, 2):
        shared = {*hostlist.expand(first.nodes or "")} & {*hostlist.expand(second.nodes or "")}
        if shared and (moment := first.first_overlap(second)):
            cause = (
                f"{earlier} also has {hostlist.compress(sorted(shared))} on {moment:%F at %H:%M}"
            )
            yield Problem(("reservations", name), cause, "change the nodes or the time of one")
