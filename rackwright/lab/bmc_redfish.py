"""Runs sushy-tools' Redfish service for one guest, in the folder of its BMC.

Each line of the file `events` there is an entry of the hardware's log: an ISO time, and a message.
"""

import logging
import sys
import threading
from pathlib import Path
from typing import Any

import flask
from sushy_tools.emulator.main import app
from sushy_tools.emulator.resources.systems import fakedriver

from rackwright.lab import monitor

# A real BMC also answers first, and switches later.
_LAG_SECONDS = 2
_LOGS = "/redfish/v1/LogServices"
_FOLDER = Path.cwd()
# `monitor` changes the working folder for a moment, so threads must take turns.
_TURN = threading.Lock()


class _GuestDriver(fakedriver.FakeDriver):  # type: ignore[misc]
    def get_power_state(self, identity: str) -> str:
        with _TURN:
            return "On" if monitor.has_power(_FOLDER.parent) else "Off"

    def set_power_state(self, identity: str, state: str) -> None:
        def switch() -> None:
            with _TURN:
                for is_on in (False, True) if "Restart" in state else ("On" in state,):
                    monitor.set_power(_FOLDER.parent, is_on)

        threading.Timer(_LAG_SECONDS, switch).start()


def _link_to_the_log(response: flask.Response) -> flask.Response:
    """sushy-tools has no log of its own."""
    if flask.request.endpoint == "system_resource" and isinstance(response.json, dict):
        return flask.jsonify(response.json | {"LogServices": {"@odata.id": _LOGS}})
    return response


def _log(part: str = "") -> dict[str, Any]:
    if not part:
        return {"Members": [{"@odata.id": f"{_LOGS}/Sel"}]}
    if part == "Sel":
        return {"Id": "Sel", "Entries": {"@odata.id": f"{_LOGS}/Entries"}}
    (events := _FOLDER / "events").touch()
    rows = [line.split(" ", 1) for line in events.read_text(encoding="utf-8").splitlines()]
    # A real BMC hands its log out in pages too, though in longer ones.
    skip = flask.request.args.get("$skip", 0, type=int)
    page = [{"Created": time, "Message": text} for time, text in rows[skip : skip + 1]]
    more = {"Members@odata.nextLink": f"{_LOGS}/Entries?$skip={skip + 1}"}
    return {"Members": page, **(more if rows[skip + 1 :] else {})}


if __name__ == "__main__":
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    fakedriver.FakeDriver = _GuestDriver
    settings = {"FAKE_DRIVER": True, "STATE_DIR": str(_FOLDER), "AUTH_FILE": f"{_FOLDER}/logins"}
    app.configure(extra_config={f"SUSHY_EMULATOR_{key}": value for key, value in settings.items()})
    app.after_request(_link_to_the_log)
    for path in (_LOGS, f"{_LOGS}/<part>"):
        app.add_url_rule(path, view_func=_log)
    app.run(sys.argv[1], 443, ssl_context=(f"{_FOLDER}/certificate", f"{_FOLDER}/key"))
