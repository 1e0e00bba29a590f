"""The job that `verify` runs as an ordinary user, on a free node of each group."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

import pytest
from testinfra.host import Host

from rackwright.model import Cluster, Node
from rackwright.model.policy import Policy
from rackwright.model.slurm import parse_gpus
from rackwright.rolekit import submitting
from rackwright.rolekit.asking import BUSY, ask
from rackwright.rolekit.templates import shipped

_MARK = "rackwright-job "
_MEMORY = 1024  # MiB. A CUDA context takes a few hundred.
_COLUMNS = "NodeList:0|,StateComplete:0|,CPUsState:0|,AllocMem:0|,GresUsed:0"


@dataclass(frozen=True)
class Report:
    """Who ran the job where, and what it found. files/gpu_job.py explains the findings."""

    user: str
    node: Node
    job: str
    devices: dict[str, str]
    writing: list[str]
    cuda: str | None

    def __str__(self) -> str:
        return f"job {self.job} of {self.user} on {self.node.name}"


def run(host: Host, cluster: Cluster, candidates: list[Node]) -> Report:
    """Runs the job on one of these nodes. It skips the check if none has room right now."""
    partitions = {node: submitting.open_partition(cluster, node) or "" for node in candidates}
    if not (usable := [node for node, partition in partitions.items() if partition]):
        pytest.skip("no partition of these nodes is open to everybody")
    # Asking only for what is free means that no job is ever preempted for this one.
    if not (node := next(_with_room(host, usable), None)):
        pytest.skip(f"no {'GPU' if candidates[0].offered_gpus else 'CPU'} of this group is free")
    if not (users := submitting.users(host, cluster, partitions[node])):
        pytest.skip("the inventory has no user to run a job as")

    options = [f"--partition={partitions[node]}", f"--nodelist={node.name}", "--immediate=60"]
    options += ["--job-name=rackwright-verify", "--time=3", "--ntasks=1", "--cpus-per-task=1"]
    options += [f"--mem={_memory_for(node)}M"]
    if node.offered_gpus:
        options += ["--gres=gpu:1", *(["--qos=borrowed"] if cluster.section(Policy).lends else [])]
    program = ("/usr/bin/python3", "-IS", "-c", shipped("gpu_job.py"))
    for user in users:
        done = host.run(submitting.as_user(user, "srun", *options, *program), seconds=300)
        if printed := re.search(f"(?m)^{_MARK}(.*)", done.stdout):
            return Report(user, node, **json.loads(printed[1]))
        if BUSY in done.stderr:
            pytest.skip(f"Slurm kept {node.name} for a job that waits")
    said = submitting.last_words(done.stderr)
    raise AssertionError(f"a job of {user} does not run on {node.name} ({said})")


def _memory_for(node: Node) -> int:
    return min(_MEMORY, node.job_memory // max(2, node.offered_gpus))


def _with_room(host: Host, nodes: list[Node]) -> Iterator[Node]:
    # Asked about one node alone, the controller answers with an old count of busy CPUs.
    rows = ask(host, "the controller does not answer", "sinfo -ahN -O %s", _COLUMNS).splitlines()
    by_name = {name: rest for name, *rest in (row.split("|") for row in rows)}
    for node in nodes:
        assert node.name in by_name, f"the controller does not know {node.name}"
        state, cpus, memory, gres = by_name[node.name]
        # A GPU that lends out shards is not free, and any shard may lie on a GPU of its own.
        shards = sum(map(int, re.findall(r"shard:(?:[^:,(]+:|\(null\):)?(\d+)", gres)))
        has_gpu = sum(parse_gpus(gres).values()) + shards < node.offered_gpus
        if (
            state.strip() in ("idle", "mixed")
            and int(cpus.split("/")[1]) > 0
            and int(memory) + _memory_for(node) <= node.job_memory
            and (has_gpu or not node.offered_gpus)
        ):
            yield node
