"""The text that `rackwright status` prints."""

import shlex
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from rackwright.cli.output import coloured, grouped, plural, shortened
from rackwright.common import hostlist
from rackwright.common.errors import printable
from rackwright.engine.bmcs import BmcAnswer
from rackwright.model.units import DAY
from rackwright.verify.problems import Problem

_ROWS_SHOWN = 8
_EVENTS_SHOWN = 3
_RECENT_SECONDS = 7 * DAY
Row = dict[str, Any]


def screen(
    name: str,
    target: list[str],
    problems: list[Problem],
    nodes: list[Row],
    queue: list[Row],
    bmcs: dict[str, BmcAnswer] | None = None,
) -> str:
    """``target`` holds the words that aim a suggested command at this same cluster."""
    lines = [*_overview(name, nodes, queue), *_gpu_table(nodes), *_queue_table(queue), ""]
    if events := recent_events(bmcs or {}):
        lines += ["Recent hardware events", *shortened(events, _ROWS_SHOWN), ""]
    if not problems:
        return "\n".join([*map(printable, lines), coloured("No problems.", "green")])
    groups: dict[tuple[str, str], list[str]] = {}
    for problem in problems:
        groups.setdefault((problem.sentence, problem.next), []).extend(filter(None, [problem.node]))
    told = [_told(sentence, step, hosts, target) for (sentence, step), hosts in groups.items()]
    heading = coloured(f"{plural(len(told), 'problem')}:", "red")
    return "\n".join(
        [*map(printable, lines), heading, *map(printable, shortened(told, _ROWS_SHOWN))]
    )


def recent_events(bmcs: dict[str, BmcAnswer]) -> list[str]:
    """The last few events of each BMC, unless they are known to be old."""
    lines = []
    for name, answer in bmcs.items():
        if answer.events_error:
            lines.append(f"  {name}: its events are not known: the BMC {answer.events_error}")
        for event in answer.events[-_EVENTS_SHOWN:]:
            if event["time"] is None:
                lines.append(f"  {name}: at an unknown time: {event['text']}")
            elif event["time"] > time.time() - _RECENT_SECONDS:
                when = time.strftime("%Y-%m-%d %H:%M", time.localtime(event["time"]))
                lines.append(f"  {name}: {when}: {event['text']}")
    return lines


def _told(sentence: str, step: str, names: list[str], target: list[str]) -> str:
    hosts = hostlist.compress(dict.fromkeys(names))
    command = step.format(inventory=shlex.join(target), hosts=shlex.quote(hosts or "all"))
    said = f"On {hosts}, {sentence}" if hosts else sentence[:1].upper() + sentence[1:]
    return f"  {said.rstrip('.')}.\n    next: rackwright {command}"


def _overview(name: str, nodes: list[Row], queue: list[Row]) -> Iterator[str]:
    serving = [node for node in nodes if node["in_service"]]
    yield f"{name} has {len(serving)} of {plural(len(nodes), 'compute node')} in service."
    running = sum(row["jobs"] for row in queue if row["state"] == "running")
    waiting = sum(row["jobs"] for row in queue) - running
    if queue:
        are = "is" if running == 1 else "are"
        yield f"{plural(running, 'job')} {are} running, with {waiting or 'none'} waiting."
    else:
        yield "The queue is empty."
    states = grouped((node["state"], node["name"]) for node in nodes)
    yield from shortened([f"  {hosts:15} {state}" for state, hosts in states], _ROWS_SHOWN)


def _gpu_table(nodes: list[Row]) -> list[str]:
    counts: dict[str, Counter[str]] = {}
    for node in nodes:
        column_of_unused = "free" if node["in_service"] else "out"
        for kind, total in node["gpus"].items():
            used = node["gpus_used"].get(kind, 0)
            counts.setdefault(kind, Counter()).update(
                {"used": used, column_of_unused: total - used}
            )
    if not counts:
        return []
    rows = [f"  {kind:16}{n['used']:9}{n['free']:9}{n['out']:9}" for kind, n in counts.items()]
    return ["", f"{'GPUs':18}{'used':>9}{'free':>9}{'out':>9}", *rows]


def _queue_table(queue: list[Row]) -> list[str]:
    """Each user's jobs and GPUs. Those who hold the most GPUs come first."""
    if not queue:
        return []
    running = {row["user"]: row for row in queue if row["state"] == "running"}
    waiting = {row["user"]: row for row in queue if row["state"] != "running"}
    nothing = {"jobs": 0, "gpus": 0}
    users = sorted(running | waiting, key=lambda user: (-running.get(user, nothing)["gpus"], user))
    rows = []
    for user in users:
        runs, waits = running.get(user, nothing), waiting.get(user, nothing)
        rows.append(
            f"  {user:16}{runs['jobs']:9}{runs['gpus']:9}{waits['jobs']:9}{waits['gpus']:9}"
        )
    return [
        "",
        f"{'Queue':18}{'running':>9}{'GPUs':>9}{'waiting':>9}{'GPUs':>9}",
        *shortened(rows, _ROWS_SHOWN),
    ]
