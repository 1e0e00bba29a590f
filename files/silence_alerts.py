"""Replaces the maintenance window's silence with the one on standard input; {} only ends it."""

from __future__ import annotations

import base64
import json
import sys
import urllib.request
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

AUTHOR = "rackwright maintenance"
PASSWORD = Path("/etc/rackwright/monitoring/password")


def call(method: str, path: str, body: object = None) -> Any:
    login = base64.b64encode(b"admin:" + PASSWORD.read_bytes()).decode()
    headers = {"Authorization": f"Basic {login}", "Content-Type": "application/json"}
    data = None if body is None else json.dumps(body).encode()
    url = f"http://127.0.0.1:9093/api/v2/{path}"
    request = urllib.request.Request(url, data, headers, method=method)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, None, 30) as r:
        return json.loads(r.read() or "null")


def replace(window: dict[str, Any]) -> None:
    for silence in call("GET", "silences"):
        if silence["createdBy"] == AUTHOR and silence["status"]["state"] != "expired":
            call("DELETE", f"silence/{silence['id']}")
    if window:
        times = {
            f"{edge}sAt": datetime.fromtimestamp(window[edge], timezone.utc).isoformat()
            for edge in ("start", "end")
        }
        matcher = {"name": "node", "value": "|".join(window["nodes"]), "isRegex": True}
        about = {"createdBy": AUTHOR, "comment": "A booked window"}
        call("POST", "silences", {"matchers": [matcher], **times, **about})


if __name__ == "__main__":
    try:
        replace(json.load(sys.stdin))
    except OSError as error:
        sys.exit(f"Alertmanager: {error}")
