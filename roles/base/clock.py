"""One clock for the cluster: chrony on every node, following the head."""

import re
import time
from collections.abc import Iterator

from rackwright.model import Cluster, Node, per_cluster
from rackwright.rolekit.observed import Blocker, Observed
from rackwright.rolekit.resources import (
    Action,
    Command,
    File,
    Package,
    Phase,
    Probe,
    Provisional,
    Resource,
    Service,
    Task,
)
from rackwright.rolekit.templates import template
from rackwright.roles.base.settings import Time

_OTHER_DAEMONS = ("systemd-timesyncd", "ntpd", "ntpsec", "ntp", "openntpd", "ntpd-rs")
_SHOW = ("systemctl", "show", "-p", "Id,ActiveState,UnitFileState", "--")
_DAEMONS_PROBE = Probe("base: time daemons", (*_SHOW, *_OTHER_DAEMONS))
_TIME_PROBE = Probe("base: time", ("date", "+%s"))
_SERVERS_PROBE = "base: time servers"
# This script prints the time servers that the node used before its first deploy.
# A removed package leaves its configuration, and the deploy keeps the chrony.conf that it replaced.
# systemd-networkd hands the servers from DHCP to systemd-timesyncd alone, through its state file.
# dhcpcd has no hook for chrony, and dhclient runs chrony's only when it renews the lease.
_EARLIER_SERVERS = r"""
chrony=$0
! grep -qs "^# Managed by rackwright" "$0" || chrony=/var/lib/rackwright/originals$0
grep -Ehs '^\s*((servers?|pool)\s|NTP=)' "$chrony" /etc/chrony/sources.d/*.sources \
    /etc/chrony/conf.d/*.conf /etc/ntpsec/ntp.conf /etc/ntp.conf /etc/openntpd/ntpd.conf \
    /etc/systemd/timesyncd.conf /etc/systemd/timesyncd.conf.d/*.conf /run/systemd/netif/state
for lease in /var/lib/dhcpcd/*.lease; do
    [ -e "$lease" ] || continue
    interface=$(basename "$lease" .lease)
    timeout 5 dhcpcd -4 --dumplease "$interface" || timeout 5 dhcpcd --dumplease "$interface"
done </dev/null | sed -n 's/^ntp_servers=/NTP=/p' | tr -d "'"
for leases in /var/lib/dhcp/dhclient*.leases; do
    sed -n 's/^ *option ntp-servers /NTP=/p' "$leases" | tail -n 1 | tr ',;' '  '
done
true
"""
# The distributions' own defaults, and ntpd's names for reference clocks.
_NOT_A_SITE_SERVER = re.compile(r".*\bpool\.ntp\.org|.*\bntp(-bootstrap)?\.ubuntu\.com|127\..*")
_TOLERATED_SECONDS = 3600


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    yield Package("chrony")
    yield Service(node.system.services["chrony"])
    yield from (_DAEMONS_PROBE, _TIME_PROBE)
    if node is not cluster.head or cluster.section(Time).servers is not None:
        yield _config_file(cluster, node)
        return

    def with_earlier_servers(observed: Observed) -> Iterator[Resource]:
        """The head's chrony.conf, with the time servers that the head had before.

        Many campuses let NTP reach only their own servers.
        """
        earlier = observed.output(_SERVERS_PROBE, "the list of this node's earlier time servers")
        yield _config_file(cluster, node, _site_servers(earlier))

    yield Probe(_SERVERS_PROBE, ("sh", "-c", _EARLIER_SERVERS, node.system.chrony_config))
    yield Provisional("chrony.conf", (_config_file(cluster, node),), with_earlier_servers)


def adapt(observed: Observed) -> Iterator[Resource]:
    if observed.has_systemd:
        shown = observed.output(_DAEMONS_PROBE.name, "the state of this node's time daemons")
        yield Task(_DAEMONS_PROBE.name, Phase.RETIRE, (), lambda _: _retire_other_daemons(shown))


def blockers(node: Node, observed: Observed) -> Iterator[Blocker]:
    """Blocks if chrony is not installed yet and the node's clock is far off.

    chrony would set the clock, but on the wrong date neither apt nor HTTPS can fetch chrony.
    """
    if node.system.package_names("chrony")[0] in observed.packages:
        return
    hours = (int(observed.output(_TIME_PROBE.name, "this node's clock")) - time.time()) / 3600
    if abs(hours) * 3600 > _TOLERATED_SECONDS:
        yield Blocker(
            f"this node's clock is {abs(hours):.0f} h {'ahead of' if hours > 0 else 'behind'} "
            "yours, so signatures and certificates may not be valid there",
            f"run `date -u -s '{time.strftime('%F %H:%M', time.gmtime())}'` on it",
        )


def _site_servers(lines: str) -> tuple[str, ...]:
    """The site's own time servers, among the lines that _EARLIER_SERVERS printed."""
    found = re.findall(r"(?m)^\s*(?:servers?|pool)\s+([^\s#]+)", lines)
    found += " ".join(re.findall(r"(?m)^\s*NTP=(.*)", lines)).split()
    names = (name for name in found if re.fullmatch(r"[\w.:-]+", name, re.ASCII))
    return tuple(dict.fromkeys(name for name in names if not _NOT_A_SITE_SERVER.fullmatch(name)))


def _retire_other_daemons(shown: str) -> Iterator[Action]:
    """Disables and stops the other time daemons, given the output of `systemctl show`.

    A daemon runs on after its package is removed, and some packages stay beside chrony's.
    """
    units = {}
    for block in shown.split("\n\n"):
        properties = dict(re.findall(r"(\w+)=(.*)", block))
        # Several of the names can be aliases of one unit.
        units[properties.get("Id")] = properties
    for name, properties in units.items():
        verbs = []
        if properties.get("UnitFileState") == "enabled":
            verbs.append("disable")
        if properties.get("ActiveState") == "active":
            verbs.append("stop")
        if name and verbs:
            commands = tuple(Command(("systemctl", verb, "--", name)) for verb in verbs)
            summary = f"stop {name.removesuffix('.service')}, which chrony replaces"
            yield Action(summary, commands, disrupts=True)


def _config_file(cluster: Cluster, node: Node, inherited: tuple[str, ...] = ()) -> File:
    text = _head_config(cluster, inherited) if node is cluster.head else _follower_config(cluster)
    return File(node.system.chrony_config, text, restarts=(node.system.services["chrony"],))


def _head_config(cluster: Cluster, inherited: tuple[str, ...]) -> str:
    servers = cluster.section(Time).servers
    return template(
        __file__,
        "chrony.conf.j2",
        pool=cluster.head.system.time_pool if servers is None else None,
        servers=servers or inherited,
        clients=[node.address or node.name for node in cluster.nodes if node is not cluster.head],
        is_head=True,
    )


@per_cluster
def _follower_config(cluster: Cluster) -> str:
    servers = [cluster.head.address or cluster.head.name]
    return template(__file__, "chrony.conf.j2", pool=None, servers=servers, is_head=False)
