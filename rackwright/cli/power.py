"""`rackwright power` and `console`."""

import sys
from argparse import Namespace

from rackwright.cli.output import coloured, grouped, print_json, progress
from rackwright.cli.remote import site_of
from rackwright.cli.status_screen import recent_events
from rackwright.common import hostlist
from rackwright.common.errors import RackwrightError, printable
from rackwright.engine import bmcs
from rackwright.engine.bmcs import BmcAnswer
from rackwright.model import Cluster, Node
from rackwright.servicing.power import Switching
from rackwright.shells import choosing


def power(arguments: Namespace) -> int:
    site = site_of(arguments)
    nodes = _with_a_bmc(site.cluster, arguments.hosts)
    flags = ["--new-certificate"] if arguments.new_certificate else []
    with site.controller() as controller:
        if arguments.action == "status":
            answers = bmcs.ask(controller, "events", [node.name for node in nodes], *flags)
        else:
            switching = Switching(site.cluster, controller, arguments.force)
            answers = switching.run(arguments.action, nodes, *flags)
            for warning in switching.warnings:
                progress(f"warning: {warning}")
    is_done = not any(answer.error for answer in answers.values())
    if arguments.json:
        print_json({"ok": is_done, "nodes": {name: vars(one) for name, one in answers.items()}})
    else:
        _print(answers, "power-cycled, and " if arguments.action == "cycle" else "")
    return 0 if is_done else 1


def console(arguments: Namespace) -> int:
    site = site_of(arguments)
    node, *others = _with_a_bmc(site.cluster, arguments.host)
    if others or not sys.stdin.isatty():
        cause = "a console is for one node" if others else "a console needs a terminal"
        raise RackwrightError(cause, "name one node, and run it at a terminal")
    with site.controller() as channel:
        controller = site.cluster.by_name[channel.name]
    progress(f"opening the console of {node.name}; to leave it, press Enter and type ~.")
    return site.open_terminal(controller, as_root=True, script=bmcs.console_script(node.name))


def _with_a_bmc(cluster: Cluster, hosts: str) -> list[Node]:
    """The nodes of a hostlist. A word such as `all` stands for those of them that have a BMC."""
    nodes, by_name = choosing.nodes(cluster, hosts, progress), hostlist.expand(hosts)
    lacking = [node.name for node in nodes if not node.group.bmc]
    if len(lacking) == len(nodes) or set(lacking) & set(by_name):
        cause = f"the inventory gives {hostlist.compress(lacking)} no BMC"
        raise RackwrightError(cause, "add bmc: to the group under nodes:, and deploy")
    if lacking:
        progress(f"leaving out {hostlist.compress(lacking)}: no BMC")
    return [node for node in nodes if node.group.bmc]


def _print(answers: dict[str, BmcAnswer], lead: str) -> None:
    for state, names in grouped((one.power, name) for name, one in answers.items() if one.power):
        print(printable(f"{names}: {lead if state == 'on' else ''}{state}"))
    for line in recent_events(answers):
        print(printable(line))
    sys.stdout.flush()
    for error, names in grouped((one.error, name) for name, one in answers.items() if one.error):
        print(coloured(printable(f"{names}: the BMC {error}"), "red", sys.stderr), file=sys.stderr)
