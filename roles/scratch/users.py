"""A folder for each user that outlasts jobs, and the purge that keeps it from filling the disk."""

import json
from collections.abc import Iterator

from rackwright.model import Cluster, Node, per_cluster
from rackwright.model.scratch import Scratch
from rackwright.rolekit.resources import Directory, File, Phase, Resource, Service
from rackwright.rolekit.templates import LIBRARY, launcher, node_program, template

PROGRAM = "/usr/local/sbin/scratch-purge"
UNIT = "rackwright-purge"
_MODULES = ("__init__", "command", "guards", "in_use", "notices", "policy", "visitors", "walking")


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    scratch = cluster.section(Scratch)
    if not scratch.users:
        return
    profile = template(__file__, "profile.sh.j2", area=scratch.users)
    yield File("/etc/profile.d/rackwright-user-scratch.sh", profile)
    if not node.runs_slurm_jobs:
        return
    if scratch.users != scratch.path:
        yield Directory(scratch.users, create_only=True)
    prolog = template(__file__, "user-prolog.sh.j2", area=scratch.users)
    yield File("/etc/slurm/prolog.d/51-user-scratch", prolog, 0o755)
    if scratch.is_purged:
        yield from _purge(cluster)


@per_cluster
def _purge(cluster: Cluster) -> list[Resource]:
    scratch = cluster.section(Scratch)
    keys = {"purge_after", "purge_above", "warn_before", "keep_newer_than", "exempt"}
    policy = {"root": scratch.users, "jobs": scratch.jobs, "purge_down_to": scratch.low_mark}
    text = json.dumps(policy | scratch.model_dump(include=keys), indent=1) + "\n"
    service = template(__file__, "purge.service.j2", program=PROGRAM)
    return [
        *(
            File(f"{LIBRARY}/purge/{name}.py", node_program(__file__, f"purge/{name}.py"))
            for name in _MODULES
        ),
        File(PROGRAM, launcher("purge.command", "main"), 0o755),
        File("/etc/rackwright/purge.json", text),
        File(f"/etc/systemd/system/{UNIT}.service", service),
        File(f"/etc/systemd/system/{UNIT}.timer", template(__file__, "purge.timer.j2")),
        Service(f"{UNIT}.timer", Phase.SLURMD),
    ]
