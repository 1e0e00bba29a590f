"""On the head: runs one short pod of ours on the node that it names, even if that is cordoned."""

from __future__ import annotations

import contextlib
import time

from . import api
from .api import Object

_PODS = "/api/v1/namespaces/kube-system/pods"
_SECONDS = 360


def run(manifest: Object) -> str:
    """Returns what its containers have printed. Raises ApiError unless all of them succeed."""
    deadline = time.monotonic() + _SECONDS
    while True:
        path = f"{_PODS}/{api.ask('POST', _PODS, manifest)['metadata']['name']}"
        try:
            status = _wait_for_end(path, deadline)
            # A kubelet turns the pod away until the device plugin has offered the GPUs again.
            is_turned_away = status["phase"] == "Failed" and "reason" in status
            if not is_turned_away:
                return _printed(path, status)
            if time.monotonic() > deadline:
                raise api.ApiError(status["message"])
        finally:
            with contextlib.suppress(api.ApiError):
                api.ask("DELETE", path)
        time.sleep(10)


def _wait_for_end(path: str, deadline: float) -> Object:
    while True:
        time.sleep(3)
        status: Object = api.ask("GET", path)["status"]
        if status["phase"] in ("Succeeded", "Failed"):
            return status
        if time.monotonic() > deadline:
            states = (one["state"] for one in status.get("containerStatuses", ()))
            why = next((one["waiting"]["reason"] for one in states if "waiting" in one), "")
            raise api.ApiError(f"its pod is still {why or status['phase']} after {_SECONDS} s")


def _printed(path: str, status: Object) -> str:
    printed = ""
    for container in status["containerStatuses"]:
        ended = container["state"]["terminated"]
        if ended["exitCode"]:
            raise api.ApiError(ended.get("message") or f"exit status {ended['exitCode']}")
        printed += api.text(f"{path}/log?container={container['name']}")
    return printed
