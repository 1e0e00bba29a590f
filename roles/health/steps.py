"""The checks of a node's hardware and clock, and the epilog that clears its GPUs."""

import json
import shlex
from collections.abc import Iterator

from rackwright.model import Cluster, Node
from rackwright.model.drivers import nvlink_switch
from rackwright.model.health import GPU_SIGNS, STEPS, Health
from rackwright.model.scratch import Scratch
from rackwright.rolekit.resources import File, Package, Phase, Resource, health_step
from rackwright.rolekit.templates import LIBRARY, launcher, node_program, template

# Each comes after those that it imports, because the timer may fire while a deploy writes them.
_MODULES = (
    *("__init__", "cards", "xids", "readings", "signs", "faults"),
    *("resetting", "leftovers", "metrics"),
)
_READ_DISKS = f"{LIBRARY}/read-disks"
# From Ampere on, a card can be reset without its NVLink peers.
_RESET_ALONE = ("ampere", "ada", "hopper", "blackwell")


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    health = cluster.section(Health)
    applies = {
        "scratch-space": node.runs_slurm_jobs,
        "gpus": node.gpus,
        "fabric-manager": nvlink_switch(node),
        "infiniband": node.group.infiniband is not None,
    }
    for name, number in STEPS.items():
        if name not in health.skip and applies.get(name, True):
            yield health_step(f"{number}-{name}", _script(cluster, name))
    if "disks" not in health.skip:
        yield Package("smartmontools")
        yield File(_READ_DISKS, node_program(__file__, "read_disks.py"), 0o755)
    if node.gpus:
        yield from _gpu_programs(health, node)


def _gpu_programs(health: Health, node: Node) -> Iterator[Resource]:
    settings = {
        "skip": [name for name in ("gpus", *GPU_SIGNS) if name in health.skip],
        "nvswitch": nvlink_switch(node),
        "peers_reset_together": any(
            gpus.architecture.lower() not in _RESET_ALONE for gpus in node.gpus
        ),
        "slurm_node": node.name if node.runs_slurm_jobs else "",
        "pod_node": node.name if node.runs_pods else "",
    }
    yield File("/etc/rackwright/gpu-health.json", f"{json.dumps(settings)}\n")
    for name in _MODULES:
        yield File(f"{LIBRARY}/gpu_watch/{name}.py", node_program(__file__, f"gpu_watch/{name}.py"))
    yield File("/usr/local/sbin/gpu-reset", launcher("gpu_watch.resetting", "reset"), 0o755)
    yield File("/usr/local/sbin/gpu-accept", launcher("gpu_watch.signs", "accept"), 0o755)
    yield File(f"{LIBRARY}/gpu-faults", launcher("gpu_watch.faults", "report"), 0o755)
    if health.ignore_xids:
        yield File("/etc/rackwright/ignored-xids.json", f"{json.dumps(health.ignore_xids)}\n")
    # With MIG or shards, the GPU numbers that Slurm gives a prolog are not those of whole cards.
    if node.runs_slurm_jobs and not any(gpus.mig or gpus.shards for gpus in node.gpus):
        program = f"{LIBRARY}/clear-gpus"
        yield File(program, launcher("gpu_watch.leftovers", "clear"), 0o755)
        for hook in ("prolog", "epilog"):
            script = template(__file__, f"{hook}.sh.j2", program=program)
            yield File(f"/etc/slurm/{hook}.d/40-gpus", script, 0o755, phase=Phase.DATA)


def _script(cluster: Cluster, name: str) -> str:
    if name == "gpus":
        return launcher("gpu_watch.faults", "check")
    if name == "disks":
        serials = cluster.section(Health).ignore_disks
        ignored = "".join(f" {shlex.quote(serial)}" for serial in serials)
        return template(__file__, "disks.sh.j2", program=_READ_DISKS, ignored=ignored)
    return template(__file__, f"{name}.sh.j2", scratch=cluster.section(Scratch))
