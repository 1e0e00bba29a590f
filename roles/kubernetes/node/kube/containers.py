"""On a node: what containerd has started. It is known even while the API server is away."""

from __future__ import annotations

import json
import pwd
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from . import pods

BUNDLES = Path("/run/containerd/io.containerd.runtime.v2.task/k8s.io")
OFFERED = Path("/run/rackwright/offered.json")
CHECKPOINT = Path("/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint")
HOLDERS = Path("/run/rackwright-gpu-holders")


class Container(NamedTuple):
    id: str
    namespace: str
    pod: str
    pod_uid: str
    # Each pod has one of these, which only keeps its network.
    is_sandbox: bool
    uid: int
    gpu_numbers: list[str]
    # It has all of the host's devices, whether it has asked for a GPU or not.
    is_privileged: bool

    @property
    def is_a_users(self) -> bool:
        return pods.is_a_users_namespace(self.namespace)

    @property
    def holds_gpus(self) -> bool:
        return self.pod_uid in _pods_with_gpus() if self.is_privileged else bool(self.gpu_numbers)


def _pods_with_gpus() -> set[str]:
    """The kubelet writes down what it hands out, from the first device on."""
    if not CHECKPOINT.exists():
        return set()
    entries = json.loads(CHECKPOINT.read_text())["Data"]["PodDeviceEntries"] or ()
    return {entry["PodUID"] for entry in entries if entry["ResourceName"] == pods.GPU}


def read(container_id: str) -> Container:
    config = json.loads((BUNDLES / container_id / "config.json").read_text())
    notes = config["annotations"]
    paths = " ".join(device["path"] for device in config["linux"].get("devices", ()))
    return Container(
        container_id,
        notes["io.kubernetes.cri.sandbox-namespace"],
        notes["io.kubernetes.cri.sandbox-name"],
        notes["io.kubernetes.cri.sandbox-uid"],
        notes["io.kubernetes.cri.container-type"] == "sandbox",
        config["process"]["user"]["uid"],
        re.findall(r"/dev/nvidia(\d+)", paths),
        "/dev/kmsg" in paths,
    )


def started() -> Iterator[Container]:
    for folder in BUNDLES.glob("*"):
        try:
            yield read(folder.name)
        except (OSError, ValueError):
            continue  # the container is starting or ending


def jobs(with_sandboxes: bool) -> list[str]:
    """A sandbox alone is a pod that is starting, or one that has ended without its kubelet."""
    counted = (one for one in started() if with_sandboxes or not one.is_sandbox)
    found = (one for one in counted if pods.is_a_job(one.namespace, one.holds_gpus))
    return sorted({f"{one.namespace}/{one.pod}" for one in found})


def device_plugin_units() -> Iterator[str]:
    """The systemd units in which NVIDIA's device plugin runs."""
    for one in started():
        is_plugin = one.namespace == "kube-system" and one.pod.startswith("nvidia-device-plugin-")
        if is_plugin and not one.is_sandbox:
            yield f"cri-containerd-{one.id}.scope"


def holders() -> Iterator[str]:
    """The metric that says which job has each GPU."""
    cards = json.loads(OFFERED.read_text())
    for one in started():
        try:
            user = pwd.getpwuid(one.uid).pw_name
        except KeyError:
            continue
        for number in one.gpu_numbers if one.is_a_users else ():
            uuid = cards[int(number)]["uuid"]
            yield f'gpu_job{{uuid="{uuid}",job_id="{one.pod}",user="{user}"}} 1'


def prolog() -> None:
    """Notes which GPUs a new container gets, so that a card's fault is blamed only for its jobs."""
    one = read(sys.argv[1])
    if one.is_a_users and one.gpu_numbers:
        with HOLDERS.open("a") as notes:
            print(f"{one.namespace}/{one.pod}", ",".join(one.gpu_numbers), file=notes)
