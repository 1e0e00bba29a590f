"""Checks a compute node before each job and on a timer; drains it while it is sick."""

import shlex
from collections.abc import Iterator

from rackwright.model import Cluster, Node
from rackwright.model.kubernetes import TOOL
from rackwright.rolekit.resources import Directory, File, Phase, Resource, Service, SlurmSetting
from rackwright.rolekit.templates import HEADER, node_program, template
from rackwright.roles.health import steps

SECTIONS = {"health": steps.Health}
UNIT = "rackwright-health"
PROGRAM = "/usr/local/sbin/node-health"
STEPS = "/etc/rackwright/health.d"


def contribute(cluster: Cluster) -> Iterator[SlurmSetting]:
    # The job that found the fault goes to another node.
    yield SlurmSetting("SchedulerParameters", "nohold_on_prolog_fail", add=True)


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    if not node.has_role("compute"):
        return
    yield Directory(STEPS)
    yield from steps.declare(cluster, node)
    yield File(PROGRAM, node_program(__file__, "node-health.sh"), 0o755)
    if node.runs_pods:
        cordons = template(__file__, "kubernetes.sh.j2", tool=TOOL)
        yield File("/etc/rackwright/health-scheduler.sh", cordons)
    else:
        prolog = f"#!/bin/sh\n{HEADER}exec {PROGRAM} --before-job {shlex.quote(node.name)}\n"
        yield File("/etc/slurm/prolog.d/10-health", prolog, 0o755, phase=Phase.DATA)
    service = template(__file__, "service.j2", program=PROGRAM, node=node.name)
    yield File(f"/etc/systemd/system/{UNIT}.service", service)
    yield File(f"/etc/systemd/system/{UNIT}.timer", template(__file__, "timer.j2"))
    yield Service(f"{UNIT}.timer", Phase.SLURMD)
