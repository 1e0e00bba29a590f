"""The one way to reboot a node: order it, and log in again until the node has booted.

`deploy --reboot`, `upgrade` and `maintenance` all come here, once the node is drained and idle.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

from pyinfra.api.host import Host

from rackwright.common.errors import RackwrightError
from rackwright.engine import connecting, pyinfra_internals

# The delay lets the agent reply before the connection goes.
ORDER = ("systemd-run", "--on-active=5", "systemctl", "reboot")
POLL_SECONDS = 15
RETURN_SECONDS = 1800


class Boot(NamedTuple):
    """A node's current boot, as the agent reads it."""

    boot_id: str
    is_booting: bool


class NotBackError(RackwrightError):
    """The cause is a sentence that lacks its subject, the node."""


class Rescue(NamedTuple):
    """What to do, once, about a node that is still silent after so many seconds."""

    seconds: int
    power_cycle: Callable[[], None]


def wait_until_back(
    host: Host, old_boot_id: str, read_boot: Callable[[], Boot], rescue: Rescue | None = None
) -> None:
    """Returns once the host has finished a new boot, and leaves it connected.

    ``read_boot`` is called after each new login. It and the rescue may raise RackwrightError.
    """
    # A node that has answered is timed from then on, so that no slow boot is cut short.
    last_answer = time.monotonic()
    limit = max(RETURN_SECONDS, 2 * rescue.seconds if rescue else 0)
    deadline, after, remark = last_answer + limit, "its reboot", ""
    while True:
        pyinfra_internals.client_of(host).close()
        try:
            connecting.connect(host)
            boot = read_boot()
        except connecting.UnreachableError:
            pass
        except RackwrightError as error:
            # A node may refuse logins while it boots, so this matters only if it lasts.
            last_answer, remark = time.monotonic(), f": {error.cause}"
        else:
            last_answer = time.monotonic()
            if boot.boot_id != old_boot_id and not boot.is_booting:
                return
        if rescue and time.monotonic() > last_answer + rescue.seconds:
            try:
                rescue.power_cycle()
            except RackwrightError as error:
                # The admin's own network may be away, so this is tried again, though not at once.
                last_answer, remark = time.monotonic(), f", and no power cycle: {error.cause}"
            else:
                rescue, deadline = None, time.monotonic() + limit
                after, remark = "a power cycle", ""
        if time.monotonic() > deadline:
            cause = f"has not come back {limit // 60} minutes after {after}{remark}"
            raise NotBackError(cause, "look at its console")
        time.sleep(POLL_SECONDS)
