"""The `nvidia:` section, and the choice of a driver for a node's cards."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

from rackwright.common.errors import BadValueError
from rackwright.model.cluster import Cluster, Node
from rackwright.model.data import read_table
from rackwright.model.gpus import GpuSet
from rackwright.model.software import Software
from rackwright.model.sources import Mirror
from rackwright.model.systems.nvidia import DriverOffer
from rackwright.model.values import Flag, Section, one_of, whole_number

_TABLE = read_table(__file__, "drivers.yaml")
# The oldest driver branch for each major version of CUDA.
CUDA_NEEDS: dict[int, int] = _TABLE["cuda_needs"]
# From this branch on, NVIDIA prefers its open modules wherever they work.
_OPEN_BY_DEFAULT = 560


@dataclass(frozen=True)
class Architecture:
    """The driver branches and kernel modules that suit a GPU architecture, and its last CUDA."""

    first: int = 0
    last: int = 9999
    modules: list[str] = field(default_factory=lambda: ["open", "closed"])
    last_cuda: int = 99


ARCHITECTURES = {name: Architecture(**row) for name, row in _TABLE["architectures"].items()}


class Nvidia(Section):
    """The NVIDIA driver on the GPU nodes. By default each group gets one that suits its cards."""

    driver: Annotated[
        str, one_of("source for the driver", ("auto", "distribution", "nvidia", "external"))
    ] = "auto"
    """Where a node without a driver gets one: `distribution`, `nvidia` for NVIDIA's repository, or
    `external` if the site installs it. The default, `auto`, takes the distribution's where that
    suits the cards.
    """
    branch: Annotated[int, whole_number(390, 999)] | None = None
    """The driver's branch, such as 580. By default each node group gets the first that suits its
    cards.
    """
    module: Annotated[str, one_of("kind of kernel module", ("open", "closed"))] | None = None
    """The kind of kernel module: `open` or `closed`. The default is `open` from branch 560 on,
    where the cards allow it.
    """
    mirror: Mirror | None = None
    """A copy of NVIDIA's compute/cuda/repos folder to use in place of NVIDIA's own server, written
    {url: ..., key: ...}.
    """
    profiling: Flag | None = None
    """Whether users' profilers, such as Nsight Compute, may read the GPUs' performance counters.
    A change takes a reboot. By default the driver is left as it is, which normally allows only
    root.
    """


@dataclass(frozen=True)
class Driver:
    """The driver that was chosen for a node, and the offer that it comes from."""

    source: str
    branch: int
    module: str
    offer: DriverOffer

    def packages(self, kind: str) -> list[str]:
        """The names in one of the offer's lists, such as "common", with the branch filled in."""
        return [name.format(branch=self.branch) for name in getattr(self.offer, kind)]


def nvlink_switch(node: Node) -> int:
    """The NVLink generation of the node's NVSwitches, or 0 if it has none."""
    installed = node.gpu_count + len(node.retired_gpus)
    for gpus in node.gpus:
        generation = gpus.card.switch if gpus.card else 0
        if gpus.nvswitch or (gpus.nvswitch is None and generation and installed > 4):
            # A card that the catalogue gives no generation counts as NVLink 4.
            return generation or 4
    return 0


def driver_for(cluster: Cluster, node: Node, **keys: object) -> Driver | None:
    """The driver to install on a node that has none. Raises BadValueError if none can work.

    It is None for a node without GPUs, and where the site installs the driver. ``keys`` replace
    those under `nvidia:`, to try out an edit before it is suggested.
    """
    nvidia = cluster.section(Nvidia)
    return _choose(cluster, node, nvidia.model_copy(update=keys) if keys else nvidia)


def would_accept(cluster: Cluster, **keys: object) -> bool:
    """Whether `check` would still find every node a driver with these keys under `nvidia:`."""
    try:
        for node in cluster.group_leaders:
            driver_for(cluster, node, **keys)
    except BadValueError:
        return False
    return True


class Objection(NamedTuple):
    """Why a driver cannot stay."""

    cause: str
    # The edit to the inventory that would lift it, if there is one.
    edit: str = ""


