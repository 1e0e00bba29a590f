"""Which of a site's raw Slurm settings hold in the lab.

One that is sized for the real machines, or that needs the site's files, programs, accounts or
QOS, would keep Slurm from starting on small guests.
"""

import re
from collections.abc import Iterator
from typing import Any

from rackwright.model import Cluster, Node

_UNFIT_CLUSTER_KEYS = re.compile(
    r"(?i)(Def|Max)(Mem|Cpu)Per|AcctGather|Topology|JobSubmit|JobComp|JobContainer|Namespace"
    r"|AccountingStorageEnforce|Suspend|Resume|HealthCheck|.*(Prolog|Epilog)(Slurmctld)?$"
    r"|.*(Program|Prog|LogFile|Dir|Config)$"
)
_UNFIT_NODE_KEYS = re.compile(
    r"(?i)BcastAddr|Boards|CPUs$|Gres|NodeAddr|NodeHostname|Port|RestrictedCores|TmpDisk|Topology"
    r"|TRESWeights"
)
_UNFIT_PARTITION_KEYS = re.compile(
    r"(?i)(Def|Max)(Mem|Cpu)Per|(Allow|Deny)Qos|QOS|AllocNodes|MinNodes|Topology|ExclusiveTopo"
    r"|TRESBillingWeights|Suspend|Resume|PowerDown"
)


def scale(cluster: Cluster, inventory: dict[str, Any]) -> Iterator[str]:
    """Removes the unfit settings of the cluster and its partitions from the inventory.

    It yields one line that lists them, along with those that ``of_node`` leaves out.
    """
    slurm = inventory.get("slurm", {})
    left_out = [key for key in ("prolog", "epilog", "task_prolog") if slurm.pop(key, None)]
    if cluster.inventory.slurm.as_written:
        left_out += ["as_written", *filter(_UNFIT_CLUSTER_KEYS.match, slurm.get("settings", {}))]
        del slurm["as_written"]
        slurm["settings"] = _without(_UNFIT_CLUSTER_KEYS, cluster.inventory.slurm.settings)
    for name, partition in cluster.inventory.partitions.items():
        kept = _without(_UNFIT_PARTITION_KEYS, partition.settings)
        inventory["partitions"][name]["settings"] = kept
        left_out += [f"partitions' {key}" for key in partition.settings if key not in kept]
    for group in cluster.inventory.nodes:
        left_out += [f"nodes' {key}" for key in filter(_UNFIT_NODE_KEYS.match, group.settings)]
        left_out += ["gres_conf"] if group.gres_conf else []
    if left_out:
        yield f"left out of Slurm's setup: {', '.join(dict.fromkeys(left_out))}"


def of_node(node: Node, cpus: int) -> dict[str, str]:
    """A node's raw settings, fitted to a guest with ``cpus`` cores.

    If the real node sets cores aside for the system, the guest sets one aside.
    """
    settings = _without(_UNFIT_NODE_KEYS, node.group.settings)
    for key, value in settings.items():
        if key.lower() == "corespeccount" and value != "0":
            settings[key] = "1"
        elif key.lower() == "cpuspeclist":
            settings[key] = "0" if re.match(r"0\b", value) else str(cpus - 1)
    return settings


def _without(unwanted: re.Pattern[str], settings: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in settings.items() if not unwanted.match(key)}
