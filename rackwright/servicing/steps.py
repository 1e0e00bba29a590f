"""What is done to nodes once they are idle. Each step raises if it fails on any of them."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence

from gevent.pool import Pool

from rackwright.common import hostlist
from rackwright.common.errors import RackwrightError
from rackwright.engine.channel import Channel
from rackwright.engine.reboot import NotBackError
from rackwright.engine.session import Session
from rackwright.engine.site import Site
from rackwright.model import Node
from rackwright.model.drivers import driver_for
from rackwright.rolekit.installing import INSTALL_SECONDS, installer
from rackwright.rolekit.resources import Phase
from rackwright.rolekit.templates import shipped
from rackwright.roles.nvidia.upgrading import upgrade_kept_driver
from rackwright.verify import runner

AGAIN = "mend that, and run the same command again: it goes on from here"


def listed(nodes: Sequence[Node]) -> str:
    return hostlist.compress(node.name for node in nodes)


def on_each(nodes: Sequence[Node], work: Callable[[Node], object]) -> None:
    """Does the work for all nodes side by side. If one fails, the others still finish first."""

    def attempt(node: Node) -> RackwrightError | None:
        try:
            work(node)
        except RackwrightError as error:
            return error
        return None

    if errors := list(filter(None, Pool(64).map(attempt, nodes))):
        raise RackwrightError("\n".join(error.cause for error in errors[:5]), errors[0].fix)


@contextlib.contextmanager
def controller_at_risk() -> Iterator[None]:
    """Adds to the error of a step that stops or starts the controller that it may be down."""
    try:
        yield
    except RackwrightError as error:
        cause = f"{error.cause}\nthe controller may be stopped: then jobs run on, but none starts"
        raise RackwrightError(cause, error.fix) from None


def stop_backup_controllers(site: Site) -> None:
    """Keeps them from taking over, and writing to the queue, while the head's is stopped."""
    for backup in site.cluster.controllers[1:]:
        with site.shell(backup) as shell:
            shell.run("stop the backup controller", "systemctl", "stop", "slurmctld")


def packages(shell: Channel, node: Node, *step: str) -> str:
    """Runs a step of files/upgrade-packages.sh."""
    argv = ("sh", "-c", shipped("upgrade-packages.sh"), installer(node.system), *step)
    return shell.run(f"upgrade the {step[0]} packages", *argv, seconds=INSTALL_SECONDS)


def upgrade_packages(site: Site, node: Node, kinds: Sequence[str]) -> None:
    with site.shell(node) as shell:
        run = functools.partial(shell.run, seconds=INSTALL_SECONDS)
        for kind in upgrade_kept_driver(site.cluster, node, kinds, run):
            if kind == "slurm":
                packages(shell, node, kind, node.system.package_names("slurm-client")[0])
            elif kind != "driver":
                packages(shell, node, kind)
            elif driver := driver_for(site.cluster, node):
                packages(shell, node, kind, str(driver.branch), driver.module)


def reboot(site: Site, node: Node) -> None:
    try:
        site.reboot(node)
    except NotBackError as error:
        raise RackwrightError(f"{node.name} {error.cause}", AGAIN) from None


def deploy(
    site: Site, nodes: Sequence[Node], only: Sequence[str] | None = None, until: Phase | None = None
) -> None:
    session = site.session(only)
    session.last_phase = until or session.last_phase
    with site.surveyed(session, nodes) as deployer:
        if any(run.planned for run in session.runs.values()):
            site.apply(deployer)
    require_sound(session)


def require_sound(session: Session) -> None:
    """Raises for the first host that is blocked, unreachable, failed or due for a reboot."""
    for name, run in session.runs.items():
        if run.blockers:
            raise RackwrightError(f"{name}: {run.blockers[0].cause}", run.blockers[0].fix)
        if not run.is_sound:
            raise RackwrightError(f"{name}: {run.trouble}", AGAIN)


def verify(site: Site, nodes: Sequence[Node]) -> None:
    session = site.session()
    with site.surveyed(session, nodes) as deployer:
        for run in session.runs.values():
            run.is_held = True
        results = runner.verify(deployer, junit=None, burn_in=False, report=lambda _: None)
    if failed := [result for result in results if result.outcome == "failed"]:
        raise RackwrightError("\n".join(f"{r.host}: {r.message}" for r in failed[:10]), AGAIN)
    skipped = sum(result.outcome == "skipped" for result in results)
    site.progress(f"{listed(nodes)}: {len(results) - skipped} checks passed, {skipped} skipped")
