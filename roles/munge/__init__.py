"""One key, with which Slurm's daemons and commands prove who they are."""

from collections.abc import Iterator

from rackwright.model import Cluster, Node
from rackwright.rolekit.contributions import Contribution, Daemon, SlurmSetting
from rackwright.rolekit.node_choice import SLURM_NODES
from rackwright.rolekit.resources import File, Package, Resource, Secret, Service

APPLIES_TO = SLURM_NODES


def contribute(cluster: Cluster) -> Iterator[Contribution]:
    yield Daemon("munge")
    yield SlurmSetting("AuthType", "auth/munge", fixed=True)


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    yield Package("munge")
    yield File(
        "/etc/munge/munge.key",
        (Secret("munge_key"),),
        mode=0o400,
        owner="munge",
        group="munge",
        restarts=("munge",),
        needs_drain=True,
    )
    yield Service("munge", ready=("munge", "--no-input", "--output", "/dev/null"))
