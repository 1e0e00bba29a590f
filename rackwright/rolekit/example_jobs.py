"""For roles that show jobs in the users' guide: options with which a job runs on this cluster."""

from dataclasses import dataclass

from rackwright.model import Cluster, Node
from rackwright.model.nodes import raw_value
from rackwright.model.policy import Policy
from rackwright.model.units import HOUR, MINUTE, slurm_time


@dataclass(frozen=True)
class ExampleJob:
    """A small job: one GPU if its partition has any, for up to an hour."""

    # Options for sbatch or srun: the partition, unless it is the default, and what to allocate.
    resources: str
    seconds: int
    # The nodes with GPUs on which it could run.
    gpu_nodes: list[Node]

    @property
    def time(self) -> str:
        """The value for --time."""
        return slurm_time(max(MINUTE, self.seconds))


def example_job(cluster: Cluster) -> ExampleJob:
    name = cluster.default_partition or _partition_for_examples(cluster)
    where = f"--partition={name} " if name and not cluster.default_partition else ""
    partition = cluster.partitions[name] if name else None
    gpu_nodes = [node for node in cluster.members(partition) if node.gpus] if partition else []
    # Every group reads the same guide, so the examples keep to the shortest limit.
    limits = [one.max_time for one in cluster.section(Policy).groups.values() if one.max_time]
    return ExampleJob(
        where + ("--gres=gpu:1" if gpu_nodes else "--ntasks=1"),
        min(HOUR, partition.max_time if partition else HOUR, *limits),
        gpu_nodes,
    )


def _partition_for_examples(cluster: Cluster) -> str | None:
    """For a cluster with no default partition: the first open one, with GPUs if possible."""

    def drawbacks(name: str) -> tuple[bool, bool]:
        partition = cluster.open_partitions[name]
        state, hidden = (raw_value(partition.settings, key) for key in ("State", "Hidden"))
        is_closed = (state or "up").lower() != "up" or (hidden or "no").lower() != "no"
        return is_closed or bool(partition.groups), not any(
            node.gpus for node in cluster.members(partition)
        )

    return min(cluster.open_partitions, key=drawbacks, default=None)
