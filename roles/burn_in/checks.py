"""Each kind of job runs once, on all free nodes. Each node's check reads its own result."""

import shlex
from collections.abc import Iterable
from typing import NamedTuple

import pytest
from testinfra.host import Host

from rackwright.model import Cluster, Node
from rackwright.rolekit.asking import BUSY
from rackwright.rolekit.check_scopes import burn_in, on
from rackwright.roles.burn_in import scores

MINUTES = 45
_NOT_INSTALLED = "rackwright: not installed"
Hosts = tuple[str, ...]


class Job(NamedTuple):
    status: int
    output: str


def _submit(head: Host, command: str, jobs: dict[Hosts, str]) -> dict[Hosts, Job]:
    """Side by side, each with its own srun options."""
    tool = command.split()[0]
    step = f"command -v {tool} >/dev/null || {{ echo {_NOT_INSTALLED}; exit 127; }}; exec {command}"
    script = ["cd /tmp; out=$(mktemp -d); trap 'rm -rf $out' EXIT"]
    for number, (names, options) in enumerate(jobs.items()):
        srun = f"srun --immediate=60 --exclusive --time={MINUTES} --job-name=burn-in {options}"
        srun += f" --nodes={len(names)} --nodelist={','.join(names)} bash -lc {shlex.quote(step)}"
        script.append(f"{{ {srun} 2>&1; printf '\\036%s\\035' $?; }} >$out/{number} &")
    script.append(f"wait; for n in $(seq 0 {len(jobs) - 1}); do cat $out/$n; done")
    printed = head.run("\n".join(script), seconds=MINUTES * 60 + 300).stdout
    results = [chunk.rpartition("\036") for chunk in printed.split("\035")[:-1]]
    assert len(results) == len(jobs), "the jobs did not finish in time"
    return {names: Job(int(r[2]), r[0]) for names, r in zip(jobs, results, strict=True)}


def _partition(cluster: Cluster, names: Iterable[str]) -> str:
    for name, partition in cluster.partitions.items():
        if set(names) <= {node.name for node in cluster.members(partition)}:
            return f"--partition={name}"
    return ""


def _once(
    cluster: Cluster, head: Host, command: str, rounds: list[dict[Hosts, str]]
) -> dict[Hosts, Job]:
    if command not in cluster.memo:
        cluster.memo[command] = {
            names: job
            for jobs in filter(None, rounds)
            for names, job in _submit(head, command, jobs).items()
        }
    results: dict[Hosts, Job] = cluster.memo[command]
    return results


def _with_all_gpus(cluster: Cluster, nodes: list[Node]) -> list[dict[Hosts, str]]:
    return [
        {
            (node.name,): f"--gres=gpu:{node.offered_gpus} {_partition(cluster, [node.name])}"
            for node in nodes
            if node.offered_gpus
        }
    ]


def _require_success(job: Job, tool: str) -> None:
    if _NOT_INSTALLED in job.output:
        pytest.skip(f"{tool} is not installed")
    if BUSY in job.output:
        pytest.skip("the node was not free")
    assert job.status == 0, f"{tool} failed: {' '.join(job.output.split())[-300:]}"


def _require_pace(node: Node, measured: dict[str, float], unit: str, least: int) -> None:
    assert node.name in measured, "the benchmark printed no result"
    if len(measured) < least:
        pytest.skip(f"it ran at {measured[node.name]:g} {unit}, with too few peers to compare")
    assert not (lag := scores.lag(node.name, measured, unit)), lag


@burn_in
@on(lambda cluster, node: node.offered_gpus)
def test_dcgm_diagnostics_pass(head: Host, cluster: Cluster, node: Node, nodes: list[Node]) -> None:
    job = _once(cluster, head, "dcgmi diag -r 2", _with_all_gpus(cluster, nodes))[(node.name,)]
    _require_success(job, "dcgmi")


@burn_in
@on(lambda cluster, node: node.offered_gpus > 1 and not any(gpus.mig for gpus in node.gpus))
def test_all_reduce_keeps_pace(head: Host, cluster: Cluster, node: Node, nodes: list[Node]) -> None:
    command = "all_reduce_perf -b 256M -e 1G -f 2 -g $SLURM_GPUS_ON_NODE"
    results = _once(cluster, head, command, _with_all_gpus(cluster, nodes))
    _require_success(results[(node.name,)], "all_reduce_perf")
    measured = {
        name: score
        for (name,), job in results.items()
        if cluster.by_name[name].gpus == node.gpus
        and (score := scores.all_reduce_bandwidth(job.output)) is not None
    }
    _require_pace(node, measured, "GB/s", least=2)


@burn_in
@on(lambda cluster, node: node.runs_slurm_jobs and len(cluster.compute_nodes) > 1)
def test_ping_pong_keeps_pace(head: Host, cluster: Cluster, node: Node, nodes: list[Node]) -> None:
    # Nodes are peers if they are on the same kind of network.
    rings = [
        scores.ring([n.name for n in nodes if n.runs_slurm_jobs and _has_rdma(n) == kind])
        for kind in (True, False)
    ]
    # No node is in two pairs of one round.
    rounds: list[dict[Hosts, str]] = [{}, {}, {}]
    for pair in (pair for pairs in rings for pair in pairs):
        free = next(jobs for jobs in rounds if not set(pair) & {n for both in jobs for n in both})
        free[pair] = f"--ntasks-per-node=1 {_partition(cluster, pair)}"
    results = _once(cluster, head, "NPopenmpi -l 1048576 -u 1048576 -p 0 -o /dev/null", rounds)
    own = [job for pair, job in results.items() if node.name in pair]
    if not own:
        pytest.skip("there is no other node to pair it with")
    _require_success(min(own), "NPopenmpi")
    measured = {
        pair: score
        for pair in rings[not _has_rdma(node)]
        if (score := scores.ping_pong_bandwidth(results[pair].output)) is not None
    }
    _require_pace(node, scores.best_of_each(measured), "Mbit/s", least=3)


def _has_rdma(node: Node) -> bool:
    return node.group.infiniband is not None
