"""Search filters that hide each directory entry whose id would give it a local account's rights."""

from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import quote

from rackwright.model import Cluster, Node
from rackwright.model.directory import Ldap
from rackwright.rolekit.observed import Observed
from rackwright.rolekit.resources import Group, Resource, User

# Packages take their ids from these ranges. Gid 100 is `users`, and systems leave the gids from
# 500 to 799 free in practice, where older directories have their primary groups.
_SYSTEM_UIDS = ((0, 999), (65534, 65535))
_SYSTEM_GIDS = ((0, 99), (101, 499), (800, 999), (65534, 65535))
# systemd lends these to units while they run, so two readings of a node would differ.
_TRANSIENT = range(61184, 65520)
# Installers give this uid and gid to the first account.
_INSTALLER = 1000

Holders = frozenset[tuple[int, str]]


@dataclass(frozen=True)
class LocalIds:
    """Each id, with the name that holds it on a node."""

    uids: Holders
    # Nobody in the directory may have these gids, such as an admin's own group or `docker`.
    private_gids: Holders
    # The inventory's groups, which may be the primary group of the directory's users.
    shared_gids: Holders


def declared(cluster: Cluster, node: Node) -> LocalIds:
    """The ids that a deploy makes, whether or not the node has them yet."""
    accounts = {(person.uid, name) for name, person in cluster.people.items()}
    accounts.add((cluster.inventory.slurm.uid, "slurm"))
    site_resources: list[Resource] = []
    for role in cluster.roles:
        if role.from_site:
            site_resources += role.declare(cluster, node)
    accounts |= {(user.uid, user.name) for user in site_resources if isinstance(user, User)}
    groups = {(group.gid, group.name) for group in site_resources if isinstance(group, Group)}
    shared = frozenset((gid, name) for name, gid in cluster.gids.items())
    # Listing the installer's account under `admins:` must not hide those who share its gid.
    installer = {(_INSTALLER, name) for name in cluster.inventory.admins}
    return LocalIds(frozenset(accounts), frozenset((accounts - installer) | groups), shared)


def with_observed(ldap: Ldap, ids: LocalIds, observed: Observed) -> LocalIds:
    """Adds the ids that the node came with, such as those of the installer's account."""
    accounts = {(a.uid, name) for name, a in observed.accounts.items() if a.uid not in _TRANSIENT}
    groups = {(g.gid, name) for name, g in observed.groups.items() if g.gid not in _TRANSIENT}
    # The installer's own group gives no rights, and many directories give its gid to everybody.
    groups -= {(account.gid, name) for name, account in observed.accounts.items()}
    shared = {"users", *ldap.groups, *(name for _, name in ids.shared_gids)}
    private = {(gid, name) for gid, name in groups if name not in shared}
    return LocalIds(ids.uids | accounts, ids.private_gids | private, ids.shared_gids)


def user_base(ldap: Ldap, ids: LocalIds) -> str:
    """SSSD's search base for users, which hides those with a local uid or a private gid."""
    uids = _exclusions("uidNumber", _SYSTEM_UIDS, ids.uids, "uid")
    return _base_with_filter(
        ldap.base, uids + _exclusions("gidNumber", _SYSTEM_GIDS, ids.private_gids, "uid")
    )


def group_base(ldap: Ldap, ids: LocalIds) -> str:
    """SSSD's search base for groups, which hides those with a local gid."""
    # A listed group's gid may be a guess of the inventory's, which `verify` compares.
    shared = {(gid, name) for gid, name in ids.shared_gids if name not in ldap.groups}
    return _base_with_filter(
        ldap.base, _exclusions("gidNumber", _SYSTEM_GIDS, ids.private_gids | shared, "cn")
    )


def _exclusions(
    id_attribute: str,
    ranges: tuple[tuple[int, int], ...],
    holders: Iterable[tuple[int, str]],
    name_attribute: str,
) -> str:
    """Filter clauses that exclude the entries whose id is in a range, or has a local holder.

    Every clause is a negation, so that a nested group with no gid passes.
    """
    clauses = [f"(!(&({id_attribute}>={low})({id_attribute}<={high})))" for low, high in ranges]
    for local_id, holder in sorted(holders):
        if not any(low <= local_id <= high for low, high in ranges):
            # An entry with the same name and the same id is the same person or group.
            clauses.append(
                f"(|(!({id_attribute}={local_id}))({name_attribute}={_escaped(holder)}))"
            )
    return "".join(clauses)


def _escaped(name: str) -> str:
    """Escapes a name for a filter (RFC 4515), and also "?", at which SSSD splits the setting."""
    return quote(name, safe="", errors="surrogateescape").replace("%", "\\")


def _base_with_filter(base: str, clauses: str) -> str:
    """Adds clauses to each filter of a search base: a DN, or any number of DN?SCOPE?FILTER."""
    parts = base.split("?") if "?" in base else [base, "subtree", ""]
    for index in range(2, len(parts), 3):
        site_filter = parts[index]
        if site_filter and not site_filter.startswith("("):
            site_filter = f"({site_filter})"
        parts[index] = f"(&{site_filter}{clauses})"
    return "?".join(parts)
