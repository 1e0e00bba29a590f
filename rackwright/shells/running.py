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
# A command that ignores SIGTERM at its time limit is killed this much later.
_GRACE_SECONDS = 3
_KILLED = 137
# The output is cut on the node, so that no command can fill a memory. Standard error carries only
# the exit status, and the seconds that the command took.
_RUN = f"""
started=$(date +%s)
{{ timeout -k {_GRACE_SECONDS} "$0" "$@" 2>&1; echo $? $(($(date +%s) - started)) >&2; }} |
    {{ head -c {MAX_OUTPUT}; [ "$(wc -c)" = 0 ] || printf '\\n(cut off here)\\n'; }}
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
    limit = seconds + 2 * _GRACE_SECONDS
    request = {"command": shlex.join(["sh", "-c", _RUN, str(seconds), *argv]), "timeout": limit}
    names = [node.name for node in nodes]
    waiting = Waiting(names, site.progress)
    waiting.phase, waiting.busy = "exec", set(names)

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
        cause = "it is stuck, or has left a program running whose output is not redirected"
        return Outcome(error=f"timed out after {seconds} s: {cause}")
    last_words = report.split()[-2:]
    if len(last_words) < 2 or not all(map(str.isdigit, last_words)):
        return Outcome(output, error="it ended without an exit status")
    status, took = map(int, last_words)
    if status in (TIMED_OUT, _KILLED) and took >= seconds:
        return Outcome(output, error=f"timed out after {seconds} s")
    return Outcome(output, status, f"exit status {status}" if status else None)
