"""Takes nodes through drain, wait, apply, reboot, verify and resume."""

from collections.abc import Collection, Sequence

from rackwright.common.errors import RackwrightError
from rackwright.engine import rollback
from rackwright.engine.session import Session
from rackwright.engine.site import Site
from rackwright.model import Node
from rackwright.rolekit.observed import Busy, Outdated
from rackwright.rolekit.resources import Phase
from rackwright.servicing import holding, slurm_upgrade, steps


def survey(site: Site, nodes: Sequence[Node], kinds: Sequence[str]) -> Session:
    """Reads the nodes before any is drained, and refuses what would stop the work half way."""
    session = site.session()
    with site.surveyed(session, list(dict.fromkeys([site.cluster.head, *nodes]))):
        pass
    if "slurm" in kinds:
        slurm_upgrade.refuse_jumps(session)
    # The work itself removes these blockers.
    cured = (Busy, Outdated) if {"driver", "slurm"} & set(kinds) else (Busy,)
    for run in session.runs.values():
        run.blockers = [blocker for blocker in run.blockers if not isinstance(blocker, cured)]
    steps.require_sound(session)
    if "slurm" not in kinds and any(
        rollback.replaces_config(r.planned) for r in session.runs.values()
    ):
        cause = "Slurm's configuration differs from the inventory, and must change everywhere"
        raise RackwrightError(cause, "run `rackwright deploy` first")
    return session


def service(
    site: Site, batch: Sequence[Node], kinds: Sequence[str], rebooted: Collection[Node]
) -> None:
    """Drains, upgrades, reboots, deploys, verifies and resumes. A failed batch stays drained."""
    names = steps.listed(batch)
    site.progress(f"{names}: draining")
    holding.hold(site, batch, ", ".join(kinds) or "reboot")
    with site.locked():
        if kinds:
            site.progress(f"{names}: upgrading")
            steps.on_each(batch, lambda node: steps.upgrade_packages(site, node, kinds))
        if {"kernel", "security"} & set(kinds) and "driver" not in kinds:
            # A kernel for which no driver builds is found out before it is booted.
            steps.deploy(site, batch, ["nvidia"], until=Phase.PACKAGES)
        if due := [node for node in batch if node in rebooted]:
            # An admin may have resumed one in the meantime.
            holding.hold(site, batch, "reboot")
            site.progress(f"{steps.listed(due)}: rebooting")
            steps.on_each(due, lambda node: steps.reboot(site, node))
        steps.deploy(site, batch)
        steps.verify(site, batch)
        holding.release(site, batch)
    site.progress(f"{names}: done")
