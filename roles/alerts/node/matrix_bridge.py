#!/usr/bin/python3 -IS
"""Managed by rackwright. Passes Alertmanager's messages on to a Matrix room.

It takes them in Slack's format, in which Alertmanager has already written and bounded the text.
"""

from __future__ import annotations

import hashlib
import hmac
import json
import sys
import time
import urllib.error
import urllib.parse
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any


class Bridge(ThreadingHTTPServer):
    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__(("127.0.0.1", settings["port"]), Handler)
        self.settings = settings
        # This goes into the transaction id, and grows after each message that was delivered. So
        # the homeserver can tell a retry from a second incident with the same text.
        self.serial_number = time.time_ns()

    def deliver(self, text: str) -> None:
        room = urllib.parse.quote(self.settings["room"], safe="")
        transaction = hashlib.sha256(f"{self.serial_number} {text}".encode()).hexdigest()
        request = urllib.request.Request(
            f"{self.settings['server'].rstrip('/')}/_matrix/client/v3/rooms/{room}"
            f"/send/m.room.message/{transaction}",
            json.dumps({"msgtype": "m.text", "body": text, "m.mentions": {}}).encode(),
            {"Content-Type": "application/json"},
            method="PUT",
        )
        request.add_unredirected_header("Authorization", f"Bearer {self.settings['token']}")
        urllib.request.urlopen(request, timeout=20).close()
        self.serial_number += 1


class Handler(BaseHTTPRequestHandler):
    server: Bridge
    timeout = 20

    def do_POST(self) -> None:
        expected = f"Bearer {self.server.settings['password']}"
        if not hmac.compare_digest(
            self.headers.get("Authorization", "").encode(), expected.encode()
        ):
            self.send_error(401)
            return
        (message,) = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["attachments"]
        try:
            self.server.deliver(f"{message['title']}\n{message['text']}")
        except OSError as error:
            print(f"Matrix did not take a message: {error}", file=sys.stderr)
            if isinstance(error, urllib.error.HTTPError) and error.code == 429:
                wait = error.headers.get("Retry-After", "")
                time.sleep(min(int(wait), 15) if wait.isdigit() else 2)
            self.send_error(503)  # this status makes Alertmanager try again
            return
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, *_: Any) -> None:
        pass


if __name__ == "__main__":
    Bridge(json.loads(Path(sys.argv[1]).read_text())).serve_forever()
