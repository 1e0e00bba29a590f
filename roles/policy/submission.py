"""Writes job_submit.lua: a table of the cluster's facts, then the code that uses them."""

import math

from rackwright.model import Cluster
from rackwright.model.policy import Policy
from rackwright.model.units import MINUTE, UNLIMITED
from rackwright.rolekit.templates import HEADER, node_program


def script(cluster: Cluster) -> str:
    policy = cluster.section(Policy)
    lane = policy.interactive
    facts = {
        "guarantee": policy.guaranteed_gpus,
        "lends": policy.lends,
        "grace": policy.grace,
        "lane": {"minutes": _minutes(lane.max_time), "gpus": lane.gpus} if lane else None,
        "default_partition": cluster.default_partition,
        "partitions": {name: _partition_limits(cluster, name) for name in cluster.partitions},
        "owners": {
            group: {"partition": name, "within": cluster.partition_around(policy.owners[group])}
            for name, group in policy.owned_partitions.items()
        },
    }
    # A comment in Lua starts with -- in place of #.
    header = "--" + HEADER.removeprefix("#")
    return f"{header}local site = {_lua(facts)}\n\n{node_program(__file__, 'job_submit.lua')}"


def _partition_limits(cluster: Cluster, name: str) -> dict[str, object]:
    partition = cluster.partitions[name]
    members = cluster.members(partition)
    one_of_each_group = {node.group_index: node for node in members}.values()
    # These count GPUs by type: the most on one node, and the partition's total. The type "any" is
    # for a request that names none.
    most: dict[str, int] = {}
    total: dict[str, int] = {}
    for node in members:
        for kind, count in {**node.gpu_counts, "any": node.offered_gpus}.items():
            most[kind] = max(most.get(kind, 0), count)
            total[kind] = total.get(kind, 0) + count
    return {
        "minutes": None if partition.max_time == UNLIMITED else _minutes(partition.max_time),
        "nodes": len(members),
        "cpus": max((node.cpu_count for node in one_of_each_group), default=0),
        "memory": max((node.job_memory for node in one_of_each_group), default=0),
        "most": most,
        "total": total,
    }


def _minutes(seconds: int) -> int:
    """A time limit in whole minutes, rounded up."""
    return math.ceil(seconds / MINUTE)


def _lua(value: object, indent: str = "") -> str:
    """A value as a Lua literal. In a string, all but the plainest characters are escaped."""
    if isinstance(value, dict):
        inner = indent + "  "
        rows = [f"{inner}[{_lua(key)}] = {_lua(item, inner)},\n" for key, item in value.items()]
        return "{\n" + "".join(rows) + indent + "}"
    if isinstance(value, str):
        escaped = "".join(c if c.isalnum() or c in "_.-" else f"\\{ord(c):03}" for c in value)
        return f'"{escaped}"'
    return "nil" if value is None else str(value).lower()
