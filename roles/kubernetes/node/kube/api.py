"""Asks the API server: on the head as an admin, and elsewhere as the node's own kubelet."""

from __future__ import annotations

import functools
import http.client
import json
import ssl
from collections.abc import Iterator
from pathlib import Path
from typing import Any

FOLDER = Path("/etc/rackwright/kubernetes")
_LOGINS = (FOLDER / "admin.pem", Path("/var/lib/kubelet/pki/kubelet-client-current.pem"))
APPLY, MERGE = "application/apply-patch+yaml", "application/merge-patch+json"

Object = dict[str, Any]


class ApiError(Exception):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


@functools.cache
def _connection() -> http.client.HTTPSConnection:
    context = ssl.create_default_context(cafile="/etc/kubernetes/pki/ca.crt")
    context.load_cert_chain(next(filter(Path.exists, _LOGINS), _LOGINS[-1]))
    address = (FOLDER / "server").read_text().removeprefix("https://")
    return http.client.HTTPSConnection(address, context=context, timeout=120)


def _send(
    method: str, path: str, body: object, headers: dict[str, str]
) -> http.client.HTTPResponse:
    try:
        _connection().request(method, path, None if body is None else json.dumps(body), headers)
        reply = _connection().getresponse()
    except (OSError, http.client.HTTPException) as error:
        _connection.cache_clear()
        raise ApiError(f"the API server does not answer: {error}") from None
    if reply.status >= 400:
        text = reply.read().decode(errors="replace")
        message = json.loads(text).get("message", text) if text.startswith("{") else text
        raise ApiError(message, reply.status)
    return reply


def ask(method: str, path: str, body: object = None, kind: str = "application/json") -> Any:
    return json.load(_send(method, path, body, {"Content-Type": kind}))


def text(path: str) -> str:
    return _send("GET", path, None, {}).read().decode(errors="replace")


def items(path: str) -> list[Object]:
    return list(ask("GET", path)["items"])


def watch(path: str) -> Iterator[Object]:
    """Yields the events of a watch request, until the server ends it."""
    for line in _send("GET", path, None, {}):
        yield json.loads(line)


def site() -> Any:
    """The inventory's facts about nodes, users and shares. Only the head has this file."""
    return json.loads((FOLDER / "site.json").read_text())
