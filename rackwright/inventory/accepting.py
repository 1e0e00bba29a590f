"""Keeps quiet the warnings that the inventory has accepted."""

from collections.abc import Iterable
from pathlib import Path

from rackwright.common.errors import quoted
from rackwright.inventory import document
from rackwright.inventory.findings import Finding
from rackwright.model import Cluster
from rackwright.model.accepted_warnings import AcceptedWarnings


def name_of(warning: Finding) -> str:
    """What accepts it: its key, or the name of its file if it is about a whole roster."""
    return warning.key or Path(warning.file or "inventory").name


def still_open(cluster: Cluster, warnings: Iterable[Finding]) -> list[Finding]:
    accepted = cluster.section(AcceptedWarnings).root
    return [warning for warning in warnings if name_of(warning) not in accepted]


def unused(cluster: Cluster, tree: document.Map, warnings: Iterable[Finding]) -> list[Finding]:
    """A warning for each entry that accepts nothing, and could hide a later warning unnoticed."""
    raised, found = set(map(name_of, warnings)), []
    for name in cluster.section(AcceptedWarnings).root.keys() - raised:
        line, key = document.locate(tree, ("accepted_warnings", name))
        found.append(Finding(line, f"no warning is about {quoted(name)}", "delete it", key, True))
    return sorted(found)
