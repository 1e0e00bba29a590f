"""A window in which nodes are reserved, users are warned and alerts are silenced."""

import json
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

from rackwright.common import hostlist
from rackwright.common.errors import RackwrightError
from rackwright.engine.channel import Channel
from rackwright.engine.site import Site
from rackwright.model import Node
from rackwright.model.guide import MAIL_PROGRAM, Mail
from rackwright.model.monitoring import monitoring_of
from rackwright.rolekit.templates import shipped
from rackwright.servicing import holding, rolling, steps
from rackwright.servicing.records import Record

RESERVATION = "rackwright-maintenance"
_RECORD = "maintenance"
_FOR_PEOPLE = "+%a %F %H:%M %Z"
_NOTICE = "/etc/motd.d/rackwright-maintenance"
_POST = f"mkdir -p /etc/motd.d && tee {_NOTICE} | {{ wall 2>&- || cat >/dev/null; }}"
_UNRESERVE = """
reservations=$(scontrol -o show reservation) || exit
case $reservations in *"ReservationName=$0 "*) scontrol delete "ReservationName=$0" ;; esac
"""


def book(site: Site, nodes: Sequence[Node], start: str, seconds: int, why: str) -> dict[str, Any]:
    """Books a window. Returns it, with the jobs that may run into it.

    ``start`` is a time as date(1) on the head takes it.
    """
    cluster = site.cluster
    with site.shell(cluster.head) as head:
        record = Record(site, _RECORD, head)
        if booked := record.read():
            cause = f"a window is already booked for {booked['nodes']}, from {booked['from']}"
            raise RackwrightError(cause, "run it, or `rackwright maintenance cancel` it")
        now, begin = int(_date(head, "now", "+%s")), int(_date(head, start, "+%s"))
        if begin < now:
            raise RackwrightError("the window starts in the past", "give a later --start")
        window = {
            "nodes": steps.listed(nodes),
            "start": begin,
            "end": begin + seconds,
            "reason": why,
            "from": _date(head, f"@{begin}", _FOR_PEOPLE),
            "until": _date(head, f"@{begin + seconds}", _FOR_PEOPLE),
        }
        # The record comes first, so that `cancel` clears up after any failure below.
        record.write(window)
        late = []
        if computes := hostlist.compress(node.name for node in nodes if node.runs_slurm_jobs):
            # Slurm refuses a start that has passed by the time it is asked.
            _reserve(head, computes, max(begin, now + 30), seconds)
            late = _jobs_that_end_after(head, computes, begin)
    _silence(site, {"nodes": [node.name for node in nodes], "start": begin, "end": begin + seconds})
    text = (
        f"Maintenance of {window['nodes']} from {window['from']} until {window['until']}: {why}\n"
    )
    if cluster.has_slurm:
        text += "A job starts there before then only if its time limit (--time) ends before then.\n"
    _tell(site, f"{cluster.name}: maintenance from {window['from']}", text, _POST)
    return window | {"late_jobs": late}


def carry_out(site: Site, may_reboot: bool, confirm: Callable[[str], None]) -> dict[str, Any]:
    """Waits for the booked window, and installs the security updates on its nodes."""
    cluster, window = site.cluster, _booked(site)
    nodes = [
        node for node in cluster.select(window["nodes"]) if node.name not in window.get("done", ())
    ]
    session = rolling.survey(site, nodes, ["security"])
    nodes = [node for node in nodes if session.runs[node.name].observed]
    action = "update and reboot" if may_reboot else "update"
    confirm(f"From {window['from']}, this will {action} {steps.listed(nodes)}. Go on?")
    with site.shell(cluster.head) as head:
        wait = window["start"] - int(head.run("read the time", "date", "+%s"))
    if wait > 0:
        site.progress(f"waiting until {window['from']}")
        time.sleep(wait)

    # The reservation ends by the clock. A drain lasts until the node has passed its checks.
    holding.hold(site, nodes, "maintenance")
    plain = [node for node in nodes if cluster.only_runs_jobs(node)]
    others = sorted(set(nodes) - set(plain), key=lambda node: (node is not cluster.head, node.name))
    # The head goes first, then each other server by itself, then all compute nodes at once.
    batches = [[node] for node in others]
    if plain:
        batches.append(plain)
    for batch in batches:
        rolling.service(site, batch, ["security"], nodes if may_reboot else ())
        window["done"] = [*window.get("done", ()), *(node.name for node in batch)]
        Record(site, _RECORD).write(window)
    _reopen(site, window, "is over")
    return window


def cancel(site: Site) -> dict[str, Any]:
    window = _booked(site)
    _reopen(site, window, "is cancelled")
    return window


def _date(head: Channel, moment: str, form: str) -> str:
    """Asks date(1) on the head, whose clock and time zone are the ones that Slurm goes by."""
    return head.run("read the time", "date", "-d", moment, form).strip()


def _reserve(head: Channel, nodes: str, begin: int, seconds: int) -> None:
    fields = (
        f"ReservationName={RESERVATION}",
        f"Nodes={nodes}",
        f"Duration={math.ceil(seconds / 60)}",
        f"StartTime={_date(head, f'@{begin}', '+%FT%T')}",
        "Users=root",
        "Flags=MAINT,IGNORE_JOBS",
    )
    head.run("reserve the nodes", "scontrol", "create", "reservation", *fields)


def _jobs_that_end_after(head: Channel, nodes: str, moment: int) -> list[str]:
    query = ("env", "SLURM_TIME_FORMAT=%s", "squeue", "-ah", "-o", "%i %e", "-w", nodes)
    rows = (line.split() for line in head.run("ask Slurm about its jobs", *query).splitlines())
    # A job with no time limit has a word in place of its end.
    return [job for job, end in rows if not end.isdigit() or int(end) > moment]


def _booked(site: Site) -> dict[str, Any]:
    if window := Record(site, _RECORD).read():
        return window
    raise RackwrightError("no window is booked", "book one with `rackwright maintenance book`")


def _reopen(site: Site, window: dict[str, Any], outcome: str) -> None:
    if site.cluster.has_slurm:
        with site.shell(site.cluster.head) as head:
            head.run("end the reservation", "sh", "-c", _UNRESERVE, RESERVATION)
    _silence(site, {})
    text = f"The maintenance of {window['nodes']} from {window['from']} {outcome}.\n"
    _tell(site, f"{site.cluster.name}: the maintenance {outcome}", text, f"rm -f {_NOTICE}")
    Record(site, _RECORD).remove()


def _silence(site: Site, request: dict[str, Any]) -> None:
    """Silences the alerts of a window. An empty request lifts the silence."""
    if monitoring_of(site.cluster):
        with site.shell(site.cluster.head) as head:
            argv = ("python3", "-IS", "-c", shipped("silence_alerts.py"))
            head.run("change the silence of alerts", *argv, stdin=json.dumps(request))


def _tell(site: Site, subject: str, text: str, on_login_nodes: str) -> None:
    """Tells the users. A login node or a mail server that is down only causes a warning."""
    cluster = site.cluster
    logins = [node for node in cluster.nodes if node.has_role("login")] or [cluster.head]
    calls = [(node, ("sh", "-c", on_login_nodes)) for node in logins]
    if cluster.section(Mail).server:
        calls.append((cluster.head, (MAIL_PROGRAM, "announce", subject)))
    for node, argv in calls:
        try:
            with site.shell(node) as shell:
                shell.run("tell the users", *argv, stdin=text, seconds=3600)
        except RackwrightError as error:
            site.progress(f"warning: {error.cause}")
