"""Checks that no daemon's folder overlaps another folder of the inventory.

If they did, a change of owner or a purge in one would reach the files of the other.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from rackwright.common.errors import KeyPath, Problem
from rackwright.model.backup import Backup
from rackwright.model.cluster import Cluster, Node
from rackwright.model.containers import Containers, Registry, serves_users
from rackwright.model.mounts import HOME
from rackwright.model.scratch import Scratch
from rackwright.model.software import Software

# Root owns the folders of these sections, so a daemon's folder may lie inside them.
_OWNED_BY_ROOT = ("mounts", "user_folders", "software")


class FolderUse(NamedTuple):
    """A folder, the inventory's key that sets it, what it is for, and the nodes that have it."""

    place: KeyPath
    path: str
    what: str
    nodes: set[Node]


def validate(cluster: Cluster) -> Iterator[Problem]:
    """Yields at most one problem for each key: an error if there is one, or else a warning."""
    private, others = list(_daemon_folders(cluster)), list(_other_folders(cluster))
    pairs = itertools.chain(itertools.combinations(private, 2), itertools.product(private, others))
    fix = "give each a folder of its own, side by side"
    problems = [
        Problem(own.place, cause, fix, warning=not _cannot_work(own, other))
        for own, other in pairs
        if (cause := _clash(cluster, own, other))
    ]
    worst: dict[KeyPath, Problem] = {}
    for problem in sorted(problems, key=lambda problem: problem.warning):
        worst.setdefault(problem.path, problem)
    yield from worst.values()


def _cannot_work(own: FolderUse, other: FolderUse) -> bool:
    """Whether an overlap is an error, and not only a warning.

    A folder can have only one owner, and Slurm cannot enter a user's folder. The backups are an
    exception, because root writes them.
    """
    daemon, section = own.place[0], other.place[0]
    if own.path == other.path:
        return daemon != "backup" and section in ("users", "user_folders", "shared_folders")
    return daemon == "slurm" and section == "users" and _holds(other.path, own.path)


def _clash(cluster: Cluster, own: FolderUse, other: FolderUse) -> str | None:
    """Says how two folders overlap, or returns None if they do not."""
    is_shared = any(_holds(point, own.path) for point in cluster.mounts)
    if not (is_shared or own.nodes & other.nodes):
        return None
    # A private folder may lie on a mount, or be the whole of one.
    is_storage = other.place[0] == "mounts"
    if _holds(own.path, other.path) and not (is_storage and own.path == other.path):
        return f"{own.path} is for {own.what} alone, and would hold {other.what} at {other.path}"
    if _holds(other.path, own.path) and other.place[0] not in _OWNED_BY_ROOT:
        return f"{own.path} lies in {other.path}, which is for {other.what}"
    return None


def _holds(outer: str, inner: str) -> bool:
    return inner == outer or inner.startswith(f"{outer}/")


def _daemon_folders(cluster: Cluster) -> Iterator[FolderUse]:
    """The folders that belong to one daemon."""
    heads = {node for node in cluster.group_leaders if node.has_role("head")}
    backup, registry = cluster.section(Backup), cluster.section(Registry)
    if backup.to and not backup.is_remote:
        yield FolderUse(("backup", "to"), backup.to, "the backups", heads)
    if server := cluster.by_name.get(registry.node or ""):
        leader = {n for n in cluster.group_leaders if n.group_index == server.group_index}
        for name in ("images", "cache") if registry.cache else ("images",):
            yield FolderUse(("registry", "path"), f"{registry.path}/{name}", "the registry", leader)
    if cluster.has_slurm:
        folder = cluster.inventory.slurm.state_folder
        yield FolderUse(("slurm", "state_folder"), folder, "Slurm's queue", heads)


def _other_folders(cluster: Cluster) -> Iterator[FolderUse]:
    """The folders that a daemon's folder could collide with: mounts, homes, scratch and so on."""
    inventory, everywhere = cluster.inventory, set(cluster.group_leaders)
    for path in cluster.mounts:
        yield FolderUse(("mounts", path), path, "a mount", everywhere)
    for root in sorted({HOME, *inventory.user_folders}):
        yield FolderUse(("user_folders", root), root, "users' folders", everywhere)
        for name in inventory.users:
            yield FolderUse(("users", name), f"{root}/{name}", f"the files of {name}", everywhere)
    for path, folder in inventory.shared_folders.items():
        yield FolderUse(("shared_folders", path), path, f"the files of {folder.group}", everywhere)
    if modules := cluster.section(Software).modules:
        yield FolderUse(("software", "modules"), modules, "the modules", everywhere)
    scratch, compute = cluster.section(Scratch), {n for n in everywhere if n.has_role("compute")}
    for path in filter(None, (scratch.jobs, scratch.users)):
        yield FolderUse(("scratch", "path"), path, "scratch", compute)
    hosts = set(filter(serves_users, everywhere))
    if (software := cluster.section(Software)).python:
        yield FolderUse(("software", "cache_path"), software.cache_path, "users' caches", hosts)
    if (containers := cluster.section(Containers)).is_used:
        yield FolderUse(("containers", "path"), containers.path, "users' containers", hosts)
