"""Keeps nodes free of jobs while they are worked on."""

import time
from collections.abc import Sequence

from rackwright.common import hostlist
from rackwright.common.errors import RackwrightError
from rackwright.engine.site import Site
from rackwright.model import Node
from rackwright.rolekit import drains
from rackwright.rolekit.in_words import first_ten
from rackwright.servicing.schedulers import reached

POLL_SECONDS = 10
# A controller may restart meanwhile, or the admin's laptop may change networks.
_MAX_FAILED_POLLS = 60


def hold(site: Site, nodes: Sequence[Node], why: str) -> None:
    """Returns once no job runs on them and none can start. An admin's own drain stays."""
    names = _scheduled(site, nodes)
    # An admin may resume a node while we wait, so every wait is followed by another look.
    while names:
        with reached(site) as schedulers:
            not_held = drains.not_held(names, schedulers.drain_reasons(names))
            schedulers.drain(not_held, drains.FOR_SERVICE + why)
            if not schedulers.jobs_on(names):
                return
        wait_for_jobs(site, names)


def release(site: Site, nodes: Sequence[Node]) -> None:
    """Lifts the drains that `hold` has set, and no others."""
    if names := _scheduled(site, nodes):
        with reached(site) as schedulers:
            reasons = schedulers.drain_reasons(names)
            ours = [name for name, why in reasons.items() if why.startswith(drains.FOR_SERVICE)]
            schedulers.resume(ours)


def wait_for_jobs(site: Site, names: Sequence[str]) -> None:
    """Returns once no job runs on these nodes, which the caller has drained."""
    reported: list[str] = []
    failures = 0
    while True:
        try:
            with reached(site) as schedulers:
                while jobs := schedulers.jobs_on(names):
                    if jobs != reported:
                        site.progress(
                            f"{hostlist.compress(names)}: waiting for job {first_ten(jobs)}"
                        )
                    reported, failures = jobs, 0
                    time.sleep(POLL_SECONDS)
                return
        except RackwrightError:
            failures += 1
            if failures > _MAX_FAILED_POLLS:
                raise
            time.sleep(POLL_SECONDS)


def _scheduled(site: Site, nodes: Sequence[Node]) -> list[str]:
    return [node.name for node in nodes if node in site.cluster.scheduled_nodes]
