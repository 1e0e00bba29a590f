"""`rackwright status` and `rackwright usage`."""

import dataclasses
import json
import shlex
import sys
from argparse import Namespace
from collections import Counter
from typing import Any

from testinfra.host import Host

from rackwright.cli.output import plural, print_json
from rackwright.cli.remote import on_the_head, site_of
from rackwright.common import hostlist
from rackwright.common.errors import RackwrightError, printable
from rackwright.model import Cluster
from rackwright.model.kubernetes import TOOL
from rackwright.model.monitoring import ASK_PROGRAM, monitoring_of
from rackwright.rolekit.templates import shipped
from rackwright.usage import formats, question
from rackwright.usage.report import arrange
from rackwright.verify import backend, readiness

_LINES_SHOWN = 8


def status(arguments: Namespace) -> int:
    site = site_of(arguments)
    cluster = site.cluster
    with site.controller() as channel:
        head, controller = backend.host_on(channel), cluster.by_name[channel.name]
        state = _state(cluster, head)
        found = readiness.problems(site, controller, head) if cluster.has_slurm else ()
        problems = [{"node": node, "cause": cause} for node, cause in found]
        problems += _node_problems(cluster, state["nodes"]) + _alerts(cluster, head)
    if arguments.json:
        print_json({"ok": not problems, **state, "problems": problems})
    else:
        print(printable(_screen(cluster.name, problems, **state)))
    return 1 if problems else 0


def usage(arguments: Namespace) -> int:
    window = question.window(arguments.since, arguments.until, arguments.month)
    selection = question.Selection(arguments.group, arguments.user)
    with on_the_head(arguments) as (cluster, head):
        request = json.dumps(question.request(cluster, window, selection))
        sums = _json_from(head, "the accounting database", *_python_argv("sum_usage.py"), request)
    if sums is None and arguments.month:
        raise RackwrightError("that month has not begun", "give an earlier --month")
    if sums is None:
        raise RackwrightError(
            "the window is empty", "give a --since before --until, and before now"
        )
    question.require_known(cluster, selection, sums)
    report = arrange(cluster, sums, selection)
    if arguments.json:
        print_json({"ok": True, **dataclasses.asdict(report)})
    else:
        sys.stdout.buffer.write(getattr(formats, f"as_{arguments.format}")(report).encode())
    return 0


def _state(cluster: Cluster, head: Host) -> dict[str, Any]:
    """The nodes and the queue of all the cluster's schedulers together."""
    programs = {"slurm": _python_argv("slurm_state.py"), "kubernetes": (TOOL, "state")}
    states = [_json_from(head, name.title(), *programs[name]) for name in cluster.schedulers]
    queue: dict[tuple[str, str], Counter[str]] = {}
    for row in (row for state in states for row in state["queue"]):
        sums = queue.setdefault((row["user"], row["state"]), Counter())
        sums.update(jobs=row["jobs"], gpus=row["gpus"])
    return {
        "nodes": [node for state in states for node in state["nodes"]],
        "queue": [
            {"user": user, "state": state, **queue[user, state]} for user, state in sorted(queue)
        ],
    }


def _python_argv(program: str) -> tuple[str, ...]:
    return ("python3", "-I", "-c", shipped(program))


def _json_from(head: Host, source: str, *argv: str) -> Any:
    """The JSON that a command prints. ``source`` is named if it fails."""
    done = head.run(shlex.join(argv), seconds=900)
    if not done.succeeded:
        said = printable(done.stderr.strip().rpartition("\n")[2])
        raise RackwrightError(f"{source} does not answer: {said}", "run `rackwright verify`")
    return json.loads(done.stdout)


def _node_problems(cluster: Cluster, nodes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The nodes that are not in service, and the compute nodes that no scheduler lists."""
    causes = {
        node["name"]: f"{node['state']}: {node['reason'] or 'no reason given'}"
        for node in nodes
        if not node["in_service"]
    }
    known = {node["name"] for node in nodes}
    causes |= {n.name: "in no partition" for n in cluster.compute_nodes if n.name not in known}
    return [{"node": name, "cause": cause} for name, cause in causes.items()]


def _alerts(cluster: Cluster, head: Host) -> list[dict[str, Any]]:
    """The alerts that are firing in Prometheus, as problems."""
    if not monitoring_of(cluster):
        return []
    # NodeDrained is left out: the scheduler's own list of drained nodes is newer and more exact.
    query = 'ALERTS{alertstate="firing", alertname!~"Heartbeat|NodeDrained"}'
    done = head.run(f"{ASK_PROGRAM} %s", query)
    if not done.succeeded:
        return [{"node": cluster.head.name, "cause": "Prometheus does not answer"}]
    problems = []
    for labels in (alert["metric"] for alert in json.loads(done.stdout)):
        keys = ("alertname", "name", "mountpoint", "bus", "user", "job_id")
        cause = " ".join(labels[key] for key in keys if key in labels)
        problems.append({"node": labels.get("node"), "cause": cause})
    return problems


def _screen(
    name: str,
    problems: list[dict[str, Any]],
    nodes: list[dict[str, Any]],
    queue: list[dict[str, Any]],
) -> str:
    """The text that `rackwright status` prints."""
    lines = [f"{name}: {plural(len(nodes), 'node')}"]
    lines += _grouped_lines([(node["state"], node["name"]) for node in nodes])
    lines += _gpu_table(nodes)
    lines += _queue_table(queue)
    lines += ["", "Problems" if problems else "No problems."]
    return "\n".join(lines + _grouped_lines([(item["cause"], item["node"]) for item in problems]))


def _gpu_table(nodes: list[dict[str, Any]]) -> list[str]:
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


def _queue_table(queue: list[dict[str, Any]]) -> list[str]:
    """Each user's jobs and GPUs. Those who hold the most GPUs come first."""
    if not queue:
        return ["", "The queue is empty."]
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
        *_shortened(rows),
    ]


def _grouped_lines(pairs: list[tuple[str, str | None]]) -> list[str]:
    """One line for each state or cause, with its nodes."""
    kinds: dict[str, list[str]] = {}
    for kind, node in pairs:
        kinds.setdefault(kind, []).extend([node] if node else [])
    return _shortened([f"  {hostlist.compress(nodes):15} {kind}" for kind, nodes in kinds.items()])


def _shortened(lines: list[str]) -> list[str]:
    """Cuts a long list short, so that the status fits on one screen."""
    more = len(lines) - _LINES_SHOWN
    return [*lines[:_LINES_SHOWN], f"  and {more} more; --json has them all"] if more > 1 else lines
