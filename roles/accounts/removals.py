"""Blocks a deploy that would lock out many people, as a cut-off roster or stale checkout would."""

import time
from collections.abc import Iterator

from rackwright.model import Cluster
from rackwright.model.people import KEYS
from rackwright.rolekit.in_words import first_ten
from rackwright.rolekit.observed import Lockout, Observed


def blockers(cluster: Cluster, observed: Observed) -> Iterator[Lockout]:
    managed = observed.manifest.get("managed", {})
    # An account that another role declares is a service's, and was never among the people.
    listed_before = {key for key, entry in managed.items() if entry["role"] == "accounts"}
    active = [
        name
        for name, account in observed.accounts.items()
        if f"user:{name}" in listed_before and not _has_passed(account.expires)
    ]
    losing = []
    for name in sorted(active):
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
            "check that the roster is whole and the checkout up to date; if it is meant, add "
            f"--lock-users {count}",
            count,
        )


def _has_passed(expiry_day: int | None) -> bool:
    """Whether an expiry date, in days since 1970, has come. None and 0 mean that there is none."""
    if not expiry_day:
        return False
    return expiry_day <= time.time() // 86_400
