"""On the head: delivers the notices for admins, and the mail for jobs' owners."""

from __future__ import annotations

import base64
import json
import subprocess
import sys
import time
import urllib.request
from pathlib import Path
from typing import Any

from .cases import State

MONITORING_PASSWORD = Path("/etc/rackwright/monitoring/password")
_MAIL_KEPT_SECONDS = 3 * 86_400
# An alert ends by itself unless it is repeated, and a round can take many minutes.
_ALERT_SECONDS = 3600


def send_mail(state: State, settings: dict[str, Any]) -> None:
    """A mail stays in the outbox for those whom it has not reached yet."""
    for mail in state.outbox if settings["mail"] else ():
        argv = [settings["mail"], "tell", f"{settings['cluster']}: {mail.subject}", *mail.users]
        done = subprocess.run(argv, input=mail.text, stdout=subprocess.PIPE, text=True, check=False)
        mail.users = [user for user in mail.users if user not in done.stdout.split()]
        # A server that is down would make each further mail wait too.
        if done.returncode and not done.stdout:
            state.outbox = [one for one in state.outbox if one is not mail] + [mail]
            break
    oldest = time.time() - _MAIL_KEPT_SECONDS
    state.outbox = [m for m in state.outbox if settings["mail"] and m.users and m.written > oldest]


class Alerts:
    """Keeps an alert firing for each notice. Alertmanager sends it once, by every channel."""

    def __init__(self, address: str) -> None:
        self._url = f"http://{address}/api/v2/alerts"
        self._firing: list[dict[str, Any]] = []

    def update(self, state: State) -> None:
        firing = alerts_of(state)
        labels = [alert["labels"] for alert in firing]
        over = [alert for alert in self._firing if alert["labels"] not in labels]
        alerts = [alert | {"endsAt": _in(_ALERT_SECONDS)} for alert in firing]
        alerts += [alert | {"endsAt": _in(0)} for alert in over]
        try:
            if alerts:
                self._post(alerts)
            self._firing = firing
        except OSError as error:
            print(f"Alertmanager does not take the notices: {error}", file=sys.stderr)

    def _post(self, alerts: list[dict[str, Any]]) -> None:
        login = base64.b64encode(b"admin:" + MONITORING_PASSWORD.read_bytes()).decode()
        headers = {"Authorization": f"Basic {login}", "Content-Type": "application/json"}
        request = urllib.request.Request(self._url, json.dumps(alerts).encode(), headers)
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        without_proxy.open(request, timeout=30).close()


def alerts_of(state: State) -> list[dict[str, Any]]:
    notices = [({"alertname": "RepairsStopped"}, state.halt_notice)]
    for case in state.open.values():
        name = "NodeNeedsAnAdmin" if case.is_handed_over else "NodeNeedsALook"
        labels = {"alertname": name, "node": case.node, "repair": str(case.number)}
        notices.append((labels | {"replaces_others": "true"}, case.notice))
    return [
        {"labels": labels, "annotations": {"summary": text}} for labels, text in notices if text
    ]


def _in(seconds: int) -> str:
    return time.strftime("%FT%TZ", time.gmtime(time.time() + seconds))
