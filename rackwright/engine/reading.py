"""The one pyinfra fact that reads a host."""

import contextlib
from typing import Any

from paramiko import SSHException
from pyinfra.api.command import StringCommand
from pyinfra.api.facts import FactBase
from pyinfra.api.host import Host

from rackwright.engine import access, package_trial, planning, wire
from rackwright.engine.session import Session
from rackwright.errors import RackwrightError
from rackwright.installing import INSTALL_SECONDS
from rackwright.observed import Blocker, Observed

# Long enough to wait for the last batch of a deploy that was killed.
COMMAND_SECONDS = 7200
PROBE_SECONDS = 30


class AgentOutput(FactBase[list[str]]):
    """What the agent answers to the request on its standard input."""

    def command(self, has_password: bool) -> str:
        return wire.command(has_password)

    def process(self, output: list[str]) -> list[str]:
        return output


def read_state(session: Session, host: Host, look_for_blockers: bool = True) -> None:
    run = session.run_for(host.name)
    run.package_findings = ""
    try:
        request = planning.read_request(run.blueprint, max(PROBE_SECONDS, access.patience(host)))
        observed = Observed.from_reply(_ask(session, host, "read", request))
        session.observe(run, observed, look_for_blockers)
        # Only the plan tells whether anything is to be installed, and from where.
        script = look_for_blockers and package_trial.script(run.blueprint, observed, run.planned)
        if script:
            ending = _ask(session, host, "shell", {"command": script, "timeout": INSTALL_SECONDS})
            run.package_findings = package_trial.findings(*ending)
            session.observe(run, observed, look_for_blockers)
    except RackwrightError as error:
        run.planned, run.blockers = [], [Blocker(error.cause, error.fix)]


def _ask(session: Session, host: Host, verb: str, request: dict[str, Any]) -> Any:
    lines = host.get_fact(
        AgentOutput,
        has_password=bool(session.sudo_password),
        _ignore_errors=True,
        **agent_arguments(session, verb, request),
    )
    if not lines:
        # sshd refuses an expired password on standard error, which a fact drops.
        with contextlib.suppress(OSError, EOFError, SSHException):
            lines = host.run_shell_command(StringCommand("true"), _timeout=30)[1].stderr_lines
    return wire.read_reply(lines or ())


def agent_arguments(session: Session, verb: str, request: dict[str, Any]) -> dict[str, Any]:
    stdin = wire.greeting(session.sudo_password) + wire.request_line(verb, request)
    return {"_stdin": wire.Hidden(stdin), "_timeout": COMMAND_SECONDS, "_sudo": False}
