"""Checks for folders in the inventory that the system or other software uses too.

Most get a warning. It is an error only if a deploy would take the folder over: give it a new owner
or mode, or empty it in a purge.
"""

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
    yield from _check_state_folder(cluster)
    inventory, scratch = cluster.inventory, cluster.section(Scratch)
    containers = cluster.section(Containers).path
    # A deploy gives the containers' folder to root. That changes only /var/tmp, to which
    # everybody may write.
    yield from _check_own_folder(
        cluster, ("containers", "path"), containers, is_taken_over=containers == "/var/tmp"
    )
    yield from _check_own_folder(
        cluster, ("scratch", "user_area"), scratch.user_area, is_taken_over=scratch.is_purged
    )
    yield from _check_own_folder(
        cluster, ("backup", "to"), cluster.section(Backup).to, is_taken_over=False
    )
    for folder in inventory.shared_folders:
        yield from _check_own_folder(
            cluster, ("shared_folders", folder), folder, is_taken_over=True
        )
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


def _check_state_folder(cluster: Cluster) -> Iterator[Problem]:
    """Checks slurm.state_folder."""
    place, path = ("slurm", "state_folder"), cluster.inventory.slurm.state_folder
    if system_paths.is_good_for_the_queue(path):
        return
    if system_paths.is_forbidden_for_the_queue(path):
        yield Problem(place, f"{path} belongs to the operating system", _FIX)
    elif system_paths.holds_files_of_others(path) or not system_paths.is_temporary(path):
        yield _used_by_others(cluster, place, path, is_taken_over=True)
    else:
        cause = f"the system empties {path}, so a reboot could lose the queue"
        fix = "use a folder that lasts, such as /var/spool/slurmctld"
        yield Problem(place, cause, fix, warning=True)


def _check_own_folder(
    cluster: Cluster, place: KeyPath, path: str | None, is_taken_over: bool
) -> Iterator[Problem]:
    """Checks a folder that ought to be the site's alone."""
    if path and system_paths.may_be_used_by_others(path):
        yield _used_by_others(cluster, place, path, is_taken_over)


def _used_by_others(cluster: Cluster, place: KeyPath, path: str, is_taken_over: bool) -> Problem:
    """The problem with a folder that others use. It is an error if we would take their files."""
    if is_taken_over and system_paths.holds_files_of_others(path) and path not in cluster.mounts:
        return Problem(place, f"{path} belongs to the operating system", _FIX)
    return Problem(place, f"the operating system or others may use {path} too", _FIX, warning=True)
