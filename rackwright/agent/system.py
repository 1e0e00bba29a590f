"""The manifest, the lock, atomic writes with their SELinux labels, and child processes."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import functools
import json
import os
import signal
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

STATE = Path("/var/lib/rackwright")
MANIFEST = STATE / "manifest.json"
# The exit statuses that timeout(1) and the shell use.
TIMED_OUT, COULD_NOT_RUN, NOT_INSTALLED = 124, 126, 127
NO_ANSWER = "no answer in"
SELINUX = Path("/sys/fs/selinux/enforce")


class AgentError(Exception):
    pass


def read_manifest() -> dict[str, Any]:
    try:
        manifest: dict[str, Any] = json.loads(MANIFEST.read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise AgentError(f"{MANIFEST} is damaged ({error}); delete it and deploy again") from None
    return manifest


class BusyError(AgentError):
    pass


@contextlib.contextmanager
def locked(exclusive: bool, seconds: float) -> Iterator[None]:
    """Locks the state folder. The next deploy waits here for a killed one's last batch."""
    if exclusive:
        STATE.mkdir(mode=0o700, exist_ok=True)
    elif not STATE.exists():
        yield
        return
    descriptor = os.open(STATE, os.O_RDONLY)
    kind = fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH
    deadline = time.monotonic() + seconds
    try:
        while True:
            try:
                fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise BusyError("another deploy is still at work on this node") from None
                time.sleep(0.1)
        yield
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def replacing(path: Path, data: bytes) -> Iterator[Path]:
    """Yields the new file, still private, and then puts it in place."""
    temporary = path.with_name(f".{path.name}.rackwright~")
    temporary.unlink(missing_ok=True)
    try:
        with os.fdopen(
            os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb"
        ) as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        yield temporary
        label_as(temporary, path)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def make_folders(path: Path) -> None:
    missing = [folder for folder in (path, *path.parents) if not folder.exists()]
    path.mkdir(parents=True, exist_ok=True)
    for folder in missing:
        label_as(folder, folder)


def label_as(new: Path, path: Path) -> None:
    """Under SELinux, gives a new file the label that the policy has for ``path``.

    It would otherwise keep the label of its folder, which a confined daemon may not accept.
    """
    if not SELINUX.exists():
        return
    import ctypes  # Only a node with SELinux pays for loading it.

    library, contexts = _file_contexts()
    label, place = ctypes.c_char_p(), bytes(path.parent.resolve() / path.name)
    if library.selabel_lookup_raw(contexts, ctypes.byref(label), place, new.stat().st_mode):
        if ctypes.get_errno() == errno.ENOENT:
            return  # The policy leaves this path's label open.
        raise AgentError(f"the SELinux label of {path} cannot be looked up")
    failed = library.lsetfilecon_raw(bytes(new), label)
    cause = ctypes.get_errno()
    library.freecon(label)
    # Some file systems, such as NFS, have one label for all their files.
    if failed and cause != errno.ENOTSUP:
        raise AgentError(f"{path} cannot be given its SELinux label: {os.strerror(cause)}")


@functools.cache
def _file_contexts() -> tuple[Any, Any]:
    """libselinux and its handle for files. restorecon would take a process for every file."""
    import ctypes

    library = ctypes.CDLL("libselinux.so.1", use_errno=True)
    library.selabel_open.restype = ctypes.c_void_p
    backend_for_files = 0
    handle = library.selabel_open(backend_for_files, None, 0)
    if not handle:
        raise AgentError("SELinux is enabled, but its file contexts cannot be read")
    return library, ctypes.c_void_p(handle)


def start(argv: list[str], env: dict[str, str] | None = None) -> subprocess.Popen[bytes] | OSError:
    """Starts a command. If it cannot start, the error is returned for `finish` to report."""
    pipe = subprocess.PIPE
    try:
        return subprocess.Popen(
            argv,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env={**os.environ, **(env or {})},
            start_new_session=True,
        )
    except OSError as error:
        return error


def finish(
    child: subprocess.Popen[bytes] | OSError, timeout: float, stdin: bytes = b""
) -> tuple[int, str, str]:
    """Exit status, output and errors. A child stuck on dead storage is left, not waited for."""
    if isinstance(child, OSError):
        return NOT_INSTALLED if child.errno == errno.ENOENT else COULD_NOT_RUN, "", str(child)
    try:
        output, errors = child.communicate(stdin, timeout)
    except subprocess.TimeoutExpired:
        with contextlib.suppress(OSError):
            os.killpg(child.pid, signal.SIGKILL)
        return TIMED_OUT, "", f"{NO_ANSWER} {timeout:.0f} s"
    return child.returncode, output.decode(errors="replace"), errors.decode(errors="replace")
