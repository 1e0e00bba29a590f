"""With job_logins_only, closes the ways to start a process with no login: cron, at, lingering."""

from collections.abc import Iterator

from rackwright.common.errors import Problem
from rackwright.model import Cluster, Node
from rackwright.model.access import ADMIN_GROUPS, Access, admin_names, needs_a_job
from rackwright.rolekit import site_claims
from rackwright.rolekit.observed import Observed
from rackwright.rolekit.resources import Block, File, Resource
from rackwright.rolekit.templates import HEADER, template

_HARMLESS_DEVICES = ("char-pts", "/dev/ptmx", "/dev/tty", "/dev/fuse", "/dev/net/tun")
NO_GPUS = ("DevicePolicy=closed", *(f"DeviceAllow={device} rw" for device in _HARMLESS_DEVICES))
# The drop-ins of a user's own systemd, by uid. Without a uid, they are everybody's.
MANAGER = "user@{}.service.d"
# cron's PAM service is `cron` on Debian and `crond` on Red Hat.
_PAM_SERVICES = ("cron", "crond", "atd")
_STILL_OPEN_WARNING = "users can still run commands outside a job through that service"


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    if not _is_restricted(cluster, node):
        return
    # Only existing PAM files are edited: one made here would take the place of the package's own.
    yield site_claims.offer(
        "cron and at", cluster, node, _pam_blocks(cluster, node), may_create=False
    )
    # On a login node, the user's slice already keeps a lingering systemd from the GPUs.
    if needs_a_job(cluster, node):
        rules = template(__file__, "linger.rules.j2")
        yield File("/etc/polkit-1/rules.d/10-rackwright-linger.rules", rules)
        # This covers users who linger already, and a polkit that is too old for rules.
        settings = f"{HEADER}[Service]\n" + "".join(f"{line}\n" for line in NO_GPUS)
        yield File(f"/etc/systemd/system/{MANAGER.format('')}/rackwright.conf", settings)


def validate(cluster: Cluster) -> Iterator[Problem]:
    if any(role.from_site for role in cluster.roles):
        blocks = {node: _pam_blocks(cluster, node) for node in cluster.group_leaders}
        yield from site_claims.warnings(cluster, blocks, _STILL_OPEN_WARNING)


def effects(cluster: Cluster, node: Node, observed: Observed) -> Iterator[str]:
    blocks, managed = _pam_blocks(cluster, node), observed.manifest.get("managed", {})
    yield from site_claims.losses(cluster, node, blocks, _STILL_OPEN_WARNING, observed)
    paths = {block.path for block in site_claims.unclaimed(cluster, node, blocks, observed)}
    if any(f"path:{path}" not in managed for path in paths & observed.paths.keys()):
        yield (
            "with job_logins_only, the crontabs and at jobs that users have on compute nodes stop "
            "running; they are kept in /var/spool, and can move to a login node without GPUs"
        )


def _is_restricted(cluster: Cluster, node: Node) -> bool:
    """Whether job_logins_only applies to a node.

    Unlike `needs_a_job`, this holds for a compute node that is a login node too.
    """
    return cluster.section(Access).job_logins_only and node.has_role("compute")


def _pam_blocks(cluster: Cluster, node: Node) -> list[Block]:
    if not (_is_restricted(cluster, node) and (needs_a_job(cluster, node) or node.gpus)):
        return []
    # Unlike cron.allow, PAM also stops the crontabs that users already have.
    text = template(__file__, "cron.pam.j2", admins=admin_names(cluster), groups=ADMIN_GROUPS)
    return [Block(f"/etc/pam.d/{service}", text) for service in _PAM_SERVICES]
