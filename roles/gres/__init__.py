"""Offers a node's GPUs to Slurm, one at a time."""

from collections.abc import Iterator

from rackwright import hostlist
from rackwright.model import Cluster, Node
from rackwright.resources import File, Resource, SlurmSetting
from rackwright.templates import HEADER

# The driver makes its device files on first use, and slurmd gives up on one that is missing.
_WAKE_DRIVER = f"{HEADER}[Service]\nExecStartPre=-nvidia-smi -L\n"


def accounted_resources(cluster: Cluster) -> list[str]:
    types = sorted({gpus.type for node in cluster.group_leaders for gpus in node.gpus})
    return ["gres/gpu", *(f"gres/gpu:{kind}" for kind in types)] if types else []


def contribute(cluster: Cluster) -> Iterator[SlurmSetting]:
    for resource in accounted_resources(cluster):
        yield SlurmSetting("GresTypes", "gpu", add=True)
        yield SlurmSetting("AccountingStorageTRES", resource, add=True)


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    if not node.gpus:
        return
    # Explicit devices, because AutoDetect=nvml stops a slurmd that was built without NVML.
    lines, first = [HEADER], 0
    for gpus in node.gpus:
        devices = hostlist.compress(f"/dev/nvidia{first + n}" for n in range(gpus.count))
        lines.append(f"Name=gpu Type={gpus.type} File={devices} Flags=nvidia_gpu_env\n")
        first += gpus.count
    # Slurm aborts running jobs when a node's GPU count changes under them.
    yield File("/etc/slurm/gres.conf", "".join(lines), restarts=("slurmd",), needs_drain=True)
    yield File("/etc/systemd/system/slurmd.service.d/rackwright-gpus.conf", _WAKE_DRIVER)