def objection_to(cluster: Cluster, node: Node, branch: int, module: str) -> Objection | None:
    """Why a driver that the node already has cannot stay, or None if it can."""
    first, last, modules = what_the_cards_accept(node.gpus, Nvidia())
    if branch < first:
        return Objection(f"the cards need branch {first} or later")
    if branch > last:
        return Objection(f"the cards need branch {last} or earlier")
    if module not in modules:
        return Objection(f"the cards need the {modules[0]} kernel module")
    nvidia = cluster.section(Nvidia)
    causes, keys = [], []
    for version in cluster.section(Software).cuda:
        if branch < (needed := CUDA_NEEDS[int(version.split(".")[0])]):
            causes.append(f"CUDA {version} needs branch {needed} or later")
            keys.append(f"{version} under software.cuda")
    for key, stated, found in (
        ("branch", nvidia.branch, branch),
        ("module", nvidia.module, module),
    ):
        if stated not in (None, found):
            causes.append(f"the inventory says nvidia.{key}: {stated}")
            keys.append(f"nvidia.{key}")
    return Objection(" and ".join(causes), f"delete {' and '.join(keys)}") if causes else None


def _choose(cluster: Cluster, node: Node, nvidia: Nvidia) -> Driver | None:
    if not node.gpus:
        return None
    first, last, modules = what_the_cards_accept(node.gpus, nvidia)
    for version in cluster.section(Software).cuda:
        needed = CUDA_NEEDS[int(version.split(".")[0])]
        if needed > (nvidia.branch or last):
            raise BadValueError(
                f"CUDA {version} needs driver {needed} or later, "
                f"and {node.name} is held to {nvidia.branch or last}",
                "use an older CUDA, or a later nvidia.branch where the cards allow it",
            )
        first = max(first, needed)
    if nvidia.driver == "external":
        return None

    has_switch = bool(nvlink_switch(node))
    offers = [offer for offer in node.system.drivers if nvidia.driver in ("auto", offer.source)]
    for offer in offers:
        for branch in offer.branches:
            usable = [module for module in modules if getattr(offer, module)]
            is_wanted = first <= branch <= last and nvidia.branch in (None, branch)
            if is_wanted and usable and (offer.fabric or not has_switch):
                preferred = "open" if branch >= _OPEN_BY_DEFAULT else "closed"
                return Driver(
                    offer.source, branch, preferred if preferred in usable else usable[0], offer
                )
    if nvidia.branch:
        span = str(nvidia.branch)
    elif last > 999:
        span = f"{first} or later"
    else:
        span = f"{first or 390} to {last}"
    available = "; ".join(f"{o.source} {', '.join(map(str, o.branches))}" for o in offers)
    with_fabric = " with Fabric Manager" if has_switch else ""
    to_keep = "delete nvidia.branch" if nvidia.branch else "set nvidia.driver: external"
    raise BadValueError(
        f"{node.name} needs driver {span}{with_fabric}, "
        f"and {node.system.name} offers no such driver (it has: {available or 'none'})",
        "change this group's os, nvidia.driver, nvidia.branch or software.cuda; "
        f"to keep a driver that the nodes already have, {to_keep}",
    )


def what_the_cards_accept(cards: Sequence[GpuSet], nvidia: Nvidia) -> tuple[int, int, list[str]]:
    """The first and last driver branch and the kernel modules that suit all of a node's cards."""
    first, last, modules = 0, 9999, ["open", "closed"]
    for gpus in cards:
        limits = ARCHITECTURES.get(gpus.architecture.lower(), Architecture())
        oldest = max(limits.first, gpus.card.min_driver if gpus.card else 0)
        own = ["open"] if gpus.card and gpus.card.open_only else limits.modules
        if nvidia.branch and not oldest <= nvidia.branch <= limits.last:
            bound = f"{oldest} or later" if nvidia.branch < oldest else f"{limits.last} or earlier"
            raise BadValueError(
                f"{gpus.model} needs driver {bound}, not {nvidia.branch}",
                "delete nvidia.branch, and each group gets a branch that suits it",
            )
        if nvidia.module and nvidia.module not in own:
            raise BadValueError(
                f"{gpus.model} cannot use the {nvidia.module} kernel module",
                "delete nvidia.module, and each group gets the one that suits it",
            )
        first, last = max(first, oldest), min(last, limits.last)
        modules = [module for module in modules if module in own]
    if first > last or not modules:
        models = " and ".join(dict.fromkeys(gpus.model for gpus in cards))
        what = "driver branch" if first > last else "kernel module"
        raise BadValueError(f"{models} have no {what} in common", "put them in separate nodes")
    return first, last, [nvidia.module] if nvidia.module else modules
