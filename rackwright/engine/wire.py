"""How the agent is started on a node, and how its replies are read.

pyinfra's own sudo support puts the password into the remote command line. Here it travels on
standard input, ahead of the agent's source and the request.
"""

import functools
import json
import shlex
from collections.abc import Iterable
from typing import Any

from rackwright import agent
from rackwright.agent.serving import REPLY
from rackwright.common.errors import RackwrightError, printable
from rackwright.rolekit.templates import beside

_SOURCE = "rackwright-agent "
_MODULES = ("system", "header", "hardware", "reading", "applying", "history", "serving")
_NOT_FOR_READING = ("applying", "history")
# Skips the password's line where sudo did not ask for it, and Python's slow tidying at exit.
# It is one line with no "!", because the login shell reads it first, and that may be csh.
_BOOTSTRAP = (
    "import sys,os,json;"
    f"line=next(l for l in sys.stdin if l.startswith({json.dumps(_SOURCE)}));"
    '[exec(compile(source,name,"exec"),vars(sys.modules.setdefault(name,type(sys)(name))))'
    f" for name,source in json.loads(line[{len(_SOURCE)}:])];"
    f'sys.modules["{agent.__name__}.{_MODULES[-1]}"].serve();os._exit(0)'
)
# A login script may put another Python first, such as conda's, or hand it other libraries.
_ENVIRONMENT = 'export LC_ALL=C PATH="/usr/bin:/bin:$PATH"; unset LD_LIBRARY_PATH LD_PRELOAD'

_SUDO_FIX = "use --ask-sudo-password, or store it with `rackwright secrets set sudo_password`"
_NOT_A_SUDOER = "this account may not use sudo"
_SUDOER_FIX = "add it to the group sudo or wheel, or log in as root"
# What the node prints when the agent cannot start, with the cause and the fix of each.
_REFUSALS = (
    ("password is required", "sudo asks for a password", _SUDO_FIX),
    ("authentication is required", "sudo asks for a password", _SUDO_FIX),
    ("try again", "sudo refused the password", _SUDO_FIX),
    (
        "must have a tty",
        "sudo insists on a terminal",
        "with visudo, add the line `Defaults:ACCOUNT !requiretty` for this account",
    ),
    (
        "password has expired",
        "this account's password has expired",
        "log in to the node once with ssh, and choose a new one",
    ),
    ("sudoers", _NOT_A_SUDOER, _SUDOER_FIX),
    ("I'm afraid I can't do that", _NOT_A_SUDOER, _SUDOER_FIX),  # sudo-rs, on Ubuntu 26.04
    ("sudo: not found", "sudo is not installed", "install it, or log in as root"),
    ("sudo: command not found", "sudo is not installed", "install it, or log in as root"),
    ("python3: not found", "Python 3 is not installed", "install the package python3"),
    ("python3: command not found", "Python 3 is not installed", "install the package python3"),
)


class NoReplyError(RackwrightError):
    """The output ended before the agent had replied."""


class Hidden(str):
    """Text that pyinfra can send but cannot print, however verbose it is."""

    def __repr__(self) -> str:
        return "<hidden>"

    __str__ = __repr__

    def __format__(self, _spec: str) -> str:
        return "<hidden>"


def command(has_password: bool) -> str:
    """The shell line that starts the agent as root."""
    sudo = "sudo -k -S -p ''" if has_password else "sudo -n"
    # The exit status is always 0, or pyinfra would prompt for a password of its own accord.
    return (
        f"{_ENVIRONMENT}; exec 2>&1; set -- python3 -I -S -c {shlex.quote(_BOOTSTRAP)}; "
        f'[ "$(id -u)" = 0 ] || set -- {sudo} "$@"; "$@"; exit 0'
    )


def greeting(password: str | None, only_reads: bool = False) -> str:
    """What a new agent is sent first: the password for sudo, and its own source."""
    return (password + "\n" if password else "") + _source_line(only_reads)


def request_line(verb: str, request: dict[str, Any]) -> str:
    return json.dumps([verb, request]) + "\n"


def read_reply(lines: Iterable[str]) -> Any:
    """The agent's next result. Raises RackwrightError if it did not start or did not finish."""
    noise = []
    for line in lines:
        if line.startswith(REPLY):
            try:
                reply = json.loads(line.removeprefix(REPLY))
            except ValueError:
                break  # The connection broke in the middle of the line.
            if "error" in reply:
                raise RackwrightError(reply["error"], "mend that on the node, and try again")
            return reply["result"]
        noise.append(line.strip())
    said = printable("\n".join(filter(None, noise[-10:])))
    for symptom, cause, fix in _REFUSALS:
        if symptom in said:
            raise RackwrightError(cause, fix)
    raise NoReplyError(
        f"the node gave no answer: {said or 'the connection closed'}",
        "check that the node is up and that this account gets a shell: `ssh NODE echo ok` has to "
        "print ok, so a login script may read input or start another shell only at a terminal",
    )


@functools.cache
def _source_line(only_reads: bool) -> str:
    names = [name for name in _MODULES if not (only_reads and name in _NOT_FOR_READING)]
    modules = [(f"{agent.__name__}.{m}", beside(agent.__file__, f"{m}.py")) for m in names]
    return _SOURCE + json.dumps(modules) + "\n"
