"""Lets any role read the slurm.conf that this deploy will write."""

from collections.abc import Callable
from dataclasses import dataclass

from rackwright.model import Cluster
from rackwright.rolekit.contributions import Contribution


@dataclass(frozen=True)
class SlurmConfText(Contribution):
    """Renders slurm.conf. It is a function, since the text needs every role's contributions."""

    render: Callable[[], str]


def wanted_slurm_conf(cluster: Cluster) -> str:
    """The text of slurm.conf. Call this from any hook but `contribute`."""
    _, text = cluster.contributions(SlurmConfText)[0]
    return text.render()
