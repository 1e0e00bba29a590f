"""The site's own packages, kernel settings and files in a scaled-down inventory."""

from collections.abc import Collection, Iterator
from typing import Any

from rackwright.common import hostlist
from rackwright.model import Cluster, Node
from rackwright.model.machines import Files, SitePackages


def scale(cluster: Cluster, inventory: dict[str, Any], nodes: list[Node]) -> Iterator[str]:
    """Aims them at the guests of ``nodes``, and yields a line for each file that is left out."""
    # Each guest lists all its packages, because the lab replaces the section `packages:`.
    inventory.get("packages", {}).pop("install", None)
    for group, node in zip(inventory["nodes"], nodes, strict=True):
        if packages := [*cluster.section(SitePackages).install, *node.group.packages]:
            group["packages"] = packages
        if node.group.sysctl:
            group["sysctl"] = dict(node.group.sysctl)
    for path, entry in cluster.section(Files).root.items():
        written = inventory["files"][path]
        if entry.source:
            written["from"] = str(cluster.local_path(entry.source).resolve())
        if entry.nodes:
            written["nodes"] = guests_among(cluster, entry.nodes, nodes)
            if not written["nodes"]:
                del inventory["files"][path]
                yield f"{path} is left out: none of its nodes has a guest"


def guests_among(cluster: Cluster, choice: str, nodes: list[Node]) -> str:
    """The hostlist of those of ``nodes`` that a `nodes:` value names."""
    return hostlist.compress(node.name for node in nodes if node in cluster.chosen(choice))


def listed_packages(inventory: dict[str, Any]) -> set[str]:
    return {name for group in inventory["nodes"] for name in group.get("packages", ())}


def leave_out_packages(inventory: dict[str, Any], names: Collection[str]) -> None:
    for group in inventory["nodes"]:
        group["packages"] = [name for name in group.get("packages", ()) if name not in names]
