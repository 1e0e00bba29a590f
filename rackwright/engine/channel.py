"""One root agent that stays open on a node, so that a command costs neither a login nor a sudo."""

import base64
import contextlib
import shlex
from typing import Any, BinaryIO

from paramiko import SSHException
from pyinfra.api.host import Host

from rackwright.engine import access, wire
from rackwright.engine.connecting import UnreachableError
from rackwright.engine.text import printable
from rackwright.errors import RackwrightError

COMMAND_SECONDS = 90
_CHUNK = 2**20


class Channel:
    def __init__(self, host: Host, sudo_password: str | None) -> None:
        self.name = host.name
        command = f"sh -c {shlex.quote(wire.command(bool(sudo_password)))}"
        self._input, self._output, _ = access.client_of(host).exec_command(
            command, timeout=2 * COMMAND_SECONDS
        )
        self._input.write(wire.greeting(sudo_password))

    def ask(self, verb: str, request: dict[str, Any], seconds: int = COMMAND_SECONDS) -> Any:
        try:
            self._output.channel.settimeout(seconds + COMMAND_SECONDS)
            self._input.write(wire.request_line(verb, request))
            self._input.flush()
            return wire.read_reply(self._output)
        except (OSError, EOFError, SSHException) as error:
            cause = f"the connection to {self.name} was lost: {str(error) or type(error).__name__}"
            raise UnreachableError(cause, "run the command again") from None

    def run(self, purpose: str, *argv: str, stdin: str = "", seconds: int = COMMAND_SECONDS) -> str:
        """The command's output. ``purpose`` completes "could not ..." if it fails."""
        request = {"command": f"exec {shlex.join(argv)}", "timeout": seconds, "stdin": stdin}
        status, output, errors = self.ask("shell", request, seconds)
        if status:
            said = "\n".join((errors.strip() or output.strip()).splitlines()[-12:])
            raise RackwrightError(
                f"could not {purpose} on {self.name}: {printable(said)}",
                "mend that, and run the command again",
            )
        return str(output)

    def download(self, path: str, target: BinaryIO) -> None:
        while data := self.ask("send", {"path": path, "offset": target.tell(), "size": _CHUNK}):
            target.write(base64.b64decode(data))

    def upload(self, source: BinaryIO, path: str) -> None:
        offset = 0
        while data := source.read(_CHUNK):
            text = base64.b64encode(data).decode()
            self.ask("receive", {"path": path, "offset": offset, "data": text})
            offset += len(data)

    def close(self) -> None:
        """Or paramiko does it while Python exits, when gevent can no longer take its locks."""
        with contextlib.suppress(OSError, EOFError):
            self._input.close()
        del self._input, self._output
