import re
import time

import pytest
from testinfra.host import Host

from rackwright.model import Cluster, Node
from rackwright.rolekit.asking import ask
from rackwright.rolekit.check_scopes import on, once_for_each_group, runs_slurm_jobs, with_a_job
from rackwright.rolekit.observed import CheckedNode
from rackwright.roles.slurmd import user_job


def _as_the_controller_sees(host: Host, node: Node) -> dict[str, str]:
    text = ask(host, "the controller does not answer", "scontrol -a show node %s", node.name)
    return dict(re.findall(r"(\w+)=(\S*)", text) + re.findall(r"(?m)^\s*(Reason)=(.*)", text))


@on(runs_slurm_jobs)
def test_node_is_in_service(host: Host, node: Node, run: CheckedNode) -> None:
    ask(host, "slurmd does not answer", "scontrol show slurmd")
    seen = _as_the_controller_sees(host, node)
    faults = set(re.findall("DOWN|DRAIN|FAIL|INVALID|NOT_RESPONDING|UNKNOWN", seen["State"]))
    if run.is_held:
        faults.discard("DRAIN")
        config = ask(host, "the controller does not answer", "scontrol show config")
        # Below 2, a node that has rebooted stays down until it is resumed.
        if re.search(r"(?m)^ReturnToService\s*= [01]", config):
            faults.discard("DOWN")
    assert not faults, f"the node is {seen['State']}: {seen.get('Reason', 'no reason given')}"


@on(runs_slurm_jobs)
def test_slurm_offers_the_cpus_and_memory(host: Host, node: Node) -> None:
    seen = _as_the_controller_sees(host, node)
    for key, wanted in (
        ("CPUTot", node.cpu_count),
        ("RealMemory", node.real_memory),
        ("MemSpecLimit", node.reserved_memory),
    ):
        found = seen.get(key, "0")  # a MemSpecLimit of 0 is not shown
        assert found == str(wanted), f"Slurm has {key}={found}, not {wanted}"


@on(runs_slurm_jobs)
def test_jobs_can_be_confined(host: Host) -> None:
    offered = ask(host, "there is no cgroup v2", "cat /sys/fs/cgroup/cgroup.controllers").split()
    missing = {"cpuset", "memory"} - set(offered)
    assert not missing, f"the kernel offers no {' or '.join(sorted(missing))} controller"
    config = ask(host, "the controller does not answer", "scontrol show config")
    assert re.search(r"(?m)^TaskPlugin .*cgroup", config), "TaskPlugin lacks task/cgroup"


@with_a_job
@once_for_each_group
@on(runs_slurm_jobs)
def test_a_users_job_runs(host: Host, cluster: Cluster, node: Node, nodes: list[Node]) -> None:
    group = [other for other in nodes if other.group_index == node.group_index]
    job = cluster.memo["job", node] = user_job.run(host, cluster, group)
    opened = [device for device, state in job.devices.items() if state == "open"]
    wanted = min(1, job.node.offered_gpus)
    assert len(opened) == wanted, f"{job} asked for {wanted} GPU(s), and found {job.devices}"
    assert not any(job.writing), f"in {job}, {' and '.join(filter(None, job.writing))}"

    deadline = time.monotonic() + 60
    query = "sacct -nPX -j %s -o User"
    while ask(host, "accounting does not answer", query, job.job) != job.user:
        assert time.monotonic() < deadline, f"{job} does not appear in sacct"
        time.sleep(2)


@once_for_each_group
@on(lambda cluster, node: node.runs_slurm_jobs and node.offered_gpus)
def test_that_job_allocates_cuda_memory(cluster: Cluster, node: Node) -> None:
    if not (job := cluster.memo.pop(("job", node), None)):
        pytest.skip("no job ran")
    if job.cuda is None:
        pytest.skip(f"{job.node.name} has no libcuda.so.1")
    assert not job.cuda, f"in {job}, {job.cuda}"
