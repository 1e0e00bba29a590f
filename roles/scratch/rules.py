"""Finds mistakes in the inventory's scratch: and scratch_disks:."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from rackwright.common.errors import Problem
from rackwright.model import Cluster
from rackwright.model.mounts import HOME
from rackwright.model.people import LOCAL_HOMES
from rackwright.model.scratch import Scratch
from rackwright.model.units import UNLIMITED
from rackwright.roles.scratch.jobs import fixed_path


def validate(cluster: Cluster) -> Iterator[Problem]:
    scratch = cluster.section(Scratch)
    for shared in sorted({HOME, *cluster.mounts}):
        if _overlap(scratch.jobs, shared):
            yield Problem(
                ("scratch", "path") if "path" in scratch.model_fields_set else ("mounts", shared),
                f"job scratch at {scratch.jobs} overlaps {shared}",
                "set scratch.path to a folder on the nodes' own disks",
            )
    if fixed_path(cluster) and not scratch.private_tmp:
        cause = "with pyxis, a job's $SCRATCH is one of its private mounts"
        yield Problem(("scratch", "private_tmp"), cause, "delete private_tmp: false")
    yield from _check_user_area(cluster, scratch)
    for node in cluster.group_leaders:
        place, disks = ("nodes", node.group_index, "scratch_disks"), node.group.scratch_disks
        if disks and not node.has_role("compute"):
            yield Problem(place, "only compute nodes have scratch", "delete scratch_disks:")
        if len(set(disks)) < len(disks):
            yield Problem(place, "a disk is listed twice", "name each once")


def _check_user_area(cluster: Cluster, scratch: Scratch) -> Iterator[Problem]:
    inventory = cluster.inventory
    if area := scratch.user_area:
        exports = [mount.export for mount in cluster.mounts.values() if cluster.server_of(mount)]
        kept = {HOME, LOCAL_HOMES, *cluster.mounts, *inventory.mounts, *filter(None, exports)}
        kept |= {*inventory.user_folders, *inventory.shared_folders}
        clashes = [other for other in sorted(kept) if _overlap(area, other)]
        if PurePosixPath(area).is_relative_to(scratch.jobs):
            clashes.append(scratch.jobs)
        if clashes:
            fix = "use a folder of its own on the nodes' disks"
            yield Problem(("scratch", "user_area"), f"{area} overlaps {clashes[0]}", fix)
    if scratch.purge_down_to and scratch.purge_down_to >= (scratch.purge_above or 0):
        fix = "set purge_above: to a higher mark"
        yield Problem(("scratch", "purge_down_to"), "it is not below purge_above", fix)
    if scratch.is_purged and scratch.warn_before == UNLIMITED:
        yield Problem(("scratch", "warn_before"), "nothing would ever be purged", "use, say, 3d")


def _overlap(one: str, other: str) -> bool:
    return PurePosixPath(one).is_relative_to(other) or PurePosixPath(other).is_relative_to(one)
