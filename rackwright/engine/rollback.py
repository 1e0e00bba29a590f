"""Slurm's configuration is tried before it is replaced, and kept until its daemons answer."""

import json
from collections.abc import Iterable, Iterator

from rackwright.blueprints import blueprint
from rackwright.engine import services
from rackwright.engine.changes import Change, Comparison, Purpose, Step, encoded, run
from rackwright.model import Cluster
from rackwright.rolekit.observed import Observed
from rackwright.rolekit.resources import Command, File, Phase, Service
from rackwright.rolekit.templates import shipped

SLURM_CONF = "/etc/slurm/slurm.conf"
# Exists from the first change until the new configuration has proved itself, or is undone.
PREVIOUS = "/var/lib/rackwright/previous"
_TRIED = (SLURM_CONF, "/etc/slurm/topology.conf", "/etc/slurm/job_submit.lua")
_KEPT = [*_TRIED, "/etc/slurm/gres.conf"]
TRY = "start a throwaway controller on the new configuration"


def steps_before(
    comparison: Comparison, cluster: Cluster, others: list[Change]
) -> Iterator[Change]:
    """Steps that must run before the other changes of their phase."""
    if SLURM_CONF not in comparison.observed.paths:
        return
    if not any(change.path in _TRIED for change in others):
        return
    if comparison.blueprint.node is cluster.head:
        yield trial_change(cluster)
    keep: Step = ("keep_previous", {"paths": _KEPT})
    yield _step(Phase.FILES, "keep Slurm's configuration", keep, purpose=Purpose.KEEP_CONFIG)


def steps_after(comparison: Comparison, cluster: Cluster, others: list[Change]) -> Iterator[Change]:
    """Steps that must run after the other changes of their phase."""
    if PREVIOUS in comparison.observed.paths or replaces_config(others):
        node = comparison.blueprint.node
        is_proved = node is cluster.head and not node.runs_slurm_jobs
        phase = Phase.CONTROLLER if is_proved else Phase.SLURMD
        summary = "forget Slurm's previous configuration"
        yield _step(phase, summary, ("forget_previous", {}), purpose=Purpose.FORGET_CONFIG)


def replaces_config(planned: Iterable[Change]) -> bool:
    return any(change.purpose is Purpose.KEEP_CONFIG for change in planned)


def can_undo(planned: Iterable[Change]) -> bool:
    return any(change.purpose is Purpose.FORGET_CONFIG for change in planned)


def trial(cluster: Cluster) -> Command:
    declared = blueprint.build(cluster, cluster.head).of_type(File)
    texts = {file.path: file.content for _, file in declared if file.path in _TRIED}
    # With no name server in reach, Slurm would try each name for seconds.
    texts["/etc/hosts"] = "".join(f"127.0.0.2 {node.name}\n" for node in cluster.nodes)
    argv = ("python3", "-IS", "-c", shipped("try_controller.py"))
    return Command(argv, json.dumps(texts))


def trial_change(cluster: Cluster) -> Change:
    command = trial(cluster)
    return _step(Phase.TRIAL, TRY, run(*command.argv, stdin=encoded(str(command.stdin).encode())))


def is_in_use(head: Observed, planned: Iterable[Change]) -> bool:
    """Whether the controller runs, and its files are the wanted ones. That proves them."""
    unit = head.units.get("slurmctld.service")
    is_running = unit is not None and unit.active and SLURM_CONF in head.paths
    return is_running and not any(change.path in _TRIED for change in planned)


def undo(declared: blueprint.Blueprint, failed_in: Phase) -> Change:
    steps: list[Step] = [("restore_previous", {})]
    for role, service in declared.of_type(Service):
        if service.name == "slurmctld" or (service.name, failed_in) == ("slurmd", Phase.SLURMD):
            steps += services.bring_up(role, service, "restart", "").steps
        elif service.name == "slurmd":
            steps.append(run("systemctl", "start", "--no-block", service.unit))
    return _step(Phase.CONTROLLER, "put Slurm's previous configuration back", *steps)


def _step(phase: Phase, summary: str, *steps: Step, purpose: Purpose | None = None) -> Change:
    reason = "a change to Slurm's configuration is unconfirmed"
    return Change(phase, "", summary, reason, list(steps), bookkeeping=True, purpose=purpose)
