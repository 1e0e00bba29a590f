"""The service on the head that moves waiting jobs and ends preempted ones."""

import json
from collections.abc import Iterator
from typing import Any

from rackwright.model import Cluster
from rackwright.model.policy import Policy
from rackwright.rolekit.resources import File, Phase, Resource, Service
from rackwright.rolekit.templates import LIBRARY, launcher, node_program, template
from rackwright.roles.policy import accounting, budgets

UNIT = "rackwright-borrowers"
_PROGRAM = f"{LIBRARY}/tend-borrowers"
_MODULES = ("__init__", "borrowers", "command", "owners", "slurm")


def declare(cluster: Cluster) -> Iterator[Resource]:
    texts = {
        f"{LIBRARY}/tending/{name}.py": node_program(__file__, f"tending/{name}.py")
        for name in _MODULES
    }
    texts["/etc/rackwright/tending.json"] = json.dumps(_settings(cluster), indent=1)
    texts[f"/etc/systemd/system/{UNIT}.service"] = template(
        __file__, "tend.service.j2", command=_PROGRAM
    )
    yield from (File(path, text, restarts=(UNIT,)) for path, text in texts.items())
    yield File(_PROGRAM, launcher("tending.command", "main"), 0o755, restarts=(UNIT,))
    yield Service(UNIT, Phase.GPUS)


def _settings(cluster: Cluster) -> dict[str, Any]:
    policy = cluster.section(Policy)
    guarantees = {name: [policy.qos_of(name), policy.guarantee_of(name)] for name in policy.groups}
    guarantees[""] = ["guaranteed", policy.guaranteed_gpus]
    owners = [
        {
            "group": group,
            "partition": name,
            "gpus": {n.name: n.offered_gpus for n in cluster.members(cluster.partitions[name])},
        }
        for name, group in policy.owned_partitions.items()
    ]
    return {
        "guarantees": guarantees if policy.lends else None,
        "notices": budgets.NOTICES if policy.budgets else None,
        "owners": owners if policy.owners_preempt else [],
        "grace": policy.grace if accounting.requeues_on_exit(cluster) else None,
    }
