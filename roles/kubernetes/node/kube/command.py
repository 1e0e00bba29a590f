"""The verbs of rackwright-kube."""

from __future__ import annotations

import argparse
import json
import sys
import time

from . import api, census, containers, cordons, evictions, ledger, objects, pods, state, trial_pod

_TRIES = 18


def plan(_: argparse.Namespace) -> None:
    """Lists how the API's objects differ from the inventory."""
    for summary, _step in objects.steps():
        print(summary)


def apply(_: argparse.Namespace) -> None:
    """Makes them match."""
    for tries_left in range(_TRIES, -1, -1):
        try:
            for _summary, step in objects.steps():
                step()
            return
        except api.ApiError as error:
            # A control plane that has just started is slow, and may restart, so try again. A status
            # from 400 to 428 refuses the request itself, and waiting would not help.
            if not tries_left or 400 <= error.status < 429:
                raise
            time.sleep(10)


def drain(arguments: argparse.Namespace) -> None:
    """Lets no new pod start on the nodes. With --gently, an earlier reason stays."""
    for name in arguments.nodes:
        if not arguments.gently or cordons.reason_of(cordons.get(name)) is None:
            cordons.set_to(name, arguments.reason)


def resume(arguments: argparse.Namespace) -> None:
    """Lets them start again."""
    for name in arguments.nodes:
        if (cordons.reason_of(cordons.get(name)) or "").startswith(arguments.only):
            cordons.set_to(name, None)


def drains(arguments: argparse.Namespace) -> None:
    """Prints NODE|STATE|REASON for each node. STATE is drained or open."""
    nodes = map(cordons.get, arguments.nodes) if arguments.nodes else api.items("/api/v1/nodes")
    for node in nodes:
        reason = cordons.reason_of(node)
        status = "open" if reason is None else "drained"
        print(node["metadata"]["name"], status, reason or "", sep="|")


def jobs(arguments: argparse.Namespace) -> None:
    """Prints each user's pod that has a node, and that node."""
    for pod in pods.unfinished():
        node = pod["spec"].get("nodeName")
        if node and (not arguments.nodes or node in arguments.nodes):
            print(f"{pod['metadata']['namespace']}/{pod['metadata']['name']}", node)


def main() -> None:
    parser = argparse.ArgumentParser(prog="rackwright-kube")
    verbs = parser.add_subparsers(required=True, metavar="VERB")
    # Each function's docstring is the help text of its verb.
    for verb in (plan, apply, drain, resume, drains, jobs):
        verbs.add_parser(verb.__name__, help=verb.__doc__).set_defaults(run=verb)
    verbs.choices["drain"].add_argument("--gently", action="store_true")
    verbs.choices["drain"].add_argument("reason")
    verbs.choices["resume"].add_argument("--only", default="", metavar="REASON")
    for name in ("drain", "resume", "drains", "jobs"):
        verbs.choices[name].add_argument("nodes", nargs="*")
    for name, run in {
        "state": lambda _: print(json.dumps(state.now())),
        "metrics": lambda _: print(*state.metrics(), sep="\n"),
        "holders": lambda _: print(*containers.holders(), sep="\n"),
        "jobs-here": lambda arguments: print(*containers.jobs(arguments.with_sandboxes)),
        "plugin-units": lambda _: print(*containers.device_plugin_units()),
        "census": lambda _: print(json.dumps(census.nodes())),
        "jobs-on": lambda arguments: print(json.dumps(census.jobs_on(arguments.node))),
        "architecture": lambda arguments: print(cordons.architecture(arguments.node)),
        "run-pod": lambda _: print(trial_pod.run(json.load(sys.stdin))),
        "runs": lambda arguments: print(json.dumps(ledger.runs(*arguments.window))),
        "record": lambda _: ledger.record(),
        "evictions": lambda _: evictions.watch(),
        "wait": lambda _: cordons.wait_until_ready(),
    }.items():
        verbs.add_parser(name).set_defaults(run=run)
    verbs.choices["runs"].add_argument("window", type=int, nargs=2)
    verbs.choices["jobs-here"].add_argument("--with-sandboxes", action="store_true")
    for name in ("jobs-on", "architecture"):
        verbs.choices[name].add_argument("node")
    arguments = parser.parse_args()
    try:
        arguments.run(arguments)
    except (api.ApiError, OSError) as error:
        sys.exit(str(error))
