"""Runs one command as root on many nodes at once."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from gevent.pool import Pool

from rackwright.agent.system import TIMED_OUT
from rackwright.common.errors import RackwrightError
from rackwright.engine.site import Site
from rackwright.engine.waiting import Waiting
from rackwright.model import Node

MAX_OUTPUT = 1_000_000
# What ignores SIGTERM at the time limit is killed this much later.
_GRACE_SECONDS = 2
# `cat` ends when the last child has closed its output, so the time limit covers the children too.
_WITH_ITS_CHILDREN = '{ (exec "$@") 2>&1; echo "exit $?" >&2; } | cat'
# The output is cut on the node, so that no command can fill a memory. Standard error says only how
# the command ended. timeout(1) gives it a process group of its own.
_RUN = f"""
{{
    timeout "$0" sh -c {shlex.quote(_WITH_ITS_CHILDREN)} sh "$@" &
    wait $!
    if [ $? = {TIMED_OUT} ]; then
        sleep {_GRACE_SECONDS}; kill -s KILL -- -$! 2>/dev/null; echo timeout >&2
    fi
}} | {{ head -c {MAX_OUTPUT}; [ "$(wc -c)" = 0 ] || printf '\\n(cut off here)\\n'; }}
"""


@dataclass(frozen=True)
class Outcome:
    output: str = ""
    # None if the command did not run to its end.
    status: int | None = None
    error: str | None = None


def run(site: Site, nodes: Sequence[Node], words: list[str], seconds: int) -> dict[str, Outcome]:
    """One word is a shell line, and several are a program with its arguments."""
    argv = words if words[1:] else ["sh", "-c", words[0]]
    limit = seconds + _GRACE_SECONDS + 15
    request = {"command": shlex.join(["sh", "-c", _RUN, str(seconds), *argv]), "timeout": limit}
    names = [node.name for node in nodes]
    waiting = Waiting(names, site.progress)
    waiting.begin("exec", names)

    def run_on(node: Node) -> Outcome:
        try:
            with site.shell(node) as channel:
                return _outcome(seconds, *channel.ask("shell", request, limit))
        except RackwrightError as error:
            return Outcome(error=error.cause)
        finally:
            waiting.busy.discard(node.name)

    with waiting.reported():
        return dict(zip(names, Pool(64).map(run_on, nodes), strict=True))


def _outcome(seconds: int, wrapper_status: int, output: str, report: str) -> Outcome:
    if wrapper_status == TIMED_OUT:
        return Outcome(error=f"timed out after {seconds} s, and could not be ended")
    match report.split()[-2:]:
        case [*_, "timeout"]:
            return Outcome(output, error=f"timed out after {seconds} s")
        case ["exit", status]:
            return Outcome(output, int(status), None if status == "0" else f"exit status {status}")
    return Outcome(output, error=f"it ended without an exit status {report}".strip())
