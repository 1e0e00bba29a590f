"""Writes slurm.conf. It is the same on every node, and valid for every release among them."""

import itertools
from collections.abc import Iterator

from rackwright import hostlist
from rackwright.model import Cluster, Node, per_cluster
from rackwright.model.gpus import RETIRED_GRES
from rackwright.model.nodes import Partition
from rackwright.model.units import slurm_time
from rackwright.resources import PartitionSetting
from rackwright.roles.slurm import settings
from rackwright.templates import HEADER


@per_cluster
def slurm_conf(cluster: Cluster) -> str:
    sections = (
        [f"{key}={value}" for key, value in settings.merged(cluster).items()],
        [f"SlurmctldHost={settings.host_of(backup)}" for backup in cluster.controllers[1:]],
        [_line(fields) for fields in _node_lines(cluster)],
        [_line(fields) for fields in _partition_lines(cluster)],
    )
    return HEADER + "".join("\n" + "\n".join(lines) + "\n" for lines in sections if lines)


def features_of(node: Node) -> list[str]:
    from_gpus = [name for gpus in node.gpus for name in (gpus.type, gpus.model, gpus.architecture)]
    return list(dict.fromkeys(from_gpus + node.group.features))


def _line(fields: dict[str, object]) -> str:
    return " ".join(f"{key}={value}" for key, value in fields.items() if value)


def _kind(node: Node) -> tuple[int, str]:
    """Nodes of one kind are alike to Slurm."""
    return node.group_index, node.name if node.retired_gpus else ""


def _node_lines(cluster: Cluster) -> Iterator[dict[str, object]]:
    for _, grouped in itertools.groupby(cluster.compute_nodes, _kind):
        nodes = list(grouped)
        node, cpus = nodes[0], nodes[0].group.cpus
        gres = [f"gpu:{kind}:{count}" for kind, count in node.gpu_counts.items()]
        gres += [f"shard:{node.shard_count}"] if node.shard_count else []
        gres += [f"{RETIRED_GRES}:{len(node.retired_gpus)}"] if node.retired_gpus else []
        yield {
            "NodeName": hostlist.compress(node.name for node in nodes),
            "NodeAddr": hostlist.compress(node.address for node in nodes if node.address),
            "Sockets": cpus.sockets,
            "CoresPerSocket": cpus.cores_per_socket,
            "ThreadsPerCore": cpus.threads_per_core,
            "RealMemory": node.real_memory,
            "MemSpecLimit": node.reserved_memory,
            "Gres": ",".join(gres),
            "Features": ",".join(features_of(node)),
        }


def _partition_lines(cluster: Cluster) -> Iterator[dict[str, object]]:
    added = [setting for _, setting in cluster.contributions(PartitionSetting)]
    for name, partition in cluster.partitions.items():
        members = cluster.members(partition)
        yield {
            "PartitionName": name,
            "Nodes": hostlist.compress(node.name for node in members),
            "Default": "YES" if name == cluster.default_partition else "NO",
            "DefaultTime": partition.default_time and slurm_time(partition.default_time),
            "MaxTime": slurm_time(partition.max_time),
            **_default_shares(partition, members),
            **{setting.key: setting.value for setting in added if setting.partition == name},
            "State": "UP",
        }


def _default_shares(partition: Partition, members: list[Node]) -> dict[str, object]:
    """Without these, the first job on a node takes all its memory and strands the other GPUs."""
    kinds = {_kind(node): node for node in members}.values()
    per_cpu = min(max(1, node.job_memory // node.group.cpus.total) for node in kinds)
    shares: dict[str, object] = {"DefMemPerCPU": per_cpu}
    if with_gpus := [node for node in kinds if node.gpus]:
        shares["DefCpuPerGPU"] = partition.cpus_per_gpu or min(map(_cpus_per_gpu, with_gpus))
        shares["DefMemPerGPU"] = partition.memory_per_gpu or min(
            node.job_memory // node.offered_gpus for node in with_gpus
        )
    return shares


def _cpus_per_gpu(node: Node) -> int:
    cpus = node.group.cpus
    whole_cores = max(1, cpus.sockets * cpus.cores_per_socket // node.offered_gpus)
    return whole_cores * cpus.threads_per_core
