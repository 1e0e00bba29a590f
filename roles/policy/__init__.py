"""Decides what each job gets: its QOS, fair share and preemption, its CPUs and its partition."""

import json
from collections.abc import Iterator

from rackwright.model import Cluster, Node
from rackwright.model.policy import Policy
from rackwright.rolekit.contributions import Contribution, Daemon, PartitionSetting, SlurmSetting
from rackwright.rolekit.in_words import first_ten
from rackwright.rolekit.node_choice import SLURM_NODES, Nodes
from rackwright.rolekit.observed import Blocker, NeedsRole, Observed
from rackwright.rolekit.readings import Answer, Refused
from rackwright.rolekit.resources import (
    Action,
    Command,
    File,
    Phase,
    ProbedTask,
    Resource,
    Service,
    unless,
)
from rackwright.rolekit.templates import node_program, template
from rackwright.roles.policy import (
    accounting,
    budgets,
    cpu_jobs,
    guide,
    queue_size,
    submission,
    tending,
)
from rackwright.roles.policy.rules import validate

__all__ = ["ALSO_GUARDS", "SECTIONS", "blockers", "contribute", "declare", "validate"]

APPLIES_TO = SLURM_NODES
ALSO_GUARDS = ("slurm", "slurmctld")
SECTIONS = {"policy": Policy}
PROGRAM = "/usr/local/sbin/slurm-policy"
_EXPIRY_UNIT = "rackwright-group-expiry"
_APPLY = Command((PROGRAM, "apply"), timeout=3600)
_PREPARE = Command((PROGRAM, "prepare"))
_OWNERS_QOS = "the owners' QOS"
_HAS_OWNERS_QOS = f"sacctmgr -nP list qos format=Name | grep -x {accounting.OWN_NODES}"
# This script succeeds only while a controller runs that does not enforce accounts yet. If the
# controller does not answer, the script reads the slurm.conf with which it was started.
_ACCOUNTS_NOT_ENFORCED = """
systemctl -q is-active slurmctld || exit
if live=$(scontrol show config); then
    printf %s "$live" | grep -q 'StorageEnforce *= none'
    exit
fi
file=/var/lib/rackwright/previous/etc/slurm/slurm.conf
[ -e $file ] || file=/etc/slurm/slurm.conf
[ -e $file ] && ! grep -qi '^ *AccountingStorageEnforce' $file
"""


def contribute(cluster: Cluster) -> Iterator[Contribution]:
    yield from guide.contribute(cluster)
    yield from queue_size.contribute(cluster)
    yield from cpu_jobs.contribute(cluster)
    if submission.is_needed(cluster):
        yield SlurmSetting("JobSubmitPlugins", "lua", add=True)
    policy = cluster.section(Policy)
    if not policy.is_used:
        return
    yield SlurmSetting("AccountingStorageEnforce", "associations,limits,qos", add=True)
    # Each factor outweighs the next: the kind of job, then past use, then time spent waiting.
    yield SlurmSetting("PriorityWeightQOS", "10000000")
    yield SlurmSetting("PriorityWeightFairshare", "100000")
    yield SlurmSetting("PriorityWeightAge", "10000")
    yield SlurmSetting("PriorityDecayHalfLife", "7-0")
    yield from budgets.contribute(cluster)
    if policy.preempts:
        yield Daemon(tending.UNIT, on=Nodes(cluster.head))
        yield from _preemption(cluster)
    types = sorted({kind for node in cluster.group_leaders for kind in node.gpu_counts})
    # Slurm bills in whole numbers. Beside a GPU's 100, a CPU hardly counts.
    weights = [f"GRES/gpu:{kind}={100 * policy.gpu_weights.get(kind, 1):.0f}" for kind in types]
    for name, partition in cluster.partitions.items():
        yield PartitionSetting(name, "TRESBillingWeights", f'"{",".join(["CPU=1", *weights])}"')
        if partition.groups and name not in policy.owned_partitions:
            yield PartitionSetting(name, "AllowAccounts", ",".join(partition.groups))
    for name, group in policy.owned_partitions.items():
        yield PartitionSetting(name, "AllowAccounts", group)
        yield PartitionSetting(name, "PriorityTier", "10")
        if policy.owners_preempt:
            yield PartitionSetting(name, "QOS", accounting.OWN_NODES)


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    if node in cluster.controllers and submission.is_needed(cluster):
        yield File("/etc/slurm/job_submit.lua", submission.script(cluster), reloads=("slurmctld",))
    if not (policy := cluster.section(Policy)).is_used:
        return
    yield File("/etc/rackwright/limits.json", json.dumps(_limits(policy, cluster.head), indent=1))
    if node is not cluster.head:
        return
    yield File("/etc/rackwright/policy.json", json.dumps(accounting.wanted(cluster), indent=1))
    yield File(PROGRAM, node_program(__file__, "slurm_policy.py"), 0o755)
    introduce = Command((PROGRAM, "introduce"), timeout=3600)
    early = Action("make Slurm's accounts before they are enforced", (introduce,))
    probe = ("sh", "-c", _ACCOUNTS_NOT_ENFORCED)
    yield ProbedTask(
        "first accounts", Phase.DATA, probe, lambda said: [early] if said == "" else []
    )
    # This runs after the controller has started, because the controller registers the GPU TRES.
    yield ProbedTask("accounts", Phase.GPUS, (PROGRAM, "plan"), _reconcile)
    if policy.owners_preempt:
        action = Action("add the QOS that the owners' partitions name", (_PREPARE,))
        yield unless(_OWNERS_QOS, Phase.CONTROLLER, ("sh", "-c", _HAS_OWNERS_QOS), action)
    if accounting.expiring_groups(cluster):
        for kind in ("service", "timer"):
            text = template(__file__, f"expiry.{kind}.j2", program=PROGRAM)
            yield File(f"/etc/systemd/system/{_EXPIRY_UNIT}.{kind}", text)
        yield Service(f"{_EXPIRY_UNIT}.timer", Phase.SLURMD)
    if policy.preempts:
        yield from tending.declare(cluster)
    if policy.budgets:
        yield from budgets.declare(cluster)


