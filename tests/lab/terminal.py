"""Runs a command at a terminal of its own, and types to it."""

import contextlib
import os
import pty
import select
import subprocess
import termios

_PATIENCE = 600


class Terminal:
    def __init__(self, process, ours):
        self._process, self._ours, self._unread = process, ours, ""

    def read_until(self, text):
        while text not in self._unread:
            assert self._read_more(), f"it never printed {text!r}:\n{self._unread}"
        before, _, self._unread = self._unread.partition(text)
        return before

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def resize(self, rows, columns):
        termios.tcsetwinsize(self._ours, (rows, columns))

    def wait(self):
        while self._read_more():
            pass
        assert "Traceback" not in self._unread, self._unread
        return self._process.wait(_PATIENCE)

    def _read_more(self):
        # Reading fails once the command has closed its side.
        with contextlib.suppress(OSError):
            if select.select([self._ours], [], [], _PATIENCE)[0]:
                self._unread += os.read(self._ours, 65536).decode(errors="replace")
                return True
        return False


@contextlib.contextmanager
def terminal(*argv, env=os.environ):
    ours, theirs = pty.openpty()
    variables = {name: value for name, value in env.items() if name not in ("LINES", "COLUMNS")}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(["setsid", "--ctty", *argv], env=variables, **streams) as process:
        os.close(theirs)
        try:
            yield Terminal(process, ours)
        finally:
            process.kill()
            os.close(ours)
