"""Rotates Slurm's logs. Debian's packages bring rules for them; SchedMD's and OpenHPC's do not."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from rackwright.model import Cluster, Node
from rackwright.model.nodes import raw_value
from rackwright.rolekit.observed import Observed
from rackwright.rolekit.resources import (
    Action,
    Command,
    File,
    Package,
    Phase,
    Probe,
    Resource,
    unless,
)
from rackwright.rolekit.templates import template

RULES = "/etc/logrotate.d/rackwright-slurm"
_PROBE = "logs: other rules"
# The lines that name logs, in every file that logrotate reads but ours.
_OTHER_RULES = r"""
grep -Ehs --exclude=rackwright-slurm --exclude='*.dpkg-*' --exclude='*.rpm*' --exclude='*~' \
    '^\s*"?/' /etc/logrotate.conf /etc/logrotate.d/*
true
"""


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    # The head's other daemons, such as Prometheus, bring rules of their own.
    if node is not cluster.head and not slurm_logs(cluster, node):
        return
    yield Package("logrotate")
    yield Probe(_PROBE, ("sh", "-c", _OTHER_RULES))
    # The deploy installs packages with their units held back, and the next boot may be months off.
    start = Command(("systemctl", "enable", "--now", "logrotate.timer"))
    is_running = ("systemctl", "is-active", "logrotate.timer")
    yield unless("logs: timer", Phase.FILES, is_running, Action("start logrotate.timer", (start,)))


def adapt(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Resource]:
    """Our logrotate rule, for the Slurm logs that no other rule names.

    logrotate fails on a log that two rules name.
    """
    if not slurm_logs(cluster, node):
        return
    patterns = re.findall(r'/[^\s"{]+', observed.output(_PROBE, "logrotate's configuration"))
    unrotated = {
        daemon: path
        for daemon, path in slurm_logs(cluster, node).items()
        if not any(PurePosixPath(path).match(pattern) for pattern in patterns)
    }
    if unrotated:
        yield File(RULES, template(__file__, "logrotate.j2", logs=unrotated))


def slurm_logs(cluster: Cluster, node: Node) -> dict[str, str]:
    """The log file of each Slurm daemon on this node."""
    runs_here = {
        "slurmctld": node.has_slurm and node in cluster.controllers,
        "slurmdbd": node.has_slurm and node is cluster.head,
        "slurmd": node.runs_slurm_jobs,
    }
    paths = {}
    for daemon, is_here in runs_here.items():
        if not is_here:
            continue
        path = raw_value(cluster.inventory.slurm.settings, f"{daemon}LogFile")
        paths[daemon] = re.sub("%[hn]", node.name, path or f"/var/log/slurm/{daemon}.log")
    # A site may send a log to /dev/null, or have two daemons write to one file.
    first_writers = {path: daemon for daemon, path in reversed(paths.items())}
    return {daemon: path for path, daemon in first_writers.items() if re.match("/(?!dev/)", path)}
