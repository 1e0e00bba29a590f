"""Local space: a disk for it, a folder and a /tmp for each job, and a purged area for each user."""

from collections.abc import Iterator

from rackwright.model import Cluster, Node
from rackwright.model.scratch import Scratch
from rackwright.rolekit.contributions import Contribution, JobPath, PassingMounts
from rackwright.rolekit.node_choice import SLURM_NODES
from rackwright.rolekit.resources import Resource
from rackwright.roles.scratch import disks, guide, jobs, users
from rackwright.roles.scratch.disks import adapt, blockers
from rackwright.roles.scratch.rules import validate

__all__ = ["SECTIONS", "adapt", "blockers", "contribute", "declare", "validate"]

APPLIES_TO = SLURM_NODES
SECTIONS = {"scratch": Scratch}


def contribute(cluster: Cluster) -> Iterator[Contribution]:
    yield from guide.contribute(cluster)
    yield PassingMounts(f"{cluster.section(Scratch).path}/job-tmp")
    yield from jobs.contribute(cluster)
    if area := cluster.section(Scratch).users:
        yield JobPath(area)


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    for part in (disks, jobs, users):
        yield from part.declare(cluster, node)
