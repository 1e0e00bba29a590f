"""Finds mistakes in the groups' expiry dates and quotas, and in the groups of whole rosters."""

from collections.abc import Iterator

from rackwright.common.errors import Problem, closest
from rackwright.model import Cluster
from rackwright.model.directory import Ldap


def validate(cluster: Cluster) -> Iterator[Problem]:
    inventory = cluster.inventory
    in_ldap = set(cluster.section(Ldap).short_names.values())
    with_members = {group for person in cluster.people.values() for group in person.groups}
    for name, group in inventory.groups.items():
        if group.expires is None and group.quota is None:
            continue
        key = "expires" if group.expires else "quota"
        if name in in_ldap:
            cause = f"{name} takes its members from LDAP, and {key}: holds only for listed users"
            yield Problem(("groups", name, key), cause, "delete it")
        elif name not in with_members and (
            meant := closest(name, with_members - inventory.groups.keys())
        ):
            cause = f"nobody is in {name}, so its {key}: has no effect; but some are in {meant}"
            yield Problem(("groups", name), cause, "spell the two alike", warning=True)
