"""Silences Alertmanager's alerts for the nodes of a maintenance window.

Standard input holds the window as JSON: start, end and nodes. The silence of an earlier window is
ended first, so an input of {} only ends that.
"""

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
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with without_proxy.open(request, timeout=30) as reply:
        return json.loads(reply.read() or "null")


def replace(window: dict[str, Any]) -> None:
    for silence in call("GET", "silences"):
        if silence["createdBy"] == AUTHOR and silence["status"]["state"] != "expired":
            call("DELETE", f"silence/{silence['id']}")
    if window:
        times = {
            "startsAt": datetime.fromtimestamp(window["start"], timezone.utc).isoformat(),
            "endsAt": datetime.fromtimestamp(window["end"], timezone.utc).isoformat(),
        }
        matcher = {"name": "node", "value": "|".join(window["nodes"]), "isRegex": True}
        about = {"createdBy": AUTHOR, "comment": "A booked window"}
        call("POST", "silences", {"matchers": [matcher], **times, **about})


if __name__ == "__main__":
    try:
        replace(json.load(sys.stdin))
    except OSError as error:
        sys.exit(f"Alertmanager: {error}")
