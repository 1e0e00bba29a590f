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


def _run_jobs(head: Host, command: str, jobs: dict[Hosts, str]) -> dict[Hosts, Job]:
    """Runs a command as several jobs at once. ``jobs`` has the srun options for each node list."""
    tool = command.split()[0]
    step = f"command -v {tool} >/dev/null || {{ echo {_NOT_INSTALLED}; exit 127; }}; exec {command}"
    script = ["cd /tmp; out=$(mktemp -d); trap 'rm -rf $out' EXIT"]
    for number, (names, options) in enumerate(jobs.items()):
        srun = f"srun --immediate=60 --exclusive --time={MINUTES} --job-name=burn-in {options}"
        srun += f" --nodes={len(names)} --nodelist={','.join(names)} bash -lc {shlex.quote(step)}"
        script.append(f"{{ {srun} 2>&1; printf '\\036%s\\035' $?; }} >$out/{number} &")
    script.append(f"wait; for n in $(seq 0 {len(jobs) - 1}); do cat $out/$n; done")
    printed = head.run("\n".join(script), seconds=MINUTES * 60 + 300).stdout
    # Each job printed its output, the byte \036, its exit status, and the byte \035.
    records = printed.split("\035")[:-1]
    assert len(records) == len(jobs), "the jobs did not finish in time"
    results = {}
    for names, record in zip(jobs, records, strict=True):
        output, _, status = record.rpartition("\036")
        results[names] = Job(int(status), output)
    return results


def _partition_option(cluster: Cluster, names: Iterable[str]) -> str:
    """srun's option for the first partition that has all of these nodes, or "" if none has."""
    for name, partition in cluster.partitions.items():
        if set(names) <= {node.name for node in cluster.members(partition)}:
            return f"--partition={name}"
    return ""


def _results_of(
    cluster: Cluster, head: Host, command: str, rounds: list[dict[Hosts, str]]
) -> dict[Hosts, Job]:
    """The result of a command on each node list. Only the first call runs the jobs.

    The jobs of one round run at the same time, and the rounds run one after another.
    """
    if command not in cluster.memo:
        cluster.memo[command] = {
            names: job
            for jobs in filter(None, rounds)
            for names, job in _run_jobs(head, command, jobs).items()
        }
    results: dict[Hosts, Job] = cluster.memo[command]
    return results


def _whole_node_gpu_jobs(cluster: Cluster, nodes: list[Node]) -> list[dict[Hosts, str]]:
    """One round, with a job on each GPU node that takes all of the node's GPUs."""
    jobs: dict[Hosts, str] = {}
    for node in nodes:
        if node.offered_gpus:
            partition = _partition_option(cluster, [node.name])
            jobs[(node.name,)] = f"--gres=gpu:{node.offered_gpus} {partition}"
    return [jobs]


def _require_success(job: Job, tool: str) -> None:
    if _NOT_INSTALLED in job.output:
        pytest.skip(f"{tool} is not installed")
    if BUSY in job.output:
        pytest.skip("the node was not free")
    assert job.status == 0, f"{tool} failed: {' '.join(job.output.split())[-300:]}"


def _require_speed_of_peers(
    node: Node, measured: dict[str, float], unit: str, fewest_nodes: int
) -> None:
    assert node.name in measured, "the benchmark printed no result"
    if len(measured) < fewest_nodes:
        pytest.skip(f"it ran at {measured[node.name]:g} {unit}, with too few peers to compare")
    complaint = scores.lag(node.name, measured, unit)
    assert not complaint, complaint


@burn_in
@on(lambda cluster, node: node.offered_gpus)
def test_dcgm_diagnostics_pass(head: Host, cluster: Cluster, node: Node, nodes: list[Node]) -> None:
    results = _results_of(cluster, head, "dcgmi diag -r 2", _whole_node_gpu_jobs(cluster, nodes))
    job = results[(node.name,)]
    _require_success(job, "dcgmi")


@burn_in
@on(lambda cluster, node: node.offered_gpus > 1 and not any(gpus.mig for gpus in node.gpus))
def test_all_reduce_keeps_pace(head: Host, cluster: Cluster, node: Node, nodes: list[Node]) -> None:
    command = "all_reduce_perf -b 256M -e 1G -f 2 -g $SLURM_GPUS_ON_NODE"
    results = _results_of(cluster, head, command, _whole_node_gpu_jobs(cluster, nodes))
    _require_success(results[(node.name,)], "all_reduce_perf")
    measured = {}
    for (name,), job in results.items():
        score = scores.all_reduce_bandwidth(job.output)
        if score is not None and cluster.by_name[name].gpus == node.gpus:
            measured[name] = score
    _require_speed_of_peers(node, measured, "GB/s", fewest_nodes=2)


@burn_in
@on(lambda cluster, node: node.runs_slurm_jobs and len(cluster.compute_nodes) > 1)
def test_ping_pong_keeps_pace(head: Host, cluster: Cluster, node: Node, nodes: list[Node]) -> None:
    # Nodes are peers if they are on the same kind of network.
    compute_nodes = [other for other in nodes if other.runs_slurm_jobs]
    rdma_pairs = scores.ring([other.name for other in compute_nodes if _has_rdma(other)])
    other_pairs = scores.ring([other.name for other in compute_nodes if not _has_rdma(other)])
    # No node is in two pairs of one round. A ring needs three rounds at most.
    rounds: list[dict[Hosts, str]] = [{}, {}, {}]
    for pair in rdma_pairs + other_pairs:
        free_round = next(jobs for jobs in rounds if all(set(pair).isdisjoint(p) for p in jobs))
        free_round[pair] = f"--ntasks-per-node=1 {_partition_option(cluster, pair)}"
    results = _results_of(
        cluster, head, "NPopenmpi -l 1048576 -u 1048576 -p 0 -o /dev/null", rounds
    )
    own = [job for pair, job in results.items() if node.name in pair]
    if not own:
        pytest.skip("there is no other node to pair it with")
    # One job that succeeded is enough, because the other may have failed on the neighbour.
    _require_success(min(own), "NPopenmpi")
    peer_pairs = rdma_pairs if _has_rdma(node) else other_pairs
    measured = {}
    for pair in peer_pairs:
        score = scores.ping_pong_bandwidth(results[pair].output)
        if score is not None:
            measured[pair] = score
    _require_speed_of_peers(node, scores.best_of_each(measured), "Mbit/s", fewest_nodes=3)


def _has_rdma(node: Node) -> bool:
    return node.group.infiniband is not None
