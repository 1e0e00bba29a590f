#!/usr/bin/python3 -IS
"""Managed by rackwright. Prints what each PromQL query gives now, as one line of JSON each."""

import base64
import json
import sys
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

PASSWORD = Path("/etc/rackwright/monitoring/password")


def ask(query: str) -> object:
    login = base64.b64encode(b"admin:" + PASSWORD.read_bytes()).decode()
    request = urllib.request.Request(
        "http://127.0.0.1:9090/api/v1/query",
        urllib.parse.urlencode({"query": query}).encode(),
        {"Authorization": f"Basic {login}"},
    )
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with without_proxy.open(request, timeout=30) as reply:
        return json.load(reply)["data"]["result"]


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit("usage: ask-prometheus QUERY...")
    try:
        for query in sys.argv[1:]:
            print(json.dumps(ask(query)))
    except urllib.error.HTTPError as error:
        sys.exit(f"Prometheus refuses: {error.read().decode(errors='replace').strip()}")
    except OSError as error:
        sys.exit(f"Prometheus cannot be asked: {error}")
