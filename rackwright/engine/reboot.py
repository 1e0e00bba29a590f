"""Reboots a host, when the admin has asked: drain, wait, reboot, and return to service."""

import time
from collections.abc import Callable, Iterator

from pyinfra.api.host import Host

from rackwright.common.errors import RackwrightError
from rackwright.engine import connecting, pyinfra_internals
from rackwright.engine.session import HostRun

POLL_SECONDS = 15
RETURN_SECONDS = 1800


def reboot(
    host: Host,
    run: HostRun,
    read: Callable[[], None],
    send: Callable[[int], bool],
    progress: Callable[[str], None],
) -> bool:
    """``send`` applies the first (drain) or second (reboot) change of the phase.

    The waiting happens here and not on the node, so a deploy that is killed never reboots later.
    """
    if not send(0):
        return False
    told = None
    for _ in _every(POLL_SECONDS):
        read()
        if run.blockers or run.observed is None:
            return False
        if not run.observed.job_ids:
            break
        if told != (told := ", ".join(run.observed.job_ids)):
            progress(f"{host.name} is draining: waiting for job {told}")
    assert run.observed is not None
    old_boot = run.observed.boot_id
    if not send(1):
        return False

    refusal = ""
    for waited in _every(POLL_SECONDS):
        run.blockers = []
        pyinfra_internals.client_of(host).close()
        try:
            connecting.connect(host)
        except connecting.UnreachableError:
            pass
        except RackwrightError as error:
            # While a node boots, it may refuse logins.
            refusal = f": {error.cause}"
        else:
            read()
        if run.observed.boot_id != old_boot and not run.observed.is_booting:
            break
        if waited > RETURN_SECONDS:
            run.failure = f"it has not come back {RETURN_SECONDS // 60} minutes after its reboot"
            run.failure += refusal
            return False
    if run.reboot_reason:
        run.failure = f"after the reboot, still {run.reboot_reason}"
    return not run.failure


def _every(seconds: int) -> Iterator[float]:
    started = time.monotonic()
    while True:
        yield time.monotonic() - started
        time.sleep(seconds)
