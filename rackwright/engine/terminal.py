"""Joins the admin's terminal to a shell on a node, over the deploy's own connection."""

import contextlib
import os
import select
import shlex
import shutil
import sys
import termios
import tty
from collections.abc import Iterator
from typing import Any

from pyinfra.api.host import Host

from rackwright.common.errors import RackwrightError, printable
from rackwright.engine import connecting, pyinfra_internals
from rackwright.engine.channel import COMMAND_SECONDS
from rackwright.engine.transport import BROKEN

_LOGIN_SHELL = 'cd; exec "${SHELL:-sh}" -l'
_PROMPT, _READY = "rackwright-password", "rackwright-ready"
# What ssh exits with when the connection breaks.
_LOST = 255


def open_shell(host: Host, as_root: bool, sudo_password: str | None, script: str = "") -> int:
    """Returns the shell's exit status. With a script, root runs that and no login shell."""
    script = script or _LOGIN_SHELL
    with connecting.limited(host, COMMAND_SECONDS):
        remote = pyinfra_internals.client_of(host).get_transport().open_session()
        remote.get_pty(os.environ.get("TERM", "dumb"), *shutil.get_terminal_size())
        if not as_root:
            remote.invoke_shell()
        elif sudo_password:
            remote.exec_command(_as_root(f"-p {_PROMPT}", f"printf {_READY}; {script}"))
            _answer_sudo(remote, sudo_password)
        else:
            # If sudo wants a password, the admin types it.
            remote.exec_command(_as_root("", script))
    with _raw_terminal(), contextlib.suppress(*BROKEN):
        _relay(remote)
    status: int = remote.recv_exit_status()
    return _LOST if status < 0 else status


def _as_root(options: str, script: str) -> str:
    line = f'[ "$(id -u)" = 0 ] || set -- sudo -H {options}; exec "$@" sh -c {shlex.quote(script)}'
    return shlex.join(("sh", "-c", line))


def _answer_sudo(remote: Any, password: str) -> None:
    """Sends the password only at sudo's prompt, where the terminal does not echo it."""
    seen, has_answered = b"", False
    while not seen.endswith(_READY.encode()):
        if not (byte := remote.recv(1)):
            said = printable(" ".join(seen.decode(errors="replace").split()))
            raise RackwrightError(f"sudo gave no shell: {said}", "mend that, or add --no-sudo")
        seen += byte
        if seen.endswith(_PROMPT.encode()):
            if has_answered:
                raise RackwrightError("sudo refused the password", "use --ask-sudo-password")
            remote.sendall(f"{password}\n".encode())
            seen, has_answered = b"", True


@contextlib.contextmanager
def _raw_terminal() -> Iterator[None]:
    """Passes every key on as it is typed, Ctrl-C too."""
    settings = termios.tcgetattr(sys.stdin)
    tty.setraw(sys.stdin, termios.TCSADRAIN)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSADRAIN, settings)


def _relay(remote: Any) -> None:
    keyboard, size = sys.stdin.fileno(), shutil.get_terminal_size()
    while True:
        ready, _, _ = select.select([remote, keyboard], [], [], 0.25)
        if (new_size := shutil.get_terminal_size()) != size:
            size = new_size
            remote.resize_pty(*size)
        if remote in ready:
            if not (output := remote.recv(65536)):
                return
            sys.stdout.buffer.write(output)
            sys.stdout.flush()
        if keyboard in ready:
            if not (keys := os.read(keyboard, 65536)):
                remote.close()
                return
            remote.sendall(keys)
