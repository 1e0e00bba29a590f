"""With health.repair, cures a node that its health check has drained or that has gone silent."""

import functools
import json
from collections.abc import Iterator
from typing import Any

from rackwright.model import Cluster, Node
from rackwright.model.bmc import BMC_PROGRAM
from rackwright.model.guide import MAIL_PROGRAM, Mail
from rackwright.model.health import CURES, REPAIRS, STEPS, Health
from rackwright.model.kubernetes import PAUSE_IMAGE, Kubernetes
from rackwright.model.monitoring import ALERTMANAGER
from rackwright.rolekit import drains, submitting
from rackwright.rolekit.contributions import BackupPath, Contribution, Daemon, ManagedPath, Port
from rackwright.rolekit.node_choice import Nodes
from rackwright.rolekit.resources import File, Package, Phase, Resource, Secret, Service
from rackwright.rolekit.templates import LIBRARY, launcher, node_program, shipped, template
from rackwright.roles.repair.node.repair.wire import key_of
from rackwright.roles.repair.reach import (
    has_alert_channel,
    mailed_admins,
    repaired_nodes,
    takes_logins,
    validate,
)

__all__ = ["contribute", "declare", "validate"]

UNIT = "rackwright-repair"
AGENT = "rackwright-repair-agent"
_KEY, _KEY_FILE = "repair_key", "/etc/rackwright/repair-key"
_ON_BOTH = ("__init__", "facts", "wire")
_ON_NODES = ("agent", "evidence", "examining", "programs")
_ON_THE_HEAD = (
    *("bundles", "cases", "commands", "deciding", "head", "kubernetes", "messages", "rounds"),
    *("schedulers", "service", "slurm", "trial", "words"),
)


def is_repaired(cluster: Cluster, node: Node) -> bool:
    return node.name in repaired_nodes(cluster)


APPLIES_TO = Nodes(
    is_repaired, lambda cluster, node: node is cluster.head and repaired_nodes(cluster)
)


def contribute(cluster: Cluster) -> Iterator[Contribution]:
    if not repaired_nodes(cluster):
        return
    head, port = Nodes(cluster.head), cluster.section(Health).repair_port
    yield Daemon(UNIT, on=head)
    yield Port(port, "the repairs", set_by=("health", "repair_port"), on=Nodes(is_repaired))
    yield ManagedPath(REPAIRS, on=head)
    yield BackupPath(REPAIRS, unit=UNIT)


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    yield from _service(cluster) if node is cluster.head else _agent(cluster, node)


def _service(cluster: Cluster) -> Iterator[Resource]:
    program, restarts = f"{LIBRARY}/repair-nodes", (UNIT,)
    yield from _modules((*_ON_BOTH, *_ON_THE_HEAD), restarts)
    yield File(f"{LIBRARY}/repair/gpu_job.py", shipped("gpu_job.py"))
    yield File(program, launcher("repair.service", "main"), 0o755, restarts=restarts)
    yield File(f"{program}-end-trials", launcher("repair.service", "end_trials"), 0o755)
    yield File(_KEY_FILE, (Secret(_KEY),), 0o600)
    settings = json.dumps(_service_settings(cluster), indent=1)
    yield File("/etc/rackwright/repair.json", settings, restarts=restarts)
    unit = template(__file__, "service.j2", program=program, unit=UNIT)
    yield File(f"/etc/systemd/system/{UNIT}.service", unit, restarts=restarts)
    yield Service(UNIT, Phase.NOTICES)


