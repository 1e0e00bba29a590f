"""The head's requests to a node, and the node's answers.

Each side opens with a random line, and signs its message together with both. So nothing can be
replayed. Each node has a key of its own, and the head derives it from the cluster's. Unlike munge,
this works while the node's daemons are down or its clock is wrong.
"""

from __future__ import annotations

import hmac
import io
import json
import secrets
import socket
from pathlib import Path
from typing import Any

KEY = Path("/etc/rackwright/repair-key")
GREETING_SECONDS = 20
# An answer may hold NVIDIA's bug report.
_LONGEST_LINE = 2**27


class RefusedError(Exception):
    """Something answers, but not as it should."""


def key_of(node: str, clusters_key: bytes) -> bytes:
    return hmac.new(clusters_key, node.encode(), "sha256").hexdigest().encode()


class Conversation:
    def __init__(self, stream: io.BufferedIOBase, key: bytes, is_the_head: bool) -> None:
        self._stream, self._key, self._is_the_head = stream, key, is_the_head
        self._ours = secrets.token_hex(16).encode()
        self._write(self._ours)
        self._theirs = stream.readline(100).strip()

    def send(self, message: dict[str, Any]) -> None:
        text = json.dumps(message).encode()
        signature = self._sign(self._is_the_head, self._ours, self._theirs, text)
        self._write(signature + b" " + text)

    def receive(self) -> dict[str, Any]:
        line = self._stream.readline(_LONGEST_LINE if self._is_the_head else 1000)
        if not line:
            raise RefusedError("the other side has hung up; its journal says why")
        signature, _, text = line.strip().partition(b" ")
        expected = self._sign(not self._is_the_head, self._theirs, self._ours, text)
        if not hmac.compare_digest(signature, expected):
            raise RefusedError("the head and the node do not have the same key; deploy both")
        return dict(json.loads(text))

    def _sign(self, by_the_head: bool, *parts: bytes) -> bytes:
        signed = b"\n".join([b"head" if by_the_head else b"node", *parts])
        return hmac.new(self._key, signed, "sha256").hexdigest().encode()

    def _write(self, line: bytes) -> None:
        self._stream.write(line + b"\n")
        self._stream.flush()


def ask(node: str, port: int, what: str, seconds: int) -> dict[str, Any]:
    """Raises OSError if the node is silent, and RefusedError if it is there but does not do it."""
    try:
        connection = socket.create_connection((node, port), GREETING_SECONDS)
    except ConnectionRefusedError:
        raise RefusedError(f"nothing listens on its port {port}") from None
    with connection, connection.makefile("rwb") as stream:
        conversation = Conversation(stream, key_of(node, KEY.read_bytes()), is_the_head=True)
        connection.settimeout(seconds)
        try:
            conversation.send({"ask": what})
            answer = conversation.receive()
        except OSError as error:
            raise RefusedError(f"it has not finished its answer ({error})") from None
    if "error" in answer:
        raise RefusedError(answer["error"])
    return answer
