import math
import re

from testinfra.host import Host

from rackwright.common import hostlist
from rackwright.model import Cluster
from rackwright.model.nodes import raw_value
from rackwright.model.units import UNLIMITED, slurm_time
from rackwright.rolekit.asking import ask
from rackwright.rolekit.check_scopes import on


@on(lambda cluster, node: node is cluster.head and cluster.partitions)
def test_partitions_have_their_nodes_and_limits(host: Host, cluster: Cluster) -> None:
    rows = ask(host, "the controller does not answer", "scontrol -ao show partition").splitlines()
    fields = [dict(re.findall(r"(\w+)=(\S*)", row)) for row in rows]
    live = {partition.get("PartitionName"): partition for partition in fields}
    for name, partition in cluster.partitions.items():
        assert name in live, f"the controller has no partition {name}"
        found = live[name]
        members = [node.name for node in cluster.members(partition)]
        assert set(hostlist.expand(found["Nodes"])) == set(members), (
            f"partition {name} has {found['Nodes']}, not {hostlist.compress(members)}"
        )
        # Slurm keeps whole minutes, rounded up.
        seconds = partition.max_time
        if seconds != UNLIMITED:
            seconds = math.ceil(seconds / 60) * 60
        limit = slurm_time(seconds)
        if not raw_value(partition.settings, "MaxTime"):
            assert found["MaxTime"] == limit, f"{name} allows {found['MaxTime']}, not {limit}"
        state = (raw_value(partition.settings, "State") or "UP").upper()
        assert found["State"] == state, f"partition {name} is {found['State']}"
