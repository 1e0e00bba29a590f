"""The policy module `rackwright`: our file contexts, and the rules that no boolean offers.

It is in CIL, which semodule reads with no compiler. Each node's module holds only what that node
needs, so a feature's rules go when the feature does.
"""

import hashlib
import re

from rackwright.model import Cluster, Node
from rackwright.model.access import needs_a_job
from rackwright.model.containers import Containers
from rackwright.model.people import LOCAL_HOMES
from rackwright.model.scratch import Scratch
from rackwright.model.slurm import SLURMD_SPOOL
from rackwright.rolekit.observed import Observed
from rackwright.rolekit.resources import Action, Command, Phase, Probe, Task
from rackwright.rolekit.templates import LIBRARY, template
from rackwright.roles.selinux.homes import mounted_home_type, other_home_folders
from rackwright.roles.selinux.state import (
    COMPILE_SECONDS,
    RECORDS,
    forget,
    output_of,
    record,
    recorded,
)

NAME = "rackwright"
PROBE = Probe("selinux: modules", ("semodule", "--list-modules"))
# slurmd has no policy of its own. It runs in the first on Enterprise Linux, in the second on
# Debian, and in the third if an admin starts it by hand.
SLURM_DOMAINS = ("unconfined_service_t", "initrc_t", "unconfined_t")
# Newer policies run each login's PAM stack in the second.
_SSHD_DOMAINS = ("sshd_t", "sshd_session_t")
_LOAD = 'mkdir -p "${0%/*}" && cat >"$0" && semodule --install "$0"'


def task(cluster: Cluster, node: Node, observed: Observed) -> Task:
    """Loads the module in the first phase, because that is when the admins' homes are made."""
    text = source(cluster, node)
    is_listed = NAME in output_of(observed, PROBE).split()
    actions = []
    if not is_listed or recorded(observed, "module") != [version(text)]:
        commands = (
            forget("module", *recorded(observed, "module")),
            Command(("sh", "-c", _LOAD, f"{RECORDS}/{NAME}.cil"), text, COMPILE_SECONDS),
            Command(("mkdir", "-p", LOCAL_HOMES)),
            Command(("restorecon", LOCAL_HOMES)),
            record("module", version(text)),
        )
        actions.append(Action(f"load the SELinux module {NAME}", commands))
    return Task("selinux: module", Phase.IDS, (), lambda _: actions)


def source(cluster: Cluster, node: Node) -> str:
    return template(
        __file__,
        "module.cil.j2",
        pattern=_pattern,
        # Some policies look /usr/local/lib up as /usr/lib.
        libraries=(LIBRARY, LIBRARY.replace("/local", "")),
        home_folders=other_home_folders(cluster, node),
        has_ceph_homes=mounted_home_type(cluster, node) == "ceph",
        sshd_domains=_SSHD_DOMAINS,
        slurm_domains=SLURM_DOMAINS,
        spool=SLURMD_SPOOL if adopts_logins(cluster, node) else None,
        job_tmp=job_tmp(cluster, node),
        image_store=image_store(cluster, node),
    )


def version(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def adopts_logins(cluster: Cluster, node: Node) -> bool:
    return needs_a_job(cluster, node) and node.runs_slurm_jobs


def job_tmp(cluster: Cluster, node: Node) -> str | None:
    """The folder that holds each job's /tmp, if an SSH login gets the /tmp of its job."""
    scratch = cluster.section(Scratch)
    logins_share_it = scratch.private_tmp and adopts_logins(cluster, node)
    return f"{scratch.path}/job-tmp" if logins_share_it else None


def image_store(cluster: Cluster, node: Node) -> str | None:
    """The folder of users' Buildah storage, if this node has any."""
    containers = cluster.section(Containers)
    return containers.path if containers.build and node.has_role("login") else None


def _pattern(path: str) -> str:
    """The path as a regular expression. An inventory's path has no other special characters."""
    return re.sub(r"[.+]", r"\\\g<0>", path)
