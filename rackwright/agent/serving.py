"""Answers requests, one JSON line each, until standard input ends."""

from __future__ import annotations

import binascii
import fcntl
import functools
import json
import os
import signal
import sys
import time
from pathlib import Path
from typing import Any

from rackwright.agent.reading import boot, read
from rackwright.agent.system import AgentError, finish, start

REPLY = "rackwright-reply "
LOCK = Path("/run/rackwright-deploy.lock")
LOCK_SECONDS = 300


# An agent that only has to read is sent neither of these two modules, and so starts sooner.
def apply(request: dict[str, Any]) -> dict[str, Any]:
    from rackwright.agent.applying import apply as apply_batch

    return apply_batch(request)


def history(request: dict[str, Any]) -> Any:
    from rackwright.agent.history import answer

    return answer(request)


def shell(request: dict[str, Any]) -> list[Any]:
    child, stdin = start(["sh", "-c", request["command"]]), request.get("stdin", "")
    return list(finish(child, request["timeout"], stdin.encode()))


def lock(request: dict[str, Any]) -> str | None:
    """Takes or renews the deploy lock for as long as this process lives, or says who holds it."""
    try:
        fcntl.flock(_lock_file(), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return LOCK.read_text() or "somebody"
    # Unless the lock is renewed, the alarm ends this process: the admin's machine has vanished.
    is_renewal = signal.alarm(LOCK_SECONDS) > 0
    if not is_renewal:
        LOCK.write_text(f"{request['holder']}, since {time.strftime('%F %T')}")
    return None


def send(request: dict[str, Any]) -> str:
    with Path(request["path"]).open("rb") as file:
        file.seek(request["offset"])
        return binascii.b2a_base64(file.read(request["size"]), newline=False).decode()


def receive(request: dict[str, Any]) -> None:
    with Path(request["path"]).open("ab" if request["offset"] else "wb") as file:
        file.write(binascii.a2b_base64(request["data"]))


def serve() -> None:
    # A batch is finished even when the connection to the admin's machine ends.
    signal.signal(signal.SIGHUP, lambda *_: None)
    os.chdir("/")
    os.umask(0o022)
    os.environ["LC_ALL"] = "C"
    os.environ["PATH"] = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    verbs = (read, boot, apply, shell, lock, send, receive, history)
    handlers = {verb.__name__: verb for verb in verbs}
    for line in sys.stdin:
        verb, request = json.loads(line)
        try:
            reply = {"result": handlers[verb](request)}
        except (AgentError, OSError) as error:
            reply = {"error": str(error)}
        print(f"\n{REPLY}{json.dumps(reply)}", flush=True)


@functools.cache
def _lock_file() -> int:
    return os.open(LOCK, os.O_RDWR | os.O_CREAT, 0o600)
