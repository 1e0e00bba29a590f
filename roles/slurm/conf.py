"""Writes slurm.conf. It is the same on every node, and valid for every release among them."""

import itertools
from collections.abc import Iterator
from functools import partial

from rackwright.common import hostlist
from rackwright.model import Cluster, Node, per_cluster, shares
from rackwright.model.gpus import RETIRED_GRES, gres_name
from rackwright.model.nodes import PAIRED_SETTINGS, Partition, raw_value
from rackwright.model.policy import Policy
from rackwright.model.units import slurm_time
from rackwright.rolekit.contributions import PartitionSetting
from rackwright.rolekit.templates import HEADER
from rackwright.roles.slurm import settings

# Slurm fills lighter nodes first, so other people's jobs come to an owned node last.
_OWNED_NODE_WEIGHT = 1_000_000


@per_cluster
def slurm_conf(cluster: Cluster) -> str:
    sections = (
        [f"{key}={value}" for key, value in settings.merged(cluster).items()],
        [f"SlurmctldHost={settings.host_of(backup)}" for backup in cluster.controllers[1:]],
        [_line(fields) for fields in _node_lines(cluster)],
        [_line(fields) for fields in _partition_lines(cluster)],
    )
    return HEADER + "".join("\n" + "\n".join(lines) + "\n" for lines in sections if lines)


def _line(fields: dict[str, object]) -> str:
    return " ".join(f"{key}={value}" for key, value in fields.items() if value)


def _with_raw(fields: dict[str, object], raw: dict[str, str]) -> dict[str, object]:
    """The admin's raw settings replace ours, except that Gres and Features are added to."""
    spellings, merged = {key.lower(): key for key in fields}, dict(fields)
    for written, value in raw.items():
        key = spellings.get(written.lower(), written)
        is_list = key in ("Gres", "Features")
        merged[key] = settings.escaped(
            settings.joined(str(fields[key]), value) if is_list else value
        )
    return merged


def _raw_for(nodes: list[Node]) -> dict[str, str]:
    """The group's raw settings, for those of its nodes that share a line."""
    group = nodes[0].group
    raw, count = dict(group.settings), hostlist.count(group.names)
    for key, value in group.settings.items():
        if len(nodes) < count and key.lower() in PAIRED_SETTINGS and hostlist.count(value) == count:
            own = dict(zip(hostlist.expand(group.names), hostlist.expand(value), strict=True))
            raw[key] = hostlist.compress(own[node.name] for node in nodes)
    return raw


def _line_key(cluster: Cluster, node: Node) -> tuple[int, str, int, bool]:
    """Nodes with the same key are alike to Slurm, and share a NodeName line."""
    alone = node.name if node.retired_gpus else ""
    is_owned = node.name in cluster.preemptable_nodes
    return node.group_index, alone, shares.restricted_cores(cluster, node), is_owned


def _node_lines(cluster: Cluster) -> Iterator[dict[str, object]]:
    weight = _gpu_node_weight(cluster)
    for _, grouped in itertools.groupby(cluster.compute_nodes, partial(_line_key, cluster)):
        nodes = list(grouped)
        node, cpus = nodes[0], nodes[0].group.cpus
        gres = [f"{gres_name(kind)}:{count}" for kind, count in node.gpu_counts.items()]
        gres += [f"shard:{node.shard_count}"] if node.shard_count else []
        gres += [f"{RETIRED_GRES}:{len(node.retired_gpus)}"] if node.retired_gpus else []
        layout = {
            "Sockets": cpus.sockets,
            "CoresPerSocket": cpus.cores_per_socket,
            "ThreadsPerCore": cpus.threads_per_core,
        }
        has_only_a_count = node.as_written and cpus.model_fields_set <= {"cores_per_socket"}
        fields: dict[str, object] = {
            "NodeName": hostlist.compress(node.name for node in nodes),
            "NodeHostname": _host_names(nodes),
            "NodeAddr": hostlist.compress(node.address for node in nodes if node.address),
            **({"CPUs": cpus.total} if has_only_a_count else layout),
            "RealMemory": node.real_memory,
            "MemSpecLimit": node.reserved_memory,
            "Gres": ",".join(gres),
            "Features": ",".join(node.features),
            "RestrictedCoresPerGPU": shares.restricted_cores(cluster, node),
            "Weight": weight if node.gpus else None,
        }
        if node.name in cluster.preemptable_nodes:
            fields["Weight"] = _OWNED_NODE_WEIGHT
        yield _with_raw(fields, _raw_for(nodes))


def _host_names(nodes: list[Node]) -> str | None:
    """By these, each slurmd finds which node it is, if that is not plain from the names."""
    if all(node.host_name == node.name for node in nodes):
        return None
    return hostlist.compress(node.host_name for node in nodes)


def _partition_lines(cluster: Cluster) -> Iterator[dict[str, object]]:
    added = [setting for _, setting in cluster.contributions(PartitionSetting)]
    for name, partition in cluster.partitions.items():
        members = cluster.members(partition)
        from_roles = {setting.key: setting.value for setting in added if setting.partition == name}
        is_all = partition.nodes is None and cluster.inventory.slurm.as_written
        raw = partition.settings
        if name in cluster.section(Policy).owned_partitions:
            # An owners' partition copies its parent, whose raw settings must not open it to all.
            raw = {key: value for key, value in raw.items() if not raw_value(from_roles, key)}
        fields: dict[str, object] = {
            "PartitionName": name,
            "Nodes": "ALL" if is_all else hostlist.compress(node.name for node in members),
            "Default": "YES" if name == cluster.default_partition else "NO",
            "DefaultTime": partition.default_time and slurm_time(partition.default_time),
            "MaxTime": slurm_time(partition.max_time),
            **_default_shares(cluster, partition, members),
            **from_roles,
            "State": "UP",
        }
        yield _with_raw(fields, raw)


def _default_shares(
    cluster: Cluster, partition: Partition, members: list[Node]
) -> dict[str, object]:
    """The memory and CPUs that a job gets unless it asks.

    Without these, the first job on a node takes all its memory and strands the other GPUs.
    """
    if members[0].as_written:
        return {"DefCpuPerGPU": partition.cpus_per_gpu, "DefMemPerGPU": partition.memory_per_gpu}
    kinds = shares.kinds_of(members)
    per_cpu = min(max(1, node.job_memory // node.cpu_count) for node in kinds)
    # Slurm refuses a partition that has both DefMemPerNode and DefMemPerCPU.
    is_per_node = raw_value(partition.settings, "DefMemPerNode")
    fields: dict[str, object] = {} if is_per_node else {"DefMemPerCPU": per_cpu}
    if each := [shares.gpu_share(cluster, partition, node) for node in kinds if node.gpus]:
        share = shares.smallest(each)
        fields |= {"DefCpuPerGPU": share.cpus, "DefMemPerGPU": share.memory}
    return fields


def _gpu_node_weight(cluster: Cluster) -> int | None:
    """Slurm fills lighter nodes first, and a node weighs 1 unless it is told otherwise."""
    nodes = [node for node in cluster.group_leaders if node.runs_slurm_jobs]
    has_own_order = any(raw_value(node.group.settings, "Weight") for node in nodes)
    if has_own_order or cluster.inventory.slurm.as_written or all(node.gpus for node in nodes):
        return None
    return 10
