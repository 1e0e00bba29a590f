"""`rackwright drain`, `resume`, `upgrade` and `maintenance`."""

import contextlib
import functools
from argparse import Namespace
from datetime import datetime
from typing import Any

from rackwright.cli.output import print_json
from rackwright.cli.remote import confirm, site_of
from rackwright.common import hostlist
from rackwright.common.errors import RackwrightError, quoted
from rackwright.engine.site import Site
from rackwright.model.units import UNLIMITED, parse_duration, seconds_from_now
from rackwright.model.values import parse_line
from rackwright.rolekit import drains
from rackwright.rolekit.in_words import first_ten
from rackwright.servicing import holding, maintenance
from rackwright.servicing.schedulers import reached
from rackwright.servicing.upgrade import Upgrade


def drain(arguments: Namespace) -> int:
    reason, site = parse_line(arguments.reason), site_of(arguments)
    names = _compute_nodes(site, arguments.hosts)
    with reached(site) as schedulers:
        schedulers.drain(names, drains.BY_HAND + reason)
        jobs = schedulers.jobs_on(names)
    if jobs and arguments.wait:
        holding.wait_for_jobs(site, names)
        jobs = []
    state = f"draining; still running: {first_ten(jobs)}" if jobs else "drained"
    return _report(arguments, f"{hostlist.compress(names)} {state}", nodes=names, jobs=jobs)


def resume(arguments: Namespace) -> int:
    site = site_of(arguments)
    names = _compute_nodes(site, arguments.hosts)
    with reached(site) as schedulers:
        states = schedulers.states(names)
        # Slurm refuses to resume a node that is in service.
        resumed = [name for name, node in states.items() if node.is_drained or node.is_down]
        schedulers.resume(resumed)
    text = f"resumed {hostlist.compress(resumed)}" if resumed else "none of them was drained"
    return _report(arguments, text, nodes=resumed)


def upgrade(arguments: Namespace) -> int:
    kinds = [kind for kind in ("kernel", "driver", "slurm") if getattr(arguments, kind)]
    if arguments.slurm and len(kinds) > 1:
        raise RackwrightError("Slurm is upgraded by itself", "give --slurm in a run of its own")
    work = Upgrade(site_of(arguments), kinds, arguments.limit)
    work.run(arguments.batch, arguments.afresh, functools.partial(confirm, arguments))
    return _report(
        arguments, f"finished on {hostlist.compress(sorted(work.done))}", nodes=work.done
    )


def book(arguments: Namespace) -> int:
    start, seconds = _start(arguments.start), parse_duration(arguments.duration)
    if seconds == UNLIMITED:
        raise RackwrightError("a window needs an end", "give a --duration like 4h")
    why, site = parse_line(arguments.reason), site_of(arguments)
    selected = site.cluster.select(arguments.limit)
    nodes = [node for node in selected if node.name not in site.cluster.out_of_service]
    if not nodes:
        raise RackwrightError("all those nodes are out of service", "name others")
    window = maintenance.book(site, nodes, start, seconds, why)
    text = f"booked {window['nodes']} from {window['from']} until {window['until']}"
    if window["late_jobs"]:
        late = first_ten(window["late_jobs"])
        text += f"\nthese jobs may run into it, and will be waited for: {late}"
    return _report(arguments, f"{text}\n`rackwright maintenance run` waits for it", **window)


def run(arguments: Namespace) -> int:
    ask = functools.partial(confirm, arguments)
    window = maintenance.carry_out(site_of(arguments), arguments.reboot, ask)
    note = "" if arguments.reboot else "; running programs keep the old code until they restart"
    return _report(arguments, f"updated, verified and reopened{note}", nodes=window["nodes"])


def cancel(arguments: Namespace) -> int:
    window = maintenance.cancel(site_of(arguments))
    return _report(arguments, f"cancelled the window from {window['from']}", nodes=window["nodes"])


def _compute_nodes(site: Site, hosts: str) -> list[str]:
    """The names in a hostlist. Raises unless all are compute nodes and none is out of service."""
    nodes = site.cluster.select(hosts)
    if others := [node.name for node in nodes if not node.has_role("compute")]:
        raise RackwrightError(f"{hostlist.compress(others)} runs no jobs", "name compute nodes")
    if listed := [node.name for node in nodes if node.name in site.cluster.out_of_service]:
        cause = f"{hostlist.compress(listed)} is under out_of_service:"
        raise RackwrightError(cause, "leave it out, or delete that line and deploy")
    return [node.name for node in nodes]


def _start(text: str) -> str:
    """Turns --start into a time that date(1) takes."""
    if text == "now":
        return text
    with contextlib.suppress(ValueError):
        return datetime.fromisoformat(text).isoformat(timespec="seconds")
    if (seconds := seconds_from_now(text)) is not None:
        return f"{seconds} seconds"
    fix = "write now; how soon, like 7d; or a time in the head's zone, like 2027-03-01T08:00"
    raise RackwrightError(f"{quoted(text)} is not a time", fix)


def _report(arguments: Namespace, text: str, /, **fields: Any) -> int:
    if arguments.json:
        print_json({"ok": True, **fields})
    else:
        print(text)
    return 0
