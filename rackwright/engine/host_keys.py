"""The known_hosts file beside the inventory. Every connection compares the key first seen."""

import contextlib
import functools
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gevent.lock import Semaphore
from paramiko import HostKeys, PKey, SSHException
from paramiko.hostkeys import HostKeyEntry, InvalidHostKey

from rackwright.common.errors import RackwrightError
from rackwright.engine import pyinfra_internals


@dataclass(frozen=True)
class KnownHost:
    """One node's entry in the file, which may not be there yet."""

    file: Path
    address: str
    port: int
    may_enrol: bool

    @property
    def name(self) -> str:
        return self.address if self.port == 22 else f"[{self.address}]:{self.port}"

    @property
    def removal_command(self) -> str:
        """The command that removes every line of this node, hashed ones too."""
        return shlex.join(("ssh-keygen", "-R", self.name, "-f", str(self.file)))

    def remember(self, key: PKey) -> None:
        """Adds a new key to pyinfra's copy of the file.

        pyinfra reads the file once, and would enrol whatever key each later connection shows.
        """
        if self.may_enrol and not self._is_known:
            self._loaded.add(self.name, key.get_name(), key)

    def one_at_a_time(self) -> contextlib.AbstractContextManager[Any]:
        """Connections go one at a time until one has enrolled the key."""
        return contextlib.nullcontext() if self._is_known else _first_contact(self)

    @property
    def _loaded(self) -> HostKeys:
        return pyinfra_internals.cached_host_keys(self.file)

    @property
    def _is_known(self) -> bool:
        return self._loaded.lookup(self.name) is not None


@functools.cache
def prepare(file: Path) -> None:
    """Refuses a file with a damaged line, and ends an unfinished last line.

    pyinfra drops all that follows a damaged line, and would enrol those nodes anew.
    """
    data = file.read_bytes() if file.exists() else b""
    for number, line in enumerate(data.splitlines(), 1):
        try:
            if (text := line.decode().strip()) and not text.startswith("#"):
                HostKeyEntry.from_line(text)
        except (InvalidHostKey, SSHException, ValueError):
            cause = f"{file}:{number}: this line is not a plain host key"
            raise RackwrightError(cause, "mend or delete that line") from None
    if data and not data.endswith(b"\n"):
        # The next key would be appended to the last line. A read-only file gets no next key.
        with contextlib.suppress(OSError), file.open("ab") as stream:
            stream.write(b"\n")


@functools.cache
def _first_contact(_: KnownHost) -> Any:
    """The lock for the first connection to a host. The cache makes it one lock for each host."""
    return Semaphore()
