"""`rackwright status` and `rackwright usage`."""

import dataclasses
import json
import shlex
import sys
from argparse import Namespace
from collections import Counter
from typing import Any

from testinfra.host import Host

from rackwright.cli.output import print_json
from rackwright.cli.remote import on_the_head, site_of, target_words
from rackwright.cli.status_screen import screen
from rackwright.common.errors import RackwrightError, printable
from rackwright.engine import bmcs
from rackwright.engine.bmcs import BmcAnswer
from rackwright.engine.channel import Channel
from rackwright.model import Cluster
from rackwright.model.kubernetes import TOOL
from rackwright.rolekit.templates import shipped
from rackwright.usage import formats, question
from rackwright.usage.report import arrange
from rackwright.verify import backend, problems, readiness
from rackwright.verify.problems import Problem


def status(arguments: Namespace) -> int:
    site = site_of(arguments)
    cluster = site.cluster
    with site.controller() as channel:
        head, controller = backend.host_on(channel), cluster.by_name[channel.name]
        state = _state(cluster, head)
        found = list(readiness.problems(site, controller, head)) if cluster.has_slurm else []
        found += [*problems.of_nodes(cluster, state["nodes"]), *problems.of_alerts(cluster, head)]
        answers = _bmcs_of_troubled_nodes(cluster, channel, found)
        found = list(problems.with_power(found, answers))
    if arguments.json:
        listed = [{"node": problem.node, "cause": problem.cause} for problem in found]
        asked = {"bmcs": {name: vars(one) for name, one in answers.items()}} if answers else {}
        print_json({"ok": not found, **state, "problems": listed, **asked})
    else:
        print(screen(cluster.name, target_words(arguments), found, **state, bmcs=answers))
    return 1 if found else 0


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


def _bmcs_of_troubled_nodes(
    cluster: Cluster, controller: Channel, found: list[Problem]
) -> dict[str, BmcAnswer]:
    """BMCs are slow, so those of the sound nodes are not asked."""
    troubled = {problem.node for problem in found} - cluster.out_of_service.keys()
    names = [node.name for node in cluster.nodes_with_a_bmc if node.name in troubled]
    try:
        return bmcs.ask(controller, "events", names)
    except RackwrightError as error:
        return dict.fromkeys(names, BmcAnswer(None, f"cannot be asked ({error.cause})"))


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
