"""job_submit.lua: the cluster's facts, then the code that uses them."""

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
        "lane": lane and {"minutes": -(-lane.max_time // MINUTE), "gpus": lane.gpus},
        "default_partition": cluster.default_partition,
        "partitions": {name: _partition(cluster, name) for name in cluster.partitions},
        "owners": {
            group: {"partition": name, "within": cluster.partition_around(policy.owners[group])}
            for name, group in policy.owned_partitions.items()
        },
    }
    return f"--{HEADER[1:]}local site = {_lua(facts)}\n\n{node_program(__file__, 'job_submit.lua')}"


def _partition(cluster: Cluster, name: str) -> dict[str, object]:
    partition = cluster.partitions[name]
    members = cluster.members(partition)
    kinds = {node.group_index: node for node in members}.values()
    # By type; "any" for a request that names none.
    most: dict[str, int] = {}
    total: dict[str, int] = {}
    for node in members:
        for kind, count in {**node.gpu_counts, "any": node.offered_gpus}.items():
            most[kind], total[kind] = max(most.get(kind, 0), count), total.get(kind, 0) + count
    return {
        "minutes": None if partition.max_time == UNLIMITED else -(-partition.max_time // MINUTE),
        "nodes": len(members),
        "cpus": max((node.cpu_count for node in kinds), default=0),
        "memory": max((node.job_memory for node in kinds), default=0),
        "most": most,
        "total": total,
    }


def _lua(value: object, indent: str = "") -> str:
    if isinstance(value, dict):
        inner = indent + "  "
        rows = [f"{inner}[{_lua(key)}] = {_lua(item, inner)},\n" for key, item in value.items()]
        return "{\n" + "".join(rows) + indent + "}"
    if isinstance(value, str):
        return (
            '"' + "".join(c if c.isalnum() or c in "_.-" else f"\\{ord(c):03}" for c in value) + '"'
        )
    return "nil" if value is None else str(value).lower()
