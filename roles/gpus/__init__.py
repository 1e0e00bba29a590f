"""Checks that a node's GPUs are the inventory's, and sets their MIG layouts and limits at boot."""

import shlex
from collections import Counter
from collections.abc import Iterator

from rackwright.common.errors import BadValueError, Problem
from rackwright.model import Cluster, Node
from rackwright.model.drivers import Nvidia, nvlink_switch, would_accept
from rackwright.model.gpus import check_mig_node
from rackwright.rolekit import gpu_list
from rackwright.rolekit.found_gpus import QUERY, gpus_of
from rackwright.rolekit.node_choice import ALL_BUT_GATEWAYS
from rackwright.rolekit.observed import Blocker, Observed
from rackwright.rolekit.readings import Refused
from rackwright.rolekit.resources import File, Phase, Probe, Resource, Service
from rackwright.rolekit.templates import LIBRARY, node_program, template

APPLIES_TO = ALL_BUT_GATEWAYS
UNIT = "rackwright-gpus"
PROGRAM = f"{LIBRARY}/prepare-gpus"


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    if not node.gpus:
        return
    # Like the list of cards, this has one entry for each card.
    limits = []
    for gpus in node.gpus:
        limit = {}
        if gpus.power_limit:
            limit["power"] = gpus.power_limit
        if gpus.max_clock:
            limit["clock"] = gpus.max_clock
        limits += [limit] * gpus.count
    yield Probe("gpus", QUERY)
    yield File(PROGRAM, node_program(__file__, "prepare_gpus.py"), 0o755, restarts=(UNIT,))
    yield File(
        gpu_list.PATH,
        gpu_list.text_for(node),
        restarts=(UNIT, "slurmd"),
        needs_drain=True,
        is_harmless=gpu_list.has_same_cards,
    )
    if node.retired_gpus:
        path, restarts = "/etc/rackwright/retired-gpus.json", (UNIT, "slurmd")
        yield File(path, gpu_list.json_list(node.retired_gpus), restarts=restarts, needs_drain=True)
    yield File("/etc/rackwright/gpu-limits.json", gpu_list.json_list(limits), restarts=(UNIT,))
    yield File(
        f"/etc/systemd/system/{UNIT}.service", template(__file__, "unit.j2", program=PROGRAM)
    )
    if node.runs_slurm_jobs:
        yield File(
            "/etc/systemd/system/slurmd.service.d/rackwright-gpus.conf",
            template(__file__, "slurmd.conf.j2", unit=UNIT),
        )
    yield Service(UNIT, Phase.GPUS)


def validate(cluster: Cluster) -> Iterator[Problem]:
    for node in cluster.group_leaders:
        place = ("nodes", node.group_index, "gpus")
        yield from _check_retired(cluster, node.group_index)
        try:
            check_mig_node(list(node.gpus))
        except BadValueError as error:
            yield Problem(place, error.cause, error.fix)


def blockers(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Blocker]:
    if not node.gpus:
        return
    query = observed.reading("gpus")
    found = [gpu for gpu in gpus_of(observed, query) if gpu.bus not in node.retired_gpus]
    unmatched = list(found)
    # Cards outside the catalogue go last, and match whatever is left.
    for gpus in sorted(node.gpus, key=lambda gpus: gpus.card is None):
        fits = [g for g in unmatched if not gpus.card or g.pci_id in gpus.card.pci_ids]
        unmatched = [gpu for gpu in unmatched if gpu not in fits[: gpus.count]]
    if unmatched or len(found) != node.gpu_count:
        wanted = _count_by_model([gpus.model for gpus in node.gpus for _ in range(gpus.count)])
        yield Blocker(
            f"the node has {_count_by_model([gpu.description for gpu in found])}, not {wanted}",
            f"see `rackwright discover {node.name} --inventory {shlex.quote(str(cluster.file))}`, "
            "and correct gpus: or the hardware",
        )
    elif observed.hardware.nvswitches and not nvlink_switch(node):
        yield Blocker(
            "the node has NVSwitches, which need Fabric Manager",
            "set nvswitch: true under this group's gpus:",
        )
    is_external = cluster.section(Nvidia).driver == "external"
    # The nvidia role reports a driver that is loaded but does not answer.
    if is_external and isinstance(query, Refused) and "nvidia" not in observed.kernel_modules:
        fix = "install the driver"
        is_known = all(gpus.architecture for other in cluster.nodes for gpus in other.gpus)
        if is_known and would_accept(cluster, driver="auto"):
            fix += ", or delete nvidia.driver to have it installed"
        yield Blocker("nvidia.driver is external, but nvidia-smi does not work here", fix)


def _check_retired(cluster: Cluster, index: int) -> Iterator[Problem]:
    group, place = cluster.inventory.nodes[index], ("nodes", index, "gpus")
    for gpus in group.gpus:
        for name, buses in gpus.retired.items():
            node = cluster.by_name.get(name)
            if node is None or node.group_index != index:
                yield Problem(place, f"retired: names {name}", f"name one of {group.names}")
            elif len(set(node.retired_gpus)) < len(node.retired_gpus):
                yield Problem(place, f"a GPU of {name} is retired twice", "list each once")
            elif len(buses) > gpus.count or not node.gpus:
                fix = "keep one at least; a node with none can be drained"
                yield Problem(place, f"too many GPUs of {name} are retired", fix)
            elif any(other.mig for other in group.gpus):
                fix = "take the card out, and give the node a group of its own"
                yield Problem(place, "with MIG, Slurm would detect a retired card", fix)


def _count_by_model(models: list[str]) -> str:
    return " and ".join(f"{n} x {model}" for model, n in Counter(models).items()) or "no GPU"
