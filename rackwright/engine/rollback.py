"""The scheduler's configuration is tried before it is replaced, and kept until its daemons answer.

A role says which files and services those are, by contributing a ControllerConfig.
"""

from collections.abc import Iterable, Iterator

from rackwright.blueprints import blueprint
from rackwright.blueprints.blueprint import Blueprint
from rackwright.common.errors import RackwrightError
from rackwright.engine import services
from rackwright.engine.changes import Change, Comparison, Purpose, Step, encoded, run
from rackwright.model import Cluster
from rackwright.rolekit.observed import Observed
from rackwright.rolekit.resources import Command, File, Phase, Service, unit_name
from rackwright.rolekit.safeguards import PREVIOUS, ControllerConfig


def config_of(cluster: Cluster) -> ControllerConfig:
    """For callers that have found a rollback in a plan, and so know that there is one."""
    (role, config), *others = cluster.contributions(ControllerConfig)
    if others:
        raise RackwrightError(
            f"roles {role} and {others[0][0]} both contribute a ControllerConfig",
            "leave it to one of them",
        )
    return config


def steps_before(
    comparison: Comparison, cluster: Cluster, others: list[Change]
) -> Iterator[Change]:
    """The trial and the copy of the old files, which run before the rest of their phase."""
    if not cluster.contributions(ControllerConfig):
        return
    config = config_of(cluster)
    if config.main_file not in comparison.observed.paths or not _needs_trial(cluster, others):
        return
    if comparison.blueprint.node is cluster.head:
        yield trial_change(cluster)
    keep: Step = ("keep_previous", {"paths": [*_tried_files(cluster), *config.untried_files]})
    summary = f"keep {config.owner}'s configuration"
    yield _change(config, Phase.FILES, summary, [keep], Purpose.KEEP_CONFIG)


def steps_after(comparison: Comparison, cluster: Cluster, others: list[Change]) -> Iterator[Change]:
    """Deletes the copy of the old files, once the last daemon that reads the new ones answers."""
    has_copy = PREVIOUS in comparison.observed.paths or replaces_config(others)
    if not has_copy or not cluster.contributions(ControllerConfig):
        return
    config, wanted = config_of(cluster), comparison.blueprint
    has_node_service = any(item.name == config.node_service for _, item in wanted.of_type(Service))
    has_only_controller = wanted.node is cluster.head and not has_node_service
    phase = Phase.CONTROLLER if has_only_controller else Phase.SLURMD
    summary = f"forget {config.owner}'s previous configuration"
    yield _change(config, phase, summary, [("forget_previous", {})], Purpose.FORGET_CONFIG)


def replaces_config(planned: Iterable[Change]) -> bool:
    """Whether the plan replaces a configuration that the host has."""
    return any(change.purpose is Purpose.KEEP_CONFIG for change in planned)


def can_undo(planned: Iterable[Change]) -> bool:
    """Whether the host has a copy of its old files, or will have one."""
    return any(change.purpose is Purpose.FORGET_CONFIG for change in planned)


def trial(cluster: Cluster) -> Command:
    """The command that tries the inventory's configuration on the head."""
    tried = _tried_files(cluster)
    texts = {
        file.path: file.content
        for _, file in blueprint.build(cluster, cluster.head).of_type(File)
        if file.path in tried and isinstance(file.content, str)
    }
    return config_of(cluster).trial(texts)


def trial_change(cluster: Cluster) -> Change:
    config, command = config_of(cluster), trial(cluster)
    step = run(*command.argv, stdin=encoded(str(command.stdin).encode()))
    return _change(config, Phase.TRIAL, config.trial_summary, [step])


def is_in_use(cluster: Cluster, head: Observed, planned: Iterable[Change]) -> bool:
    """Whether the controller runs on the wanted files already, which is as good as a trial."""
    config = config_of(cluster)
    unit = head.units.get(unit_name(config.controller_service))
    is_running = unit is not None and unit.active and config.main_file in head.paths
    return is_running and not _needs_trial(cluster, planned)


def undo(cluster: Cluster, declared: Blueprint, failed_in: Phase) -> Change:
    """Puts the old files back, and restarts each daemon that may have read the new ones."""
    config = config_of(cluster)
    steps: list[Step] = [("restore_previous", {})]
    for role, service in declared.of_type(Service):
        is_node_service = service.name == config.node_service
        has_failed = is_node_service and failed_in is Phase.SLURMD
        if service.name == config.controller_service or has_failed:
            steps += services.bring_up(role, service, "restart", "").steps
        elif is_node_service:
            steps.append(run("systemctl", "start", "--no-block", service.unit))
    summary = f"put {config.owner}'s previous configuration back"
    return _change(config, Phase.CONTROLLER, summary, steps)


def _tried_files(cluster: Cluster) -> list[str]:
    config = config_of(cluster)
    return [config.main_file, *config.tried_files]


def _needs_trial(cluster: Cluster, changes: Iterable[Change]) -> bool:
    tried = _tried_files(cluster)
    return any(change.path in tried for change in changes)


def _change(
    config: ControllerConfig,
    phase: Phase,
    summary: str,
    steps: list[Step],
    purpose: Purpose | None = None,
) -> Change:
    reason = f"a change to {config.owner}'s configuration is unconfirmed"
    return Change(phase, "", summary, reason, steps, bookkeeping=True, purpose=purpose)
