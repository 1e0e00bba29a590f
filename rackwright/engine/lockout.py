"""A change to sshd, PAM or the firewall stands only once a new login has got through it."""

import contextlib
import shlex
import time
from collections.abc import Callable, Iterator

from pyinfra.api.host import Host

from rackwright.common.errors import RackwrightError
from rackwright.engine import connecting, pyinfra_internals
from rackwright.engine.changes import Change, Comparison, encoded, run
from rackwright.rolekit.resources import Block, File, Phase, Service
from rackwright.rolekit.templates import shipped

# Exists from the change until it is kept or undone.
UNDO = "/var/lib/rackwright/access/undo"
UNDO_SECONDS = 180


def step(verb: str, *arguments: str, stdin: str = "") -> Change:
    """Runs files/undo-access.sh: "arm" sets the timer that undoes, "keep" or "undo" ends it."""
    argv = ("sh", "-c", shipped("undo-access.sh"), "-", verb, *arguments)
    steps = [run(*argv, stdin=encoded(stdin.encode()))]
    summary = f"{verb} the change to logins"
    # A timer that a killed deploy has left is stopped first of all.
    phase = Phase.ACCESS if verb == "arm" else Phase.IDS
    return Change(phase, "", summary, "a change to logins is unconfirmed", steps, bookkeeping=True)


def steps_before(comparison: Comparison, others: list[Change]) -> Iterator[Change]:
    """Steps that must run before the other changes of their phase."""
    if UNDO in comparison.observed.paths:
        # A deploy was killed before it could log in again, which this one has now done.
        yield step("keep")
    if not any(change.phase is Phase.ACCESS for change in others):
        return
    blueprint = comparison.blueprint
    files: list[tuple[str, File | Block]] = [*blueprint.of_type(File), *blueprint.of_type(Block)]
    paths = [file.path for _, file in files if file.phase is Phase.ACCESS]
    running = {name for name, unit in comparison.observed.units.items() if unit.active}
    # The commands that make the daemons read the old files again after an undo.
    restart = ""
    for _, service in blueprint.of_type(Service):
        if service.phase is Phase.ACCESS:
            stays = service.site_owned or service.unit in running
            verb = "try-reload-or-restart" if stays else "stop"
            restart += f"systemctl {verb} {shlex.quote(service.unit)}\n"
    yield step("arm", str(UNDO_SECONDS), *paths, stdin=restart)


def logs_in_anew(host: Host, confirm: Callable[[], bool]) -> bool:
    """Runs ``confirm`` over a new connection. If that fails, the host keeps its old one."""
    old = pyinfra_internals.client_of(host)
    # Few tries: sshd shuts out an address that keeps failing.
    for pause in (0, 3, 10):
        time.sleep(pause)
        with contextlib.suppress(RackwrightError):
            connecting.connect(host)
            if confirm():
                old.close()
                return True
        if (new := pyinfra_internals.client_of(host)) is not old:
            new.close()
    pyinfra_internals.put_back_client(host, old)
    return False
