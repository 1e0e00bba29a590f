"""One key, with which Slurm's daemons and commands prove who they are."""

from collections.abc import Iterator

from rackwright.model import Cluster, Node
from rackwright.model.slurm import MUNGE_KEY, SLURM_CONF
from rackwright.rolekit.contributions import Contribution, Daemon, SlurmSetting
from rackwright.rolekit.node_choice import SLURM_NODES
from rackwright.rolekit.resources import File, Package, Resource, Secret, Service
from rackwright.rolekit.safeguards import SharedKey

APPLIES_TO = SLURM_NODES
KEY_FILE = "/etc/munge/munge.key"


def contribute(cluster: Cluster) -> Iterator[Contribution]:
    yield Daemon("munge")
    yield SharedKey(MUNGE_KEY, KEY_FILE, in_use_with=SLURM_CONF, used_by="Slurm", label="munge key")
    yield SlurmSetting("AuthType", "auth/munge", fixed=True)


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    yield Package("munge")
    yield File(
        KEY_FILE,
        (Secret(MUNGE_KEY),),
        mode=0o400,
        owner="munge",
        group="munge",
        restarts=("munge",),
        needs_drain=True,
    )
    yield Service("munge", ready=("munge", "--no-input", "--output", "/dev/null"))
