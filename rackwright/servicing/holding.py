"""Drains nodes, waits for their jobs, and resumes them."""

import time
from collections.abc import Sequence

from rackwright import drains, hostlist
from rackwright.engine.channel import Channel
from rackwright.engine.site import Site
from rackwright.errors import RackwrightError
from rackwright.model import Node
from rackwright.storage import some

POLL_SECONDS = 10
_PATIENCE = 60  # polls in a row that may fail: a controller restarts, or a laptop changes network
# These lift themselves, which must not happen while a node is being worked on.
_PASSING = ("rackwright health:", "rackwright: reboot")


def reasons(controller: Channel) -> dict[str, str]:
    return drains.parse(controller.run("ask Slurm about its nodes", *drains.QUERY))


def drain(controller: Channel, names: Sequence[str], reason: str) -> None:
    _update(controller, "drain", names, "State=DRAIN", f"Reason={reason}")


def resume(controller: Channel, names: Sequence[str]) -> None:
    _update(controller, "resume", names, "State=RESUME")


def jobs_on(controller: Channel, names: Sequence[str]) -> list[str]:
    query = ("squeue", "-ah", "-o", "%i", "-w", hostlist.compress(names))
    return controller.run("ask Slurm about its jobs", *query).split() if names else []


def hold(site: Site, nodes: Sequence[Node], why: str) -> None:
    """Returns once no job runs on them and none can start. An admin's own drain stays."""
    names = _scheduled(site, nodes)
    while names:
        with site.controller() as controller:
            drained = reasons(controller)
            loose = [name for name in names if drained.get(name, _PASSING[0]).startswith(_PASSING)]
            drain(controller, loose, drains.FOR_SERVICE + why)
            if not jobs_on(controller, names):
                return
        wait_for_jobs(site, names)


def release(site: Site, nodes: Sequence[Node]) -> None:
    if names := _scheduled(site, nodes):
        with site.controller() as controller:
            drained = reasons(controller)
            ours = [name for name in names if drained.get(name, "").startswith(drains.FOR_SERVICE)]
            resume(controller, ours)


def wait_for_jobs(site: Site, names: Sequence[str]) -> None:
    told, failures = None, 0
    while True:
        try:
            with site.controller() as controller:
                while jobs := jobs_on(controller, names):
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
    partitions = site.cluster.partitions.values()
    offered = {node for partition in partitions for node in site.cluster.members(partition)}
    return [node.name for node in nodes if node in offered]


def _update(controller: Channel, verb: str, names: Sequence[str], *fields: str) -> None:
    if names:
        listed = hostlist.compress(names)
        controller.run(f"{verb} {listed}", "scontrol", "update", f"NodeName={listed}", *fields)
