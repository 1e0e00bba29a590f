"""The ports of Slurm's daemons, which a raw setting may move."""

from collections.abc import Iterator

from rackwright.model import Cluster
from rackwright.model.nodes import raw_value
from rackwright.rolekit.contributions import Port
from rackwright.rolekit.node_choice import Nodes


def slurm_ports(cluster: Cluster, daemon: str, key: str, default: int, on: Nodes) -> Iterator[Port]:
    """``key`` is the setting in slurm.conf. Its value may be a range, such as 6817-6820."""
    written = raw_value(cluster.inventory.slurm.settings, key)
    if not written:
        yield Port(default, daemon, on=on)
        return
    ends = written.split("-")
    # Any other value is for the trial of the configuration to refuse.
    if all(end.isdecimal() and len(end) <= 5 and 0 < int(end) < 65_536 for end in ends):
        for number in range(int(ends[0]), int(ends[-1]) + 1):
            yield Port(number, daemon, set_by=("slurm", "settings"), on=on)
