"""For `status`: could a user submit a job now, and will the jobs that wait ever start?"""

import re
import shlex
from collections.abc import Iterator

from testinfra.host import Host

from rackwright.common.errors import RackwrightError
from rackwright.engine.connecting import UnreachableError
from rackwright.engine.site import Site
from rackwright.model import Cluster, Node
from rackwright.rolekit import submitting
from rackwright.rolekit.in_words import first_ten
from rackwright.rolekit.job_queue import STRANDED
from rackwright.verify import backend
from rackwright.verify.problems import READ_LOGS, TRY_A_LOGIN, Problem

# A daemon that systemd had to restart counts as unsteady for this long.
STEADY_SECONDS = 120
_READ_DAEMONS = """
cut -d. -f1 /proc/uptime
exec systemctl show -p Id,ActiveState,NRestarts,ActiveEnterTimestampMonotonic -- "$@"
"""
# This writes and syncs a file, as the controller does with each job's script.
_TRY_WRITING = """
file=$(mktemp "$0/.status.XXXXXX") || exit
trap 'rm -f "$file"' EXIT
dd if=/dev/zero of="$file" bs=64k count=16 conv=fsync status=none
"""


def problems(site: Site, controller: Node, shell: Host) -> Iterator[Problem]:
    """What keeps jobs from starting. ``shell`` is on ``controller``, the head or its backup."""
    cluster = site.cluster
    if controller is not cluster.head:
        cause = "it cannot be reached, and the backup controller answers"
        words = "no login works, so the backup controller has answered"
        yield Problem(cluster.head.name, cause, TRY_A_LOGIN, words, is_silent=True)
    units = ["munge", "slurmctld"]
    if controller is cluster.head:
        units += ["mariadb", "slurmdbd"]
    yield from _unsteady(controller.name, shell, units)
    folder = cluster.inventory.slurm.state_folder
    written = shell.run("runuser -u slurm -- sh -c %s %s", _TRY_WRITING, folder, seconds=30)
    if not written.succeeded:
        said = submitting.last_words(written.stderr)
        step = f"exec {{inventory}} {{hosts}} -- df -h {folder}"
        yield Problem(controller.name, f"no job can be saved in {folder}: {said}", step)
    step = f"exec {{inventory}} {controller.name} -- squeue -t PENDING"
    yield from (Problem(None, cause, step) for cause in _stranded_jobs(shell))
    for node in _login_nodes_in_service(cluster) or [controller]:
        verify = "verify {inventory} --limit {hosts}"
        try:
            if refusal := _submission_fails(site, node, shell if node is controller else None):
                yield Problem(node.name, refusal, verify)
        except UnreachableError as error:
            yield Problem(node.name, error.cause, TRY_A_LOGIN, is_silent=True)
        except RackwrightError as error:
            yield Problem(node.name, error.cause, verify)


def _unsteady(node: str, shell: Host, units: list[str]) -> Iterator[Problem]:
    """Says which of the units are down, or have crashed a moment ago."""
    done = shell.run(shlex.join(["sh", "-c", _READ_DAEMONS, "-", *units]))
    if not done.succeeded:
        said = submitting.last_words(done.stderr)
        yield Problem(node, f"the state of its daemons cannot be read: {said}")
        return
    uptime, _, blocks = done.stdout.partition("\n")
    for name, block in zip(units, blocks.split("\n\n"), strict=True):
        unit = dict(re.findall(r"(\w+)=(.*)", block))
        age = int(uptime) - int(unit["ActiveEnterTimestampMonotonic"]) // 10**6
        if unit["ActiveState"] not in ("active", "reloading"):
            words = f"{name} is not running"
        elif unit["NRestarts"] != "0" and age < STEADY_SECONDS:
            words = f"{name} failed, and was restarted {age} s ago"
        else:
            continue
        yield Problem(node, f"{words}; see `journalctl -u {name}`", f"{READ_LOGS} {name}", words)


def _stranded_jobs(shell: Host) -> Iterator[str]:
    """Says which waiting jobs can never start, and why."""
    done = shell.run("squeue -ah -t PENDING -o %s", "%i|%u|%r")
    if not done.succeeded:
        yield f"the waiting jobs cannot be read: {submitting.last_words(done.stderr)}"
        return
    rows = [line.split("|", 2) for line in done.stdout.splitlines()]
    for reason, why in STRANDED.items():
        if jobs := [f"{row[0]} of {row[1]}" for row in rows if row[2:] == [reason]]:
            yield f"jobs that can never start, because {why}: {first_ten(jobs)}"


def _login_nodes_in_service(cluster: Cluster) -> list[Node]:
    logins = (node for node in cluster.nodes if node.has_role("login"))
    return [node for node in logins if node.name not in cluster.out_of_service]


def _submission_fails(site: Site, node: Node, shell: Host | None) -> str | None:
    """Why nobody can submit a job on the node, or None. Without a shell, it logs in."""
    if not site.cluster.partitions:
        return None
    if shell is None:
        with site.shell(node) as channel:
            return _submission_fails(site, node, backend.host_on(channel))
    partition = submitting.open_partition(site.cluster)
    users = submitting.users(shell, site.cluster, partition) if partition else []
    # With no user to try, root still proves munge, slurm.conf and the controller.
    for user in users or ["root"]:
        if not (said := submitting.refusal(shell, user, partition)):
            return None
    return f"sbatch fails {said}"
