"""The one pyinfra fact that reads a host."""

import contextlib
import functools
from typing import Any

from pyinfra.api.command import StringCommand
from pyinfra.api.facts import FactBase
from pyinfra.api.host import Host

from rackwright.common.errors import RackwrightError
from rackwright.engine import access, connecting, package_trial, planning, wire
from rackwright.engine.session import Session
from rackwright.engine.transport import BROKEN
from rackwright.rolekit.installing import INSTALL_SECONDS
from rackwright.rolekit.observed import Blocker, Observed

# The last batch of a deploy that was killed may be a long installation.
EARLIER_BATCH_SECONDS = 7200
PROBE_SECONDS = 30


class AgentOutput(FactBase[list[str]]):
    """What the agent answers to the request on its standard input."""

    def command(self, has_password: bool) -> str:
        return wire.command(has_password)

    def process(self, output: list[str]) -> list[str]:
        return output


def read_state(session: Session, host: Host, look_for_blockers: bool = True) -> None:
    """Reads the host and plans its changes anew. A reading that fails becomes its only blocker."""
    run = session.run_for(host.name)
    run.package_findings = ""
    try:
        observed = _read(session, host)
        session.observe(run, observed, look_for_blockers)
        if not look_for_blockers:
            return
        # Only the plan tells whether anything is to be installed, and from where.
        shell = functools.partial(_run_trial, session, host)
        run.package_findings = package_trial.findings(
            session.cluster, run.blueprint, observed, run.planned, shell
        )
        if run.package_findings:
            session.observe(run, observed, look_for_blockers)
    except RackwrightError as error:
        run.planned, run.blockers = [], [Blocker(error.cause, error.fix)]


def _run_trial(session: Session, host: Host, script: str) -> tuple[int, str, str]:
    request = {"command": script, "timeout": INSTALL_SECONDS}
    status, output, errors = _ask(session, host, "shell", request, INSTALL_SECONDS + PROBE_SECONDS)
    return status, output, errors


def _read(session: Session, host: Host) -> Observed:
    """Asks again for as long as the agent says that an earlier deploy is still at work."""
    seconds = max(PROBE_SECONDS, access.timeout_of(host))
    request = planning.read_request(session.run_for(host.name).blueprint, seconds)
    for attempt in range(EARLIER_BATCH_SECONDS // seconds + 1):
        # The agent's own limits add up to less. This one is for a call that hangs in the kernel.
        if (reply := _ask(session, host, "read", request, 15 * seconds)) is not None:
            return Observed.from_reply(reply)
        if attempt == 0:
            session.progress(f"{host.name}: waiting for an earlier deploy's last changes")
    raise RackwrightError(
        f"an earlier deploy has been at work here for over {EARLIER_BATCH_SECONDS // 60} minutes",
        "see with `lslocks` which process holds /var/lib/rackwright, and what it waits for",
    )


def _ask(session: Session, host: Host, verb: str, request: dict[str, Any], seconds: int) -> Any:
    with connecting.limited(host, seconds):
        lines = host.get_fact(
            AgentOutput,
            has_password=bool(session.sudo_password),
            _ignore_errors=True,
            **agent_arguments(session, verb, request),
        )
        if not lines:
            # sshd refuses an expired password on standard error, which a fact drops.
            with contextlib.suppress(*BROKEN):
                lines = host.run_shell_command(StringCommand("true"), _timeout=30)[1].stderr_lines
        return wire.read_reply(lines or ())


def agent_arguments(session: Session, verb: str, request: dict[str, Any]) -> dict[str, Any]:
    greeting = wire.greeting(session.sudo_password, only_reads=verb == "read")
    stdin = greeting + wire.request_line(verb, request)
    return {"_stdin": wire.Hidden(stdin), "_sudo": False}