def _service_settings(cluster: Cluster) -> dict[str, Any]:
    health, nodes = cluster.section(Health), repaired_nodes(cluster).values()
    return {
        "cluster": cluster.name,
        "strongest_cure": health.repair,
        "boot_seconds": health.boot_time,
        "port": health.repair_port,
        "schedulers": sorted(set(map(_scheduler, cluster.scheduled_nodes))),
        "nodes": {
            node.name: {"scheduler": _scheduler(node), **_test_job(cluster, node)} for node in nodes
        },
        "with_logins": [node.name for node in nodes if takes_logins(node)],
        "with_a_bmc": [node.name for node in nodes if node.group.bmc],
        "bmc": BMC_PROGRAM,
        "prefixes": {
            "HEALTH_CHECK": drains.FOR_HEALTH,
            "REPAIR": drains.FOR_REPAIR,
            "HANDED_OVER": drains.HANDED_OVER,
        },
        "alertmanager": ALERTMANAGER if has_alert_channel(cluster) else None,
        "mail": MAIL_PROGRAM if cluster.section(Mail).server else None,
        "admins": mailed_admins(cluster),
    }


def _scheduler(node: Node) -> str:
    return "kubernetes" if node.runs_pods else "slurm"


def _test_job(cluster: Cluster, node: Node) -> dict[str, Any]:
    if node.runs_pods:
        # The node has the image already, and NVIDIA's own is sure to take the driver's files.
        image = cluster.section(Kubernetes).device_plugin if node.gpus else PAUSE_IMAGE
        return {"gpus": node.gpu_count, "image": image}
    # root may use a partition that is closed to others.
    its_own = (name for name, one in cluster.partitions.items() if node in cluster.members(one))
    return {
        "partition": submitting.open_partition(cluster, node) or next(its_own),
        "gpus": node.offered_gpus,
        "cards": node.gpu_count,
        "memory": min(1024, node.job_memory),
    }


def _agent(cluster: Cluster, node: Node) -> Iterator[Resource]:
    health, program = cluster.section(Health), f"{LIBRARY}/repair-agent"
    yield Package("procps")
    yield from _modules((*_ON_BOTH, *_ON_NODES), ())
    yield File(program, launcher("repair.agent", "main"), 0o755)
    yield File(_KEY_FILE, (Secret(_KEY, derive=functools.partial(key_of, node.name)),), 0o600)
    allowed = CURES[: CURES.index(str(health.repair)) + 1]
    its_own = ("restart", "reset") if takes_logins(node) else ("restart", "reset", "reboot")
    settings = {
        "cures": [cure for cure in allowed if cure in its_own],
        "runs_pods": node.runs_pods,
        "scheduler_units": ["containerd", "kubelet"] if node.runs_pods else ["munge", "slurmd"],
        "daemons": {
            "fabric-manager": "nvidia-fabricmanager",
            "clock": node.system.services["chrony"],
        },
        "has_gpus": bool(node.gpus),
        "gpu_step": f"{STEPS['gpus']}-gpus",
        # With MIG or shards, the GPU numbers that Slurm gives a prolog are not those of cards.
        "has_whole_cards": not any(gpus.mig or gpus.shards for gpus in node.gpus),
    }
    yield File("/etc/rackwright/repair-agent.json", json.dumps(settings, indent=1))
    if node.gpus and node.runs_pods:
        yield File(f"{LIBRARY}/pod-prolog", launcher("kube.containers", "prolog"), 0o755)
    elif node.gpus:
        prolog = template(__file__, "prolog.sh.j2")
        yield File("/etc/slurm/prolog.d/41-gpu-holders", prolog, 0o755, phase=Phase.DATA)
    socket, units = f"{AGENT}.socket", "/etc/systemd/system"
    text = template(__file__, "agent.socket.j2", port=health.repair_port)
    yield File(f"{units}/{socket}", text, restarts=(socket,))
    yield File(
        f"{units}/{AGENT}@.service", template(__file__, "agent@.service.j2", program=program)
    )
    yield Service(socket, Phase.SLURMD)


def _modules(names: tuple[str, ...], restarts: tuple[str, ...]) -> Iterator[File]:
    for module in (f"repair/{name}.py" for name in names):
        yield File(f"{LIBRARY}/{module}", node_program(__file__, module), restarts=restarts)
