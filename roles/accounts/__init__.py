"""Local users, admins and groups with the same ids on every node, their keys and their homes."""

from collections.abc import Iterator

from rackwright.model import Cluster, Node, per_cluster
from rackwright.model.directory import Ldap
from rackwright.model.mounts import HOME
from rackwright.model.people import KEYS, LOCAL_HOMES
from rackwright.model.uids import Accounts
from rackwright.rolekit.contributions import Contribution, Port
from rackwright.rolekit.observed import Blocker, Observed
from rackwright.rolekit.resources import (
    Directory,
    File,
    Group,
    Package,
    Phase,
    Probe,
    Resource,
    Service,
    User,
)
from rackwright.rolekit.sshd import KEY_FILES, sshd_settings
from rackwright.rolekit.templates import HEADER
from rackwright.roles.accounts import homes, jobs, kept_uids, removals
from rackwright.roles.accounts.rules import validate

__all__ = ["adapt", "blockers", "declare", "effects_on_users", "validate"]

SECTIONS = {"accounts": Accounts}

_READ_SSHD_SETTINGS = "grep -Ehis '^\\s*(Include|AuthorizedKeysFile)\\s' /etc/ssh/sshd_config "
_READ_SSHD_SETTINGS += "/etc/ssh/sshd_config.d/*.conf; true"


def contribute(cluster: Cluster) -> Iterator[Contribution]:
    yield Port(cluster.inventory.ssh.port or 22, "sshd", set_by=("ssh", "port"))


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    yield from _accounts_and_groups(cluster)
    yield from homes.declare(cluster, node)
    yield from kept_uids.declare(cluster, node)
    sshd = node.system.services["sshd"]
    yield Probe("sshd settings", ("sh", "-c", _READ_SSHD_SETTINGS))
    yield Service(sshd, Phase.ACCESS, site_owned=True)
    yield sshd_settings(node, "10-rackwright", f"AuthorizedKeysFile {' '.join(KEY_FILES)}\n")


def adapt(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Resource]:
    yield from homes.adapt(cluster, node, observed)
    if node is cluster.head and cluster.has_slurm:
        yield jobs.hold_task(cluster, observed)


def effects_on_users(cluster: Cluster, node: Node, observed: Observed) -> Iterator[str]:
    if node is cluster.head:
        yield from removals.effects(cluster, observed)
    if node is cluster.head and cluster.has_slurm:
        yield from jobs.effects(cluster, observed)


def blockers(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Blocker]:
    yield from kept_uids.blockers(cluster, node, observed)
    yield from removals.blockers(cluster, observed)
    settings = observed.output("sshd settings", "sshd's configuration")
    lines = [line.split() for line in settings.splitlines()]
    if not any(line[0].lower() == "include" and "sshd_config.d" in line[-1] for line in lines):
        yield Blocker(
            "sshd does not read /etc/ssh/sshd_config.d",
            "put `Include /etc/ssh/sshd_config.d/*.conf` at the top of /etc/ssh/sshd_config",
        )
    files = [file for line in lines if line[0].lower() != "include" for file in line[1:]]
    if others := [file for file in files if file.removeprefix("%h/") not in KEY_FILES]:
        yield Blocker(
            f"sshd reads keys from {others[0]}, and rackwright's setting would override that",
            "move those keys to the inventory or to ~/.ssh, and delete that AuthorizedKeysFile",
        )
    if observed.login in cluster.inventory.users:
        yield Blocker(
            f"rackwright logs in as {observed.login}, who is under users: with a shared home",
            "move that account to admins:, so that it works while storage is down",
        )


@per_cluster
def _accounts_and_groups(cluster: Cluster) -> list[Resource]:
    """Every person's account and SSH keys, the local groups, and sudo for the admins."""
    admins = cluster.inventory.admins
    resources: list[Resource] = [Directory(KEYS)]
    members: dict[str, list[str]] = {group: [] for group in cluster.gids}
    for name, person in cluster.people.items():
        home = f"{LOCAL_HOMES if name in admins else HOME}/{name}"
        account = User(
            name,
            person.uid,
            home,
            shell=person.shell,
            full_name=person.full_name,
            create_home=name in admins,
            expires=person.expiry_day,
        )
        resources.append(account)
        if person.ssh_keys:
            resources.append(File(f"{KEYS}/{name}", HEADER + "\n".join(person.ssh_keys) + "\n"))
        for group in set(person.groups):
            members[group].append(name)
    for name, gid in cluster.gids.items():
        if name not in cluster.section(Ldap).short_names.values():
            resources.append(Group(name, gid, tuple(members[name])))
    if admins:
        rules = "".join(f"{name} ALL=(ALL:ALL) NOPASSWD: ALL\n" for name in admins)
        resources += [
            Package("sudo"),
            File("/etc/sudoers.d/rackwright", HEADER + rules, 0o440, validate=("visudo", "-cqf")),
        ]
    return resources
