"""Datasets, project folders, a folder for each user, and quotas on them."""

import json
from collections.abc import Iterator
from typing import Any

from rackwright.model import Cluster, Node
from rackwright.model.folders import SharedFolder, UserFolders
from rackwright.model.mounts import HOME
from rackwright.rolekit.contributions import BackupPath, Contribution, ManagedPath
from rackwright.rolekit.node_choice import ALL_BUT_GATEWAYS
from rackwright.rolekit.readings import Answer, Refused
from rackwright.rolekit.resources import Action, File, Package, Phase, ProbedTask, Resource
from rackwright.rolekit.storage import (
    Place,
    change_folders,
    keep_folders,
    mount_point_of,
    place_of,
    some,
)
from rackwright.rolekit.templates import node_program
from rackwright.roles.folders import guide
from rackwright.roles.folders.rules import validate

__all__ = ["declare", "validate"]

APPLIES_TO = ALL_BUT_GATEWAYS
MIB = 1024**2
Found = dict[str, dict[str, Any]]


def contribute(cluster: Cluster) -> Iterator[Contribution]:
    # The record of which quotas are ours to change.
    yield BackupPath("/var/lib/rackwright/quotas.json")
    yield from guide.contribute(cluster)
    yield from map(ManagedPath, cluster.inventory.shared_folders)
    for parent in cluster.inventory.user_folders.keys() - {HOME}:
        yield ManagedPath(f"{parent}/*", "that is a user's name")


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    inventory = cluster.inventory
    sections = {
        "user_folders": {HOME, *inventory.user_folders},
        "shared_folders": inventory.shared_folders,
    }
    listed = {
        key: {path: mount_point_of(cluster, path) or "/" for path in sorted(paths)}
        for key, paths in sections.items()
    }
    yield File("/etc/rackwright/folders.json", json.dumps(listed, indent=1) + "\n")
    yield File("/usr/local/bin/myquota", node_program(__file__, "show_quota.py"), 0o755)
    # /home is always read: it is listed only for its quotas, which have to go when it is not.
    kept = {
        path: place
        for path in sorted({HOME, *inventory.user_folders, *inventory.shared_folders})
        if (place := place_of(cluster, path)).is_kept_by(node)
    }
    if any(path in inventory.shared_folders for path in kept):
        yield Package("acl")
    if any(has_quota(cluster, path) and not place.through for path, place in kept.items()):
        yield Package("xfsprogs")
    # One reading for each mount, so that a dead server holds up no other.
    for point in sorted({mount_point_of(cluster, path) or "/" for path in kept}):
        here = {
            p: place for p, place in kept.items() if (mount_point_of(cluster, p) or "/") == point
        }
        yield _task(cluster, node, point, here)


def has_quota(cluster: Cluster, path: str) -> bool:
    if shared := cluster.inventory.shared_folders.get(path):
        return bool(shared.quota)
    each = cluster.inventory.user_folders.get(path, UserFolders())
    return bool(each.quota or each.quotas)


def acl_of(cluster: Cluster, folder: SharedFolder) -> list[str]:
    """The folder itself is the gate. All inside is readable, so a new reader needs no recursion."""
    rights = {cluster.gids[name]: "r-x" for name in folder.readers}
    rights |= {cluster.gids[name]: "rwx" for name in folder.writers}
    entries = ["user::rwx", "group::rwx", *(f"group:{gid}:{r}" for gid, r in rights.items())]
    entries += ["mask::rwx"] if rights else []
    gate = "other::r-x" if folder.public else "other::---"
    return [*entries, gate, *(f"default:{entry}" for entry in [*entries, "other::r-x"])]


def _task(cluster: Cluster, node: Node, point: str, places: dict[str, Place]) -> ProbedTask:
    def actions(output: Answer) -> Iterator[Action]:
        found: Found = {} if isinstance(output, Refused) else json.loads(output)
        for path, place in places.items():
            is_shared = path in cluster.inventory.shared_folders
            for summary, steps in (_shared if is_shared else _per_user)(
                cluster, path, place, found
            ):
                if isinstance(output, Refused):
                    summary += f", if need be ({point} could not be read)"
                yield Action(summary, (change_folders(node, place, steps),))

    shared = cluster.inventory.shared_folders
    asked = [place.path + "/" * (path not in shared) for path, place in places.items()]
    return ProbedTask(f"folders in {point}", Phase.DATA, keep_folders("read", *asked), actions)


Work = Iterator[tuple[str, list[list[object]]]]


def _shared(cluster: Cluster, path: str, place: Place, found: Found) -> Work:
    folder, state = cluster.inventory.shared_folders[path], found.get(place.path)
    gid, acl = cluster.gids[folder.group], acl_of(cluster, folder)
    needs_acl = bool(folder.readers or folder.writers) or not place.is_on_nas
    # A NAS may have no POSIX ACLs; the mode alone serves one group.
    compared = set(acl) if needs_acl else {entry for entry in acl if "default" not in entry}
    present = {e for e in state["acl"] if needs_acl or "default" not in e} if state else set()
    if not state or (state["gid"], state["setgid"], present) != (gid, True, compared):
        verb = "set the group and ACL of" if state else "make the shared folder"
        yield f"{verb} {path}", [["shared", place.path, gid, acl, needs_acl]]
    if steps := _quota_steps(place.path, folder.quota, found):
        yield f"set the quota of {path}", steps


def _per_user(cluster: Cluster, path: str, place: Place, found: Found) -> Work:
    each, users = cluster.inventory.user_folders.get(path, UserFolders()), cluster.inventory.users
    # Homes are the accounts role's to make.
    if path != HOME and (missing := [n for n in users if f"{place.path}/{n}" not in found]):
        steps: list[list[object]]
        steps = [["private", f"{place.path}/{name}", users[name].uid, False] for name in missing]
        yield f"make the folders of {some(missing)} in {path}", steps
    due = {
        name: steps
        for name in users
        if (steps := _quota_steps(f"{place.path}/{name}", each.quotas.get(name, each.quota), found))
    }
    if due:
        yield f"set the quotas of {some([*due])} in {path}", [steps[0] for steps in due.values()]


def _quota_steps(path: str, wanted: int | None, found: Found) -> list[list[object]]:
    state = found.get(path, {"quota": 0, "quota_is_ours": False})
    if wanted is None and not state["quota_is_ours"]:
        return []
    size = (wanted or 0) * MIB
    return [["quota", path, size]] if state["quota"] != size else []