def blockers(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Blocker]:
    needs_it = node is cluster.head and cluster.section(Policy).owners_preempt
    if needs_it and not isinstance(observed.reading(f"task {_OWNERS_QOS}"), str):
        cause = f"Slurm lacks the QOS {accounting.OWN_NODES}, without which it would not start"
        yield NeedsRole(cause, "deploy the role policy too", "policy")


def _limits(policy: Policy, head: Node) -> dict[str, object]:
    """What `gpus` has to know, to say why a job waits."""
    return {
        "guarantees": {policy.qos_of(name): policy.guarantee_of(name) for name in policy.accounts},
        "caps": policy.caps,
        "owners_preempt": policy.owners_preempt,
        "budgets_at": [head.name, policy.budget_port] if policy.budgets else None,
    }


def _preemption(cluster: Cluster) -> Iterator[SlurmSetting]:
    yield SlurmSetting("PreemptType", "preempt/qos", fixed=True)
    yield SlurmSetting("PreemptMode", "REQUEUE", fixed=True)
    # Without this, a requeued job would wipe the output of its first run.
    yield SlurmSetting("JobFileAppend", "1")
    if min(node.slurm_release for node in cluster.group_leaders) >= "23.02":
        yield SlurmSetting("PreemptParameters", "send_user_signal", add=True)
        # Each preemption counts as a failed launch, and by default the fifth holds the job.
        yield SlurmSetting("MaxBatchRequeue", "100")
    else:
        yield SlurmSetting("SlurmctldParameters", "preempt_send_user_signal", add=True)


def _reconcile(commands: Answer) -> Iterator[Action]:
    """Applies the policy if `slurm-policy plan` printed any sacctmgr commands, or failed."""
    if isinstance(commands, Refused):
        yield Action("make Slurm's QOS and accounts match the policy", (_APPLY,))
    elif lines := commands.splitlines():
        more = f", and {len(lines) - 1} more" if len(lines) > 1 else ""
        # Whoever is barred from an account can no longer submit to it, so that is named first.
        bars = [line for line in lines if line.endswith(" MaxSubmit=0")]
        summary = _in_words(bars[0]) if bars else f"run sacctmgr {lines[0][:100]}"
        yield Action(summary + more, (_APPLY,), disrupts=bool(bars))


def _in_words(bar: str) -> str:
    fields = dict(word.split("=", 1) for word in bar.split() if "=" in word)
    return f"bar {first_ten(fields['name'].split(','))} from the Slurm account {fields['account']}"
