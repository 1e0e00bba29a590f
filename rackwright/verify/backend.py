"""A testinfra backend over the deploy's own connection: the same login, host keys and sudo."""

from typing import Any

from testinfra.backend.base import BaseBackend, CommandResult
from testinfra.host import Host

from rackwright.agent.system import NO_ANSWER, TIMED_OUT
from rackwright.common.errors import RackwrightError
from rackwright.engine.channel import COMMAND_SECONDS, Channel


class AgentBackend(BaseBackend):
    NAME = "rackwright"

    def __init__(self, channel: Channel) -> None:
        super().__init__(channel.name)
        self._encoding = "utf-8"
        self._channel = channel

    def run(self, command: str, *args: str, **kwargs: Any) -> CommandResult:
        command, seconds = self.get_command(command, *args), kwargs.get("seconds", COMMAND_SECONDS)
        request = {"command": command, "timeout": seconds}
        status, output, errors = self._channel.ask("shell", request, seconds)
        return self.result(status, command.encode(), output.encode(), errors.encode())


class CheckBackend(AgentBackend):
    """A backend that raises on a timeout, which a check would otherwise take for an answer."""

    def run(self, command: str, *args: str, **kwargs: Any) -> CommandResult:
        result = super().run(command, *args, **kwargs)
        # A check's own timeout(1) exits with the same status, but without the agent's words.
        if result.rc == TIMED_OUT and result.stderr.startswith(NO_ANSWER):
            raise RackwrightError(
                f"not checked, because a command timed out: {result.stderr}",
                "see whether the node is overloaded or a disk hangs, and verify again",
            )
        return result


def host_on(channel: Channel, kind: type[AgentBackend] = AgentBackend) -> Host:
    """A testinfra host whose commands run over this channel."""
    backend = kind(channel)
    host = Host(backend)
    backend.set_host(host)
    return host
