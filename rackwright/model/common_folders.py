"""Folders that others use too. Only one that a deploy would take from the system is an error."""

from collections.abc import Iterator

from rackwright.common.errors import KeyPath, Problem
from rackwright.model import system_paths
from rackwright.model.backup import Backup
from rackwright.model.cluster import Cluster
from rackwright.model.containers import Containers, Registry
from rackwright.model.scratch import Scratch
from rackwright.model.software import Software

_FIX = "use a folder of its own, such as /var/lib/NAME or /srv/NAME"


def validate(cluster: Cluster) -> Iterator[Problem]:
    yield from _queue(cluster)
    inventory, scratch = cluster.inventory, cluster.section(Scratch)
    containers = cluster.section(Containers).path
    # The folder of the containers is root's, so only one that everybody writes to would change.
    yield from _own(cluster, ("containers", "path"), containers, containers == "/var/tmp")
    yield from _own(cluster, ("scratch", "user_area"), scratch.user_area, scratch.is_purged)
    yield from _own(cluster, ("backup", "to"), cluster.section(Backup).to, is_taken=False)
    for folder in inventory.shared_folders:
        yield from _own(cluster, ("shared_folders", folder), folder, is_taken=True)
    places: dict[KeyPath, str | None] = {
        ("scratch", "path"): scratch.path,
        ("registry", "path"): cluster.section(Registry).path,
        ("software", "modules"): cluster.section(Software).modules,
    }
    places |= {("mounts", path): path for path in inventory.mounts}
    places |= {("user_folders", path): path for path in inventory.user_folders}
    for place, path in places.items():
        if path and system_paths.is_used_but_mountable(path):
            yield Problem(place, f"the operating system uses {path} too", _FIX, warning=True)


def _queue(cluster: Cluster) -> Iterator[Problem]:
    place, path = ("slurm", "state_folder"), cluster.inventory.slurm.state_folder
    if system_paths.is_good_for_the_queue(path):
        return
    if system_paths.is_forbidden_for_the_queue(path):
        yield Problem(place, f"{path} belongs to the operating system", _FIX)
    elif system_paths.holds_files_of_others(path) or not system_paths.is_temporary(path):
        yield _common(cluster, place, path, is_taken=True)
    else:
        cause = f"the system empties {path}, so a reboot could lose the queue"
        fix = "use a folder that lasts, such as /var/spool/slurmctld"
        yield Problem(place, cause, fix, warning=True)


def _own(cluster: Cluster, place: KeyPath, path: str | None, is_taken: bool) -> Iterator[Problem]:
    if path and system_paths.may_be_used_by_others(path):
        yield _common(cluster, place, path, is_taken)


def _common(cluster: Cluster, place: KeyPath, path: str, is_taken: bool) -> Problem:
    """A folder is taken if a deploy gives it a new owner or mode, or if a purge empties it."""
    if is_taken and system_paths.holds_files_of_others(path) and path not in cluster.mounts:
        return Problem(place, f"{path} belongs to the operating system", _FIX)
    return Problem(place, f"the operating system or others may use {path} too", _FIX, warning=True)
