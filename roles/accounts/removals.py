"""A cut-off roster or a stale checkout must not lock the lab out."""

import time
from collections.abc import Iterator

from rackwright.model import Cluster
from rackwright.model.people import KEYS
from rackwright.rolekit.observed import Lockout, Observed
from rackwright.rolekit.storage import some


def blockers(cluster: Cluster, observed: Observed) -> Iterator[Lockout]:
    managed, today = observed.manifest.get("managed", {}), time.time() // 86_400
    active = [
        name
        for name, account in observed.accounts.items()
        if f"user:{name}" in managed and (account.expires or today + 1) > today
    ]
    losing = sorted(
        name
        for name in active
        if not (person := cluster.people.get(name))
        or (person.expiry_day or today + 1) <= today
        or (f"path:{KEYS}/{name}" in managed and not person.ssh_keys)
    )
    count = len(losing)
    if count > 5 or (count > 1 and 3 * count > len(active)):
        yield Lockout(
            f"this would lock out {count} of {len(active)} people, or take all their keys: "
            + some(losing),
            "check that the roster is whole and the checkout up to date; if it is meant, add "
            f"--lock-users {count}",
            count,
        )
