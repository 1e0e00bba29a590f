"""Keeps nodes free of jobs while they are worked on."""

import time
from collections.abc import Sequence

from rackwright.common import hostlist
from rackwright.common.errors import RackwrightError
from rackwright.engine.site import Site
from rackwright.model import Node
from rackwright.rolekit import drains
from rackwright.rolekit.storage import some
from rackwright.servicing.schedulers import reached

POLL_SECONDS = 10
_PATIENCE = 60  # polls in a row that may fail: a controller restarts, or a laptop changes network
# These lift themselves, which must not happen while a node is being worked on.
_PASSING = (drains.FOR_HEALTH, drains.FOR_REBOOT)


def hold(site: Site, nodes: Sequence[Node], why: str) -> None:
    """Returns once no job runs on them and none can start. An admin's own drain stays."""
    names = _scheduled(site, nodes)
    while names:
        with reached(site) as schedulers:
            drained = drains.parse(schedulers.states(names))
            loose = [name for name in names if drained.get(name, _PASSING[0]).startswith(_PASSING)]
            schedulers.drain(loose, drains.FOR_SERVICE + why)
            if not schedulers.jobs_on(names):
                return
        wait_for_jobs(site, names)


def release(site: Site, nodes: Sequence[Node]) -> None:
    if names := _scheduled(site, nodes):
        with reached(site) as schedulers:
            drained = drains.parse(schedulers.states(names))
            ours = [name for name in names if drained.get(name, "").startswith(drains.FOR_SERVICE)]
            schedulers.resume(ours)


def wait_for_jobs(site: Site, names: Sequence[str]) -> None:
    told, failures = None, 0
    while True:
        try:
            with reached(site) as schedulers:
                while jobs := schedulers.jobs_on(names):
                    if told != jobs:
                        site.progress(f"{hostlist.compress(names)}: waiting for job {some(jobs)}")
                    told, failures = jobs, 0
                    time.sleep(POLL_SECONDS)
                return
        except RackwrightError:
            failures += 1
            if failures > _PATIENCE:
                raise
            time.sleep(POLL_SECONDS)


def _scheduled(site: Site, nodes: Sequence[Node]) -> list[str]:
    return [node.name for node in nodes if node in site.cluster.scheduled_nodes]
