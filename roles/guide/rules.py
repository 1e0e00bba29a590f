"""The cluster's rules, one sentence each. A change to any of them is recorded with its date."""

from collections.abc import Iterator

from rackwright.model import Cluster
from rackwright.model.access import Access
from rackwright.model.policy import OTHERS, Policy
from rackwright.model.scratch import Scratch
from rackwright.model.units import DAY, GIB, HOUR, MINUTE, UNLIMITED


def span(seconds: int) -> str:
    units = ((DAY, "day"), (HOUR, "hour"), (MINUTE, "minute"), (1, "second"))
    size, name = next(unit for unit in units if seconds % unit[0] == 0)
    return _count(seconds // size, name) if seconds != UNLIMITED else "any length of time"


def size(mebibytes: int) -> str:
    units = ((GIB * GIB, "TiB"), (GIB, "GiB"), (1, "MiB"))
    unit, name = next(unit for unit in units if mebibytes >= unit[0])
    return f"{mebibytes / unit:.4g} {name}"


def for_jobs(cluster: Cluster) -> Iterator[str]:
    for name, partition in cluster.open_partitions.items():
        default = partition.default_time
        usual = f", and gets {span(default)} unless it asks with `--time`" if default else ""
        yield f"A job in the partition `{name}` may run for {span(partition.max_time)}{usual}."
    policy = cluster.section(Policy)
    if not policy.is_used or not cluster.has_slurm:
        return
    if policy.lends and policy.guaranteed_gpus:
        gpus, grace = _count(policy.guaranteed_gpus, "GPU"), span(policy.grace)
        yield f"You are guaranteed {gpus}: no job within that is preempted."
        yield "Beyond that you may borrow idle GPUs, until somebody's guarantee needs them."
        yield f"A borrowing job that has to go gets a signal, and {grace} to save its work."
    elif policy.guaranteed_gpus:
        yield f"You may hold {_count(policy.guaranteed_gpus, 'GPU')} at a time."
    if lane := policy.interactive:
        yield (
            f"One interactive job of yours, with up to {_count(lane.gpus, 'GPU')} for up to "
            f"{span(lane.max_time)}, goes ahead of the queue and is not preempted."
        )
    yield "Among waiting jobs of one kind, those of people who have lately used least go first."
    if policy.shares:
        names = {
            name: "everybody else" if name == OTHERS else f"`{name}`" for name in policy.accounts
        }
        shares = ", ".join(f"{names[name]} {share}" for name, share in policy.accounts.items())
        yield f"Use is measured against these shares: {shares}."
    for kind, weight in policy.gpu_weights.items():
        yield f"An hour on a GPU of type `{kind}` counts as {weight:g}."
    for group, nodes in policy.owners.items():
        yield f"The group `{group}` paid for `{nodes}`: there, its jobs go first of their kind."


def for_pods(cluster: Cluster) -> Iterator[str]:
    policy = cluster.section(Policy)
    if not cluster.pod_nodes:
        return
    yield "On Kubernetes, a job runs under your own uid, never as root."
    if policy.guaranteed_gpus:
        gpus = _count(policy.guaranteed_gpus, "GPU")
        yield f"Your quota on Kubernetes is {gpus}: no job within that is preempted."
        yield (
            f"A job beyond that quota borrows idle GPUs, and has {span(policy.grace)} to end when "
            "somebody's quota needs them."
            if policy.lends
            else "A job beyond that quota waits for your others."
        )


def for_logins(cluster: Cluster) -> Iterator[str]:
    access = cluster.section(Access)
    limits = access.login_limits
    if access.job_logins_only:
        yield "You can reach a compute node's GPUs only within a job, and only that job's."
    if limits.cpus:
        yield f"On a login node, your processes share {_count(limits.cpus, 'CPU')}."
    if limits.memory:
        yield f"On a login node, your processes share {size(limits.memory)} of memory."
    if limits.cpu_time:
        spared = ", ".join(
            f"`{name}`" for name in ["tmux", "screen", "rsync", "scp", *limits.spare]
        )
        yield (
            f"On a login node, a busy process is ended after {span(limits.cpu_time)} of CPU time, "
            f"except for {spared}."
        )


def for_storage(cluster: Cluster) -> Iterator[str]:
    for path, each in cluster.inventory.user_folders.items():
        if each.quota:
            but = ", unless you were granted another limit" if each.quotas else ""
            yield f"`{path}/$USER` holds up to {size(each.quota)}{but}."
    for path, folder in cluster.inventory.shared_folders.items():
        if folder.quota:
            yield f"`{path}` holds up to {size(folder.quota)}."
    scratch = cluster.section(Scratch)
    yield "A job's `$SCRATCH` is deleted when the job ends."
    if not cluster.has_slurm:
        return
    if scratch.purge_after and scratch.purge_after != UNLIMITED:
        yield f"A file in `$USER_SCRATCH` is deleted when unused for {span(scratch.purge_after)}."
    if scratch.purge_above:
        yield (
            f"When a scratch disk is over {scratch.purge_above}% full, the files unused longest "
            f"are deleted, but none used in the last {span(scratch.keep_newer_than)}."
        )
    if scratch.is_purged:
        yield f"You are warned {span(scratch.warn_before)} ahead, by a file in your home."
        if general := [entry for entry in scratch.exempt if entry.startswith("*/")]:
            listed = ", ".join(f"`` {entry[2:]} ``" for entry in general)
            yield f"In `$USER_SCRATCH`, these are never deleted: {listed}."


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
