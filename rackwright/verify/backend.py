"""A testinfra backend over the deploy's own connection: the same login, host keys and sudo."""

from typing import Any

from testinfra.backend.base import BaseBackend, CommandResult
from testinfra.host import Host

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


def host_on(channel: Channel) -> Host:
    backend = AgentBackend(channel)
    host = Host(backend)
    backend.set_host(host)
    return host
