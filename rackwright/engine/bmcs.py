"""Asks the nodes' BMCs through a controller, since the admin's machine seldom reaches them."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from rackwright.engine.channel import Channel
from rackwright.model.bmc import BMC_PROGRAM

# The program's own limits are shorter.
_SECONDS = 200
_IF_DEPLOYED = (
    '[ -x "$0" ] || { echo "bmc: is not deployed here yet" >&2; exit 1; }; exec "$0" "$@"'
)


@dataclass(frozen=True)
class BmcAnswer:
    # "on", "off", or a word for a state in between. It is None if there is an error.
    power: str | None
    # This and `events_error` complete "its BMC ...".
    error: str
    # Each has a `time`, which may be None, and a `text`. The oldest comes first.
    events: list[dict[str, Any]] = field(default_factory=list)
    events_error: str = ""


def ask(
    controller: Channel, action: str, names: Sequence[str], *flags: str
) -> dict[str, BmcAnswer]:
    """``action`` is status, events, on, off or cycle."""
    if not names:
        return {}
    said = controller.run("ask the BMCs", *_argv(action, *flags, *names), seconds=_SECONDS)
    return {name: BmcAnswer(**answer) for name, answer in json.loads(said).items()}


def switch_itself(controller: Channel, action: str) -> None:
    """The delay lets the controller reply before its own power goes."""
    later = ("systemd-run", "--on-active=5", "--timer-property=AccuracySec=1")
    controller.run("switch the power", *later, BMC_PROGRAM, action, controller.name)


def console_script(name: str) -> str:
    """A shell line for a terminal on the controller."""
    return shlex.join(("exec", *_argv("console", name)))


def _argv(*words: str) -> tuple[str, ...]:
    return ("sh", "-c", _IF_DEPLOYED, BMC_PROGRAM, *words)
