"""`rackwright exec`, `ssh` and `logs`."""

import contextlib
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from datetime import datetime

from rackwright.cli.output import coloured, grouped, plural, print_json, progress
from rackwright.cli.remote import site_of
from rackwright.common import hostlist
from rackwright.common.errors import RackwrightError, printable
from rackwright.engine.site import Site
from rackwright.engine.vault import Vault
from rackwright.model import Node
from rackwright.shells import choosing, job_records, running
from rackwright.shells.logs import Line, Question, Reader, parse_since

_FOLLOW_SECONDS = 2
_INTERRUPTED = 130


def run(arguments: Namespace) -> int:
    site = site_of(arguments)
    nodes = choosing.nodes(site.cluster, arguments.hosts, progress)
    try:
        outcomes = running.run(site, nodes, arguments.command, arguments.timeout)
    except KeyboardInterrupt:
        progress("interrupted; where the command has begun, it runs on until its time limit")
        return _INTERRUPTED
    failed = {name: outcome.error for name, outcome in outcomes.items() if outcome.error}
    if arguments.json:
        hosts = {name: vars(outcome) for name, outcome in outcomes.items()}
        print_json({"ok": not failed, "hosts": hosts})
        return 1 if failed else 0
    outputs = [(one.output, name) for name, one in outcomes.items() if one.output or not one.error]
    for output, names in grouped(outputs):
        count = plural(hostlist.count(names), "host")
        print(coloured(f"--- {names} ({count}){'' if output else ': no output'}", "bold"))
        if output:
            print(printable(output.replace("\r\n", "\n").removesuffix("\n")))
    _print_failures(failed)
    return 1 if failed else 0


def ssh(arguments: Namespace) -> int:
    site = site_of(arguments)
    node, *others = site.cluster.select(arguments.host)
    if others or not sys.stdin.isatty():
        cause = "a shell is for one node" if others else "a shell needs a terminal"
        raise RackwrightError(cause, "use `rackwright exec INV HOSTLIST -- COMMAND`")
    return site.open_terminal(node, as_root=not arguments.no_sudo)


def logs(arguments: Namespace) -> int:
    if not (arguments.hosts or arguments.job):
        raise RackwrightError("no node is named", "give a hostlist, `all`, or --job")
    since = parse_since(arguments.since or "1h")
    site = site_of(arguments)
    nodes = choosing.nodes(site.cluster, arguments.hosts, progress) if arguments.hosts else []
    job = None
    if arguments.job:
        site.cluster.require_slurm("logs --job")
        with site.controller() as controller:
            job = job_records.look_up(controller, arguments.job)
        nodes = nodes or _nodes_of(site, job)
        since = since if arguments.since else {"time": job.submitted - 1}
    # The line more than was asked for shows that there are earlier ones.
    question = Question(since, arguments.lines + 1, arguments.unit, job, arguments.follow)
    redact, runs = Vault(site.cluster).redact, job.runs if job else []

    with contextlib.closing(Reader(site, nodes, question)) as reader:

        def look() -> list[Line]:
            lines = reader.look()
            if len(lines) > arguments.lines:
                progress(
                    f"showing only the last {plural(arguments.lines, 'line')}; --lines gives more"
                )
            return [line._replace(text=redact(line.text)) for line in lines[-arguments.lines :]]

        lines = look()
        if arguments.json:
            found = [line._asdict() for line in lines]
            print_json(
                {"ok": not reader.failed, "job": runs, "lines": found, "failed": reader.failed}
            )
            return 1 if reader.failed else 0
        for sentence in runs:
            print(coloured(printable(sentence), "bold"))
        _print_lines(lines)
        _print_failures(reader.failed)
        if arguments.follow:
            return _follow(reader, look)
        if not lines and not reader.failed:
            progress("no line was found; --since looks further back")
    return 1 if reader.failed else 0


def _nodes_of(site: Site, job: job_records.Job) -> list[Node]:
    """The controllers, and those of the job's nodes that the inventory still has."""
    cluster = site.cluster
    if gone := [name for name in job.nodes if name not in cluster.by_name]:
        progress(f"leaving out {hostlist.compress(gone)}: not in the inventory")
    ran_on = [cluster.by_name[name] for name in job.nodes if name not in gone]
    return list(dict.fromkeys([*cluster.controllers, *ran_on]))


def _follow(reader: Reader, look: Callable[[], list[Line]]) -> int:
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            known = reader.failed
            time.sleep(_FOLLOW_SECONDS)
            _print_lines(look())
            _print_failures({name: why for name, why in reader.failed.items() if name not in known})
    return _INTERRUPTED


def _print_lines(lines: list[Line]) -> None:
    for line in lines:
        moment = datetime.fromtimestamp(line.time).isoformat(" ", "milliseconds")
        # Indented, no part of a message can pass for a line of another program's.
        said = printable(f"{line.source}: {line.text}".replace("\n", "\n    "))
        print(moment, coloured(line.host, "cyan"), said)
    sys.stdout.flush()


def _print_failures(causes: dict[str, str]) -> None:
    sys.stdout.flush()
    for cause, names in grouped((cause, name) for name, cause in causes.items()):
        print(
            coloured(printable(f"failed on {names}: {cause}"), "red", sys.stderr), file=sys.stderr
        )
