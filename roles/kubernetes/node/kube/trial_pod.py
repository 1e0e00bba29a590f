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
    node, app = manifest["spec"]["nodeName"], manifest["metadata"]["labels"]["app"]
    deadline, has_renewed_plugin = time.monotonic() + _SECONDS, False
    while True:
        path = f"{_PODS}/{api.ask('POST', _PODS, manifest)['metadata']['name']}"
        try:
            status = _wait_for_end(path, deadline)
            # A kubelet turns the pod away while the device plugin does not offer the GPUs.
            is_turned_away = status["phase"] == "Failed" and "reason" in status
            if not is_turned_away:
                return _printed(path, status)
            if time.monotonic() > deadline:
                raise api.ApiError(status["message"])
        finally:
            # This also takes any that a crash of the head has left.
            with contextlib.suppress(api.ApiError):
                api.ask("DELETE", _pods_of(app, node))
        if not has_renewed_plugin:
            renew_plugin(node, deadline)
            has_renewed_plugin = True
        time.sleep(10)


def renew_plugin(node: str, deadline: float) -> None:
    """Until it starts anew, the plugin withholds a card for Xids that we take for harmless."""
    plugins = _pods_of("nvidia-device-plugin", node)
    api.ask("DELETE", plugins)
    # The old one may serve our pod while it ends. Users' pods would then come while there is none.
    while any("deletionTimestamp" in pod["metadata"] for pod in api.items(plugins)):
        if time.monotonic() > deadline:
            raise api.ApiError("the pod of its device plugin does not end")
        time.sleep(3)


def _pods_of(app: str, node: str) -> str:
    return f"{_PODS}?labelSelector=app%3D{app}&fieldSelector=spec.nodeName%3D{node}"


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
