"""Submitting as an ordinary user, for `verify` and `status`."""

import shlex
from collections.abc import Iterator
from datetime import date
from itertools import islice

from testinfra.host import Host

from rackwright.model import Cluster, Node
from rackwright.model.directory import Ldap
from rackwright.model.nodes import raw_value
from rackwright.model.policy import Policy

# One user may be at a limit of their own, which says nothing about the cluster.
_USERS_TRIED = 3
# Raw settings that close a partition to some people, unless they have one of these values.
_CLOSING = (
    "AllowGroups AllowAccounts DenyAccounts AllowQos DenyQos AllocNodes RootOnly ReqResv State"
)
_OPEN = (None, "ALL", "NO", "UP")


def as_user(user: str, *argv: str) -> str:
    """A shell line that runs argv as the user, with /etc/profile but not their login scripts."""
    start = 'cd || exit; . /etc/profile >/dev/null 2>&1; exec "$@"'
    shell = ("bash", "--norc", "-c", start, "bash", *argv)
    return shlex.join(("runuser", "-u", user, "--", *shell))


def open_partition(cluster: Cluster, node: Node | None = None) -> str | None:
    """A partition that no raw setting closes, and that has this node.

    Those for everybody come first, and among them the default.
    """
    listed, default = cluster.open_partitions, cluster.default_partition
    for name in sorted(listed, key=lambda name: (bool(listed[name].groups), name != default)):
        partition = cluster.partitions[name]
        values = (raw_value(partition.settings, key) for key in _CLOSING.split())
        is_open = all((value and value.upper()) in _OPEN for value in values)
        if is_open and (node is None or node in cluster.members(partition)):
            return name
    return None


def users(host: Host, cluster: Cluster, partition: str | None = None) -> list[str]:
    """A few users whose jobs may go to this partition, if one is named."""
    return list(islice(_current_users(host, cluster, partition), _USERS_TRIED))


def refusal(host: Host, user: str, partition: str | None) -> str | None:
    """Why the controller would not take a small job from this user. No job is made."""
    options = ["--test-only", "--time=1", "--wrap=true"]
    options += [f"--partition={partition}"] if partition else []
    done = host.run(as_user(user, "sbatch", *options), seconds=60)
    return None if done.succeeded else f"as {user}: {last_words(done.stderr)}"


def last_words(errors: str) -> str:
    return "; ".join(errors.strip().splitlines()[-2:]) or "it failed with no message"


def _current_users(host: Host, cluster: Cluster, partition: str | None) -> Iterator[str]:
    policy, ldap = cluster.section(Policy), cluster.section(Ldap)

    def may_submit(groups: list[str]) -> bool:
        return not partition or partition in cluster.partitions_for(policy.account_of(groups))

    for name, person in cluster.inventory.users.items():
        # A day's margin covers the time zones of the head and of the admin.
        is_current = person.expires is None or person.expires > date.today()
        if is_current and may_submit(person.groups):
            yield name
    for group in ldap.groups:
        if not may_submit([ldap.short_names.get(group, group)]):
            continue
        members = host.run("getent group %s", group).stdout.strip().rpartition(":")[2]
        yield from filter(None, members.split(","))
