"""Talks to the nodes' BMCs, from a controller."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple, Protocol

PASSWORD = Path("/etc/rackwright/bmc-password")
MOST_EVENTS = 20


class BmcError(Exception):
    """The message completes "its BMC ..."."""


class Event(NamedTuple):
    # By this machine's clock, since a BMC's is often wrong. None if the BMC did not know the time.
    time: float | None
    text: str


class Client(Protocol):
    def power(self) -> str:
        """Returns "on" or "off", or a word such as "poweringon" in between."""

    def order(self, what: str) -> None:
        """Takes "on", "off" or "restart". It returns before the power has changed."""

    def events(self) -> list[Event]:
        """The last entries of the hardware's log, the oldest first."""
