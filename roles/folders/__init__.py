"""Datasets, project folders, a folder for each user, and quotas on them."""

import json
from collections.abc import Iterator
from typing import Any

from rackwright.model import Cluster, Node
from rackwright.model.folders import SharedFolder, UserFolders
from rackwright.model.mounts import HOME
from rackwright.rolekit.contributions import BackupPath, Contribution, ManagedPath
from rackwright.rolekit.in_words import first_ten
from rackwright.rolekit.node_choice import ALL_BUT_GATEWAYS
from rackwright.rolekit.readings import Answer, Refused
from rackwright.rolekit.resources import Action, File, Package, Phase, ProbedTask, Resource
from rackwright.rolekit.storage import (
    Place,
    change_folders,
    keep_folders,
    mount_point_of,
    place_of,
)
from rackwright.rolekit.templates import node_program
from rackwright.roles.folders import guide
from rackwright.roles.folders.rules import validate

__all__ = ["declare", "validate"]

APPLIES_TO = ALL_BUT_GATEWAYS
MIB = 1024**2
# What `keep_folders.py read` prints: the state of each folder, by its path.
FolderStates = dict[str, dict[str, Any]]


def contribute(cluster: Cluster) -> Iterator[Contribution]:
    # This file records which quotas are ours to change.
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
    listed: dict[str, object] = {
        key: {
            path: mount_point_of(cluster, path) or "/"
            for path in sorted(paths)
            if cluster.has_path(node, path)
        }
        for key, paths in sections.items()
    }
    if outside := [point for point in cluster.mounts if place_of(cluster, point).is_on_nas]:
        listed["outside_mounts"] = outside
    yield File("/etc/rackwright/folders.json", json.dumps(listed, indent=1) + "\n")
    yield File("/usr/local/bin/myquota", node_program(__file__, "show_quota.py"), 0o755)
    # /home is read even if user_folders does not list it, so that its old quotas are removed.
    kept = {}
    for path in sorted({HOME, *inventory.user_folders, *inventory.shared_folders}):
        place = place_of(cluster, path)
        if place.is_kept_by(node):
            kept[path] = place
    if any(path in inventory.shared_folders for path in kept):
        yield Package("acl")
    if any(has_quota(cluster, path) and not place.through for path, place in kept.items()):
        yield Package("xfsprogs")
    # Each mount has a task of its own, so that a dead server holds up no other.
    by_mount_point: dict[str, dict[str, Place]] = {}
    for path, place in kept.items():
        point = mount_point_of(cluster, path) or "/"
        by_mount_point.setdefault(point, {})[path] = place
    for point in sorted(by_mount_point):
        yield _task(cluster, node, point, by_mount_point[point])


def has_quota(cluster: Cluster, path: str) -> bool:
    if shared := cluster.inventory.shared_folders.get(path):
        return bool(shared.quota)
    settings = cluster.inventory.user_folders.get(path, UserFolders())
    return bool(settings.quota or settings.quotas)


def acl_of(cluster: Cluster, folder: SharedFolder) -> list[str]:
    """The ACL entries of a shared folder, in setfacl's spelling.

    Only the folder itself keeps people out. What is made inside it is readable by all, so a new
    reader needs no recursive change.
    """
    rights = {cluster.gids[name]: "r-x" for name in folder.readers}
    rights |= {cluster.gids[name]: "rwx" for name in folder.writers}
    entries = ["user::rwx", "group::rwx", *(f"group:{gid}:{r}" for gid, r in rights.items())]
    entries += ["mask::rwx"] if rights else []
    others = "other::r-x" if folder.public else "other::---"
    return [*entries, others, *(f"default:{entry}" for entry in [*entries, "other::r-x"])]


def _task(cluster: Cluster, node: Node, point: str, places: dict[str, Place]) -> ProbedTask:
    """The task that reads and corrects the folders under one mount point."""

    def actions(output: Answer) -> Iterator[Action]:
        found: FolderStates = {} if isinstance(output, Refused) else json.loads(output)
        for path, place in places.items():
            if path in cluster.inventory.shared_folders:
                changes = _shared_folder_changes(cluster, path, place, found)
            else:
                changes = _user_folder_changes(cluster, path, place, found)
            for summary, steps in changes:
                if isinstance(output, Refused):
                    summary += f", if need be ({point} could not be read)"
                yield Action(summary, (change_folders(node, place, steps),))

    shared = cluster.inventory.shared_folders
    # To keep_folders.py, a trailing slash stands for every folder in that path.
    asked = [place.path if path in shared else f"{place.path}/" for path, place in places.items()]
    return ProbedTask(f"folders in {point}", Phase.DATA, keep_folders("read", *asked), actions)


# Each change is a summary for the plan, and the steps for `keep_folders.py apply`.
Changes = Iterator[tuple[str, list[list[object]]]]


def _shared_folder_changes(
    cluster: Cluster, path: str, place: Place, found: FolderStates
) -> Changes:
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


def _user_folder_changes(cluster: Cluster, path: str, place: Place, found: FolderStates) -> Changes:
    settings, users = (
        cluster.inventory.user_folders.get(path, UserFolders()),
        cluster.inventory.users,
    )
    missing = [name for name in users if f"{place.path}/{name}" not in found]
    # The accounts role makes the homes.
    if missing and path != HOME:
        # Each step calls private(folder, uid, with_skeleton) in keep_folders.py.
        steps: list[list[object]]
        steps = [["private", f"{place.path}/{name}", users[name].uid, False] for name in missing]
        yield f"make the folders of {first_ten(missing)} in {path}", steps
    names, quota_steps = [], []
    for name in users:
        quota = settings.quotas.get(name, settings.quota)
        if steps := _quota_steps(f"{place.path}/{name}", quota, found):
            names.append(name)
            quota_steps += steps
    if names:
        yield f"set the quotas of {first_ten(names)} in {path}", quota_steps


def _quota_steps(path: str, wanted: int | None, found: FolderStates) -> list[list[object]]:
    """The step, if any, that sets a quota of ``wanted`` MiB. None removes only our own quota."""
    state = found.get(path, {"quota": 0, "quota_is_ours": False})
    if wanted is None and not state["quota_is_ours"]:
        return []
    size = (wanted or 0) * MIB
    return [["quota", path, size]] if state["quota"] != size else []
