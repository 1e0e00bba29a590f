"""The NVIDIA driver, which the site installs. A deploy waits until its devices are there."""

from collections.abc import Iterator
from typing import Annotated

from rackwright.model import Cluster, Node, Section
from rackwright.model.values import one_of
from rackwright.observed import Blocker, Observed
from rackwright.resources import Listing, Resource


class Nvidia(Section):
    driver: Annotated[str, one_of("way to manage the driver", ("external",))] = "external"
    """`external`: the driver is installed by other means."""


SECTIONS = {"nvidia": Nvidia}


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    if node.gpus:
        yield Listing("/dev")


def blockers(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Blocker]:
    devices = [f"nvidia{number}" for number in range(node.gpu_count)]
    if missing := [name for name in devices if name not in observed.listings["/dev"]]:
        yield Blocker(
            f"the inventory has {node.gpu_count} GPU(s) here, but /dev/{missing[0]} is missing",
            "install the NVIDIA driver and run nvidia-smi once, or correct gpus:",
        )
