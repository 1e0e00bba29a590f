"""Finds mistakes in the inventory's users:, admins: and groups:."""

from collections.abc import Iterator

from rackwright.common.errors import KeyPath, Problem
from rackwright.model import Cluster
from rackwright.model.directory import Ldap
from rackwright.model.people import NO_UID
from rackwright.roles.accounts import group_rules

_SYSTEM_NAMES = {
    *("root", "daemon", "bin", "sys", "sync", "games", "man", "lp", "mail", "news", "backup"),
    *("nobody", "nogroup", "sshd", "slurm", "munge", "mysql", "chrony", "_chrony"),
    *("sudo", "wheel", "adm", "disk", "shadow", "staff", "users", "video"),
}


def validate(cluster: Cluster) -> Iterator[Problem]:
    inventory = cluster.inventory
    id_owners = {inventory.slurm.uid: "the slurm account", 65534: "nobody", 65535: "the system"}
    first_mention: dict[str, KeyPath] = {name: ("groups", name, "gid") for name in inventory.groups}
    in_ldap = set(cluster.section(Ldap).short_names.values())
    from_ldap = "one of these groups is LDAP's, and takes its members from there"

    for index, entry in enumerate(inventory.roster):
        for group in entry.groups:
            first_mention.setdefault(group, ("roster", index, "groups"))
        if in_ldap & set(entry.groups):
            yield Problem(("roster", index, "groups"), from_ldap, "leave it out")
    # A mistake in the groups of a whole roster is reported there, and not for each of its people.
    in_ldap -= {group for entry in inventory.roster for group in entry.groups}

    for section, people in (("admins", inventory.admins), ("users", inventory.users)):
        for name, person in people.items():
            place = (section, name)
            if name in _SYSTEM_NAMES:
                yield Problem(place, f"{name} is a system account or group", "use another name")
            if person.uid in id_owners and person.uid != NO_UID:
                cause = f"uid {person.uid} already belongs to {id_owners[person.uid]}"
                yield Problem((*place, "uid"), cause, "give each account a uid of its own")
            id_owners.setdefault(person.uid, name)
            if in_ldap & set(person.groups):
                yield Problem((*place, "groups"), from_ldap, "leave it out")
            for group in person.groups:
                first_mention.setdefault(group, (*place, "groups"))

    for name in inventory.users.keys() & inventory.admins.keys():
        yield Problem(("users", name), f"{name} is also under admins:", "list each account once")
    if inventory.ssh.user in inventory.users:
        yield Problem(
            ("ssh", "user"),
            f"{inventory.ssh.user} is under users:, whose homes are on shared storage",
            "move that account to admins:, so that it works while storage is down",
        )

    for name, gid in cluster.gids.items():
        if name in _SYSTEM_NAMES or name in cluster.people:
            cause = f"the group {name} would clash with the system's or a user's own group"
            yield Problem(first_mention[name], cause, "use another name; admins: grants sudo")
        elif gid in id_owners:
            cause = f"gid {gid} of group {name} already belongs to {id_owners[gid]}"
            yield Problem(first_mention[name], cause, f"choose a gid for {name} under groups:")
        id_owners.setdefault(gid, f"group {name}")
    yield from group_rules.validate(cluster)
