"""Answers requests, one JSON line each, until standard input ends."""

from __future__ import annotations

import json
import os
import signal
import sys
from typing import Any

from rackwright.agent.applying import apply
from rackwright.agent.reading import read
from rackwright.agent.system import AgentError, finish, start

REPLY = "rackwright-reply "


def shell(request: dict[str, Any]) -> list[Any]:
    return list(finish(start(["sh", "-c", request["command"]]), request["timeout"]))


def serve() -> None:
    # A batch is finished even when the controller dies.
    signal.signal(signal.SIGHUP, lambda *_: None)
    os.chdir("/")
    os.umask(0o022)
    os.environ["LC_ALL"] = "C"
    os.environ["PATH"] = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    handlers = {"read": read, "apply": apply, "shell": shell}
    for line in sys.stdin:
        verb, request = json.loads(line)
        try:
            reply = {"result": handlers[verb](request)}
        except (AgentError, OSError) as error:
            reply = {"error": str(error)}
        print(f"\n{REPLY}{json.dumps(reply)}", flush=True)
