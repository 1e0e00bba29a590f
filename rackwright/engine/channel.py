"""One root agent that stays open on a node, so that a command costs neither a login nor a sudo."""

import base64
import contextlib
import shlex
from collections.abc import Iterator
from typing import Any, BinaryIO

from gevent.lock import Semaphore
from pyinfra.api.host import Host

from rackwright.common.errors import RackwrightError, printable
from rackwright.engine import connecting, pyinfra_internals, wire
from rackwright.engine.transport import BROKEN

COMMAND_SECONDS = 90
_CHUNK = 2**20


class Channel:
    def __init__(self, host: Host, sudo_password: str | None) -> None:
        self.name, self._host = host.name, host
        self._failure: RackwrightError | None = None
        # Greenlets may share a channel, and the agent answers one request at a time.
        self._turn = Semaphore()
        command = f"sh -c {shlex.quote(wire.command(bool(sudo_password)))}"
        with self._within(2 * COMMAND_SECONDS):
            self._input, self._output, _ = pyinfra_internals.client_of(host).exec_command(command)
            self._input.write(wire.greeting(sudo_password))

    def ask(self, verb: str, request: dict[str, Any], seconds: int = COMMAND_SECONDS) -> Any:
        with self._turn, self._within(seconds + COMMAND_SECONDS):
            self._input.write(wire.request_line(verb, request))
            self._input.flush()
            return wire.read_reply(self._output)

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
        """Frees the streams now. While Python exits, gevent can no longer take their locks."""
        with contextlib.suppress(*BROKEN):
            self._input.close()
        del self._input, self._output

    @contextlib.contextmanager
    def _within(self, seconds: int) -> Iterator[None]:
        """Limits one exchange. No other follows a failed one, whose late reply it would get."""
        if self._failure:
            raise self._failure
        try:
            with connecting.limited(self._host, seconds):
                yield
        except connecting.UnreachableError as error:
            self._failure = error
            raise
