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


def wait_until_back(host: Host, old_boot_id: str, read_boot: Callable[[], Boot]) -> None:
    """Returns once the host has finished a new boot, and leaves it connected.

    ``read_boot`` is called after each new login. It may raise RackwrightError.
    """
    deadline = time.monotonic() + RETURN_SECONDS
    last_refusal = ""
    while True:
        pyinfra_internals.client_of(host).close()
        try:
            connecting.connect(host)
            boot = read_boot()
        except connecting.UnreachableError:
            pass
        except RackwrightError as error:
            # A node may refuse logins while it boots, so this matters only if it lasts.
            last_refusal = f": {error.cause}"
        else:
            if boot.boot_id != old_boot_id and not boot.is_booting:
                return
        if time.monotonic() > deadline:
            raise NotBackError(
                f"has not come back {RETURN_SECONDS // 60} minutes after its reboot{last_refusal}",
                "look at its console",
            )
        time.sleep(POLL_SECONDS)
