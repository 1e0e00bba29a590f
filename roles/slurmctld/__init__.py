"""The Slurm controller, on the head."""

from collections.abc import Iterator

from rackwright import hostlist
from rackwright.model import Cluster, Node
from rackwright.model.guide import MAIL_PROGRAM, Mail
from rackwright.model.slurm import parse_gpus
from rackwright.observed import Blocker, Observed
from rackwright.resources import (
    Directory,
    File,
    Package,
    Phase,
    Probe,
    Resource,
    Service,
    SlurmSetting,
)
from rackwright.templates import shipped, template

MAIL = "/etc/slurm/job-mail"
# Asking a controller that is not running would take its whole timeout.
_IF_RUNNING = "systemctl -q is-active slurmctld || exit 0; exec "


def contribute(cluster: Cluster) -> Iterator[SlurmSetting]:
    yield SlurmSetting("StateSaveLocation", cluster.inventory.slurm.state_folder, fixed=True)
    yield SlurmSetting("SlurmctldPidFile", "/run/slurmctld/slurmctld.pid", fixed=True)
    yield SlurmSetting("SlurmctldLogFile", "/var/log/slurm/slurmctld.log")
    yield SlurmSetting("MailProg", MAIL_PROGRAM if cluster.section(Mail).server else MAIL)


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    if node is not cluster.head:
        return
    yield Package("slurmctld")
    yield Directory(cluster.inventory.slurm.state_folder, owner="slurm", group="slurm")
    yield File(MAIL, shipped("job-mail.sh"), 0o755)
    yield File(
        "/etc/systemd/system/slurmctld.service.d/rackwright.conf",
        template(__file__, "unit.conf.j2"),
    )
    yield Service("slurmctld", Phase.CONTROLLER, ready=("sh", "-c", "scontrol ping | grep ' UP'"))
    yield Probe("jobs", ("sh", "-c", _IF_RUNNING + "squeue -ah -o '%i|%P|%N'"))
    yield Probe("nodes", ("sh", "-c", _IF_RUNNING + "sinfo -ahN -o '%N|%c|%G'"))


def blockers(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Blocker]:
    """A controller that restarts kills the jobs whose partition, node or GPUs have changed."""
    if node is not cluster.head or not observed.probes["jobs"]:
        return
    members = {
        name: {member.name for member in cluster.members(partition)}
        for name, partition in cluster.partitions.items()
    }
    reshaped = _reshaped_nodes(cluster, observed.probes["nodes"] or "")
    hurt: dict[str, list[str]] = {}
    for row in observed.probes["jobs"].splitlines():
        job, partitions, hosts = row.split("|")
        used = set(hostlist.expand(hosts)) if hosts else set()
        if gone := [name for name in partitions.split(",") if name not in members]:
            hurt.setdefault(f"removing partition {gone[0]}", []).append(job)
        elif left := used - set().union(*(members[name] for name in partitions.split(","))):
            hurt.setdefault(f"taking {min(left)} out of partition {partitions}", []).append(job)
        elif changed := used & reshaped:
            hurt.setdefault(f"changing the CPUs or GPUs of {min(changed)}", []).append(job)
    for change, jobs in hurt.items():
        yield Blocker(
            f"{change} would end {len(jobs)} job(s): {', '.join(jobs[:10])}",
            "drain it with scontrol, and deploy when they have finished",
        )


def _reshaped_nodes(cluster: Cluster, rows: str) -> set[str]:
    reshaped = set()
    for name, cpus, gres in (row.split("|") for row in rows.splitlines()):
        node = cluster.by_name.get(name)
        if node and (int(cpus) != node.group.cpus.total or parse_gpus(gres) != node.gpu_counts):
            reshaped.add(name)
    return reshaped
