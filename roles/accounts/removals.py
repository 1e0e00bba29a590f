"""Blocks a deploy that would lock out many people, as a cut-off roster or stale checkout would."""

import time
from collections.abc import Iterator

from rackwright.model import Cluster
from rackwright.model.people import KEYS, expiry_day
from rackwright.rolekit.in_words import first_ten
from rackwright.rolekit.observed import Lockout, Observed


def blockers(cluster: Cluster, observed: Observed) -> Iterator[Lockout]:
    managed, active = observed.manifest.get("managed", {}), _active(observed)
    retired = {name for names in _retired_by_group(cluster, observed).values() for name in names}
    losing = []
    for name in sorted(set(active) - retired):
        person = cluster.people.get(name)
        had_keys = f"path:{KEYS}/{name}" in managed
        if not person or _has_passed(person.expiry_day) or (had_keys and not person.ssh_keys):
            losing.append(name)
    count = len(losing)
    # "Many" is more than five people, or several who are over a third of everybody.
    if count > 5 or (count > 1 and 3 * count > len(active)):
        yield Lockout(
            f"this would lock out {count} of {len(active)} people, or take all their keys: "
            + first_ten(losing),
            "check that the roster is whole and the checkout up to date; if it is meant, give "
            f"their group an expires: in the past, or add --lock-users {count}",
            count,
        )


def effects(cluster: Cluster, observed: Observed) -> Iterator[str]:
    for group, names in _retired_by_group(cluster, observed).items():
        yield (
            f"the group {group} expired on {cluster.inventory.groups[group].expires}, so "
            f"{len(names)} of its members can no longer log in: {first_ten(names)}"
        )


def _active(observed: Observed) -> list[str]:
    """The people whom an earlier deploy listed, and whose accounts still work."""
    managed = observed.manifest.get("managed", {})
    # An account that another role declares is a service's, and was never among the people.
    listed_before = {key for key, entry in managed.items() if entry["role"] == "accounts"}
    return [
        name
        for name, account in observed.accounts.items()
        if f"user:{name}" in listed_before and not _has_passed(account.expires)
    ]


def _retired_by_group(cluster: Cluster, observed: Observed) -> dict[str, list[str]]:
    """The active people who lose their access because a group has expired, by group.

    The admin has written that date, so it cannot come from a roster that was cut off. The same
    edit may have deleted the group's roster, and then the node knows who was in it.
    """
    groups = cluster.inventory.groups
    ended = [name for name, group in groups.items() if _has_passed(expiry_day(group.expires))]
    if not ended:
        return {}
    groups_before: dict[str, list[str]] = {}
    for key, entry in observed.manifest.get("managed", {}).items():
        for member in entry.get("members", ()):
            groups_before.setdefault(member, []).append(key.removeprefix("group:"))
    retired: dict[str, list[str]] = {}
    for name in sorted(_active(observed)):
        if person := cluster.people.get(name):
            causes = [
                g for g in person.groups if g in ended and groups[g].expires == person.expires
            ]
        else:
            before = groups_before.get(name, [])
            causes = before if set(before) <= set(ended) else []
        if causes:
            retired.setdefault(causes[0], []).append(name)
    return retired


def _has_passed(day: int | None) -> bool:
    """Whether an expiry date, in days since 1970, has come. None and 0 mean that there is none."""
    if not day:
        return False
    return day <= time.time() // 86_400
