"""Everything that one host needs, and everything that stands in the way. No host is touched."""

import contextlib
from collections.abc import Iterator
from typing import Any

from rackwright.blueprints.blueprint import Blueprint
from rackwright.engine import (
    accounts,
    files,
    first_deploy,
    lockout,
    manifest,
    packages,
    reboot,
    rollback,
    services,
    tasks,
)
from rackwright.engine.changes import Change, Comparison, Kind, note, run
from rackwright.model import Cluster
from rackwright.rolekit.observed import Blocker, Busy, NeedsRole
from rackwright.rolekit.readings import UnreadError
from rackwright.rolekit.resources import AroundReboot, Listing, Phase, Probe, Reboot, Service
from rackwright.rolekit.safeguards import PREVIOUS


def read_request(blueprint: Blueprint, seconds: int) -> dict[str, Any]:
    """What the agent has to read on a host before it can be compared with this blueprint."""
    probes = {probe.name: probe.argv for _, probe in blueprint.of_type(Probe)}
    probes |= tasks.probes(blueprint)
    marks = (lockout.UNDO, PREVIOUS, first_deploy.UNRESTORED)
    return {
        "paths": files.wanted_hashes(blueprint) | dict.fromkeys(marks),
        "units": [service.unit for _, service in blueprint.of_type(Service)],
        "package_manager": blueprint.node.system.package_manager,
        "packages": packages.names(blueprint),
        "listings": [listing.path for _, listing in blueprint.of_type(Listing)],
        "probes": probes,
        "seconds": seconds,
    }


def changes(comparison: Comparison, cluster: Cluster) -> list[Change]:
    """The host's plan, by phase. Within a phase, changes keep the order that they have here."""
    file_changes = list(files.changes(comparison))
    pending = services.pending_after(comparison, file_changes)
    everything = [
        *manifest.steps_before(comparison, cluster, pending),
        *tasks.changes(comparison),
        *accounts.changes(comparison),
        *packages.changes(comparison),
        *file_changes,
        *services.changes(comparison, pending),
        *_reboot(comparison),
        *manifest.steps_after(comparison),
    ]
    everything = [*rollback.steps_before(comparison, cluster, file_changes), *everything]
    everything = [*everything, *rollback.steps_after(comparison, cluster, everything)]
    everything = [*lockout.steps_before(comparison, everything), *everything]
    return sorted(everything, key=lambda change: change.phase)


def blockers(comparison: Comparison, cluster: Cluster, planned: list[Change]) -> Iterator[Blocker]:
    node, observed = comparison.blueprint.node, comparison.observed
    system = node.system
    if not observed.runs(system):
        yield Blocker(
            f"this node runs {observed.os_id} {observed.os_version}, not {system.name}",
            "set `os:` for the cluster or for this node's group",
        )
    if not observed.has_systemd:
        yield Blocker("systemd is not running", "boot the node with systemd as its init")
    yield from manifest.blockers(comparison, cluster)
    yield from first_deploy.blockers(comparison, cluster)
    yield from accounts.blockers(comparison)
    yield from files.blockers(comparison)
    yield from tasks.blockers(planned)
    for secret in sorted(comparison.blueprint.secrets(), key=lambda secret: secret.name):
        if not secret.generated and secret.name not in comparison.vault.names:
            yield Blocker(
                f"the secret {secret.name} is not set",
                f"run `rackwright secrets set {secret.name} {cluster.file}`",
            )
    for change in planned:
        if change.needs_drain and observed.job_ids and change.role != comparison.may_disturb:
            yield Busy(
                f"to {change.summary} would end the jobs running here: "
                + ", ".join(observed.job_ids[:10]),
                f"run `rackwright drain {cluster.file} {node.name} --wait`, and deploy again",
            )
    for role in cluster.roles:
        if any(map(comparison.covers, role.guards)):
            try:
                for blocker in role.blockers(cluster, node, observed):
                    if not _is_lifted(blocker, comparison):
                        yield blocker
            except UnreadError as error:
                yield Blocker(error.cause, error.fix)


def effects(comparison: Comparison, cluster: Cluster) -> Iterator[str]:
    """What the changes mean for jobs and people, short of ending a job."""
    for role in cluster.roles:
        if any(map(comparison.covers, role.guards)):
            # The role's blockers report a reading that has failed.
            with contextlib.suppress(UnreadError):
                yield from role.effects(cluster, comparison.blueprint.node, comparison.observed)


def unread_roles(comparison: Comparison) -> Iterator[Blocker]:
    for role, error in comparison.blueprint.unread.items():
        if comparison.was_asked_for(role):
            yield Blocker(error.cause, error.fix)


def _is_lifted(blocker: Blocker, comparison: Comparison) -> bool:
    """Whether the blocker only asks for a role that is being deployed anyway."""
    return isinstance(blocker, NeedsRole) and comparison.was_asked_for(blocker.role)


def _reboot(comparison: Comparison) -> Iterator[Change]:
    """The drain and the reboot if one is needed, or else the end of an earlier such drain.

    The drain is noted on the host, so that a later deploy lifts it if this one is killed.
    """
    around = [item for _, item in comparison.blueprint.of_type(AroundReboot)]
    for role, needed in comparison.wanted(Reboot):
        drain = [note(drained=True), *(comparison.run(item.drain) for item in around)]
        yield Change(Phase.REBOOT, role, "drain", needed.reason, drain, bookkeeping=True)
        steps = [comparison.run(command) for command in needed.prepare]
        steps.append(run(*reboot.ORDER))
        summary = f"reboot, because {needed.reason}"
        yield Change(Phase.REBOOT, role, summary, needed.reason, steps, kind=Kind.REBOOTS)
        return
    if comparison.observed.manifest.get("drained"):
        steps = [*(comparison.run(item.resume) for item in around), note(drained=False)]
        yield Change(Phase.SLURMD, "", "return to service", "still drained for a reboot", steps)
