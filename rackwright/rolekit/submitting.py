"""Submitting as an ordinary user, for `verify` and `status`."""

import shlex
from collections.abc import Iterator
from datetime import date
from itertools import islice

from testinfra.host import Host

from rackwright.model import Cluster, Node
from rackwright.model.directory import Ldap
from rackwright.model.nodes import raw_value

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
    """A partition that anybody may use, and that has this node. The default comes first."""
    for name in sorted(cluster.open_partitions, key=lambda name: name != cluster.default_partition):
        partition = cluster.partitions[name]
        values = (raw_value(partition.settings, key) for key in _CLOSING.split())
        is_open = all((value and value.upper()) in _OPEN for value in values)
        if is_open and (node is None or node in cluster.members(partition)):
            return name
    return None


def users(host: Host, cluster: Cluster) -> list[str]:
    return list(islice(_current_users(host, cluster), _USERS_TRIED))


def refusal(host: Host, user: str, partition: str | None) -> str | None:
    """Why the controller would not take a small job from this user. No job is made."""
    options = ["--test-only", "--time=1", "--wrap=true"]
    options += [f"--partition={partition}"] if partition else []
    done = host.run(as_user(user, "sbatch", *options), seconds=60)
    return None if done.succeeded else f"as {user}: {last_words(done.stderr)}"


def last_words(errors: str) -> str:
    return "; ".join(errors.strip().splitlines()[-2:]) or "it failed with no message"


def _current_users(host: Host, cluster: Cluster) -> Iterator[str]:
    for name, person in cluster.inventory.users.items():
        # A day's margin covers the time zones of the head and of the admin.
        if person.expires is None or person.expires > date.today():
            yield name
    for group in cluster.section(Ldap).groups:
        members = host.run("getent group %s", group).stdout.strip().rpartition(":")[2]
        yield from filter(None, members.split(","))
