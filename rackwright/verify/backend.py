"""A testinfra backend over the deploy's own connection: the same login, host keys and sudo."""

import contextlib
import shlex
from collections.abc import Iterator
from typing import Any

from pyinfra.api.host import Host as PyinfraHost
from testinfra.backend.base import BaseBackend, CommandResult
from testinfra.host import Host

from rackwright.engine import access, wire

COMMAND_SECONDS = 90


class AgentBackend(BaseBackend):
    """Keeps one root agent open, so that a command costs neither a login nor a sudo."""

    NAME = "rackwright"

    def __init__(self, host: PyinfraHost, sudo_password: str | None) -> None:
        super().__init__(host.name)
        self._encoding = "utf-8"
        command = f"sh -c {shlex.quote(wire.command(bool(sudo_password)))}"
        self._input, self._output, _ = access.client_of(host).exec_command(
            command, timeout=2 * COMMAND_SECONDS
        )
        self._input.write(wire.greeting(sudo_password))

    def run(self, command: str, *args: str, **kwargs: Any) -> CommandResult:
        command = self.get_command(command, *args)
        request = {"command": command, "timeout": kwargs.get("seconds", COMMAND_SECONDS)}
        self._output.channel.settimeout(request["timeout"] + COMMAND_SECONDS)
        self._input.write(wire.request_line("shell", request))
        self._input.flush()
        status, output, errors = wire.read_reply(self._output)
        return self.result(status, command.encode(), output.encode(), errors.encode())

    def close(self) -> None:
        """Or paramiko does it while Python exits, when gevent can no longer take its locks."""
        with contextlib.suppress(OSError, EOFError):
            self._input.close()
        del self._input, self._output


@contextlib.contextmanager
def connect(host: PyinfraHost, sudo_password: str | None) -> Iterator[Host]:
    backend = AgentBackend(host, sudo_password)
    checked = Host(backend)
    backend.set_host(checked)
    with contextlib.closing(backend):
        yield checked
