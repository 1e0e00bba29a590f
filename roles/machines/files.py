"""The files under `files:`, with their content exactly as the site wrote it."""

from collections.abc import Iterator
from stat import S_IROTH

from rackwright.model import Cluster, Node, per_cluster
from rackwright.model.machines import Files, SiteFile
from rackwright.rolekit.contributions import Daemon
from rackwright.rolekit.resources import Content, File, Phase, Upload, unit_name

# A mistake in these could lock the admin out, so the change is undone unless a new login works.
_LOGIN_FOLDERS = ("/etc/ssh/", "/etc/pam.d/", "/etc/sudoers")
# Jobs that use NVLink die when this restarts.
_ENDS_JOBS = "nvidia-fabricmanager.service"
_MAX_DIFF_BYTES = 1_000_000


def declare(cluster: Cluster, node: Node) -> Iterator[File]:
    for path, entry in cluster.section(Files).root.items():
        if node in cluster.chosen(entry.nodes):
            units = units_to_restart(cluster, node, entry)
            yield File(
                path,
                _contents(cluster)[path],
                entry.mode,
                restarts=units,
                validate=("visudo", "-cqf") if path.startswith("/etc/sudoers") else (),
                needs_drain=_ENDS_JOBS in units,
                phase=Phase.ACCESS if path.startswith(_LOGIN_FOLDERS) else Phase.FILES,
                set_by=("files", path),
            )


def units_to_restart(cluster: Cluster, node: Node, entry: SiteFile) -> tuple[str, ...]:
    """The entry's units, but for the cluster's own daemons that do not belong on this node.

    A restart would start such a daemon there, such as slurmd on the head.
    """
    if not entry.restarts:
        return ()
    ours = {unit_name(daemon.name) for _, daemon in cluster.contributions(Daemon)}
    here = {unit_name(daemon.name) for _, daemon in cluster.contributions_on(node, Daemon)}
    sshd = unit_name(node.system.services["sshd"])
    named = (unit_name(name) for name in entry.restarts)
    units = (sshd if unit in ("ssh.service", "sshd.service") else unit for unit in named)
    return tuple(unit for unit in units if unit in here or unit not in ours)


@per_cluster
def _contents(cluster: Cluster) -> dict[str, Content]:
    return {path: _content(cluster, entry) for path, entry in cluster.section(Files).root.items()}


def _content(cluster: Cluster, entry: SiteFile) -> Content:
    """The content as text if `plan` may show it, and otherwise as parts, which get no diff."""
    is_public = entry.mode & S_IROTH
    if entry.source is None:
        text = entry.text or ""
        if text and not text.endswith("\n"):
            text += "\n"
        return text if is_public else (text,)
    source = cluster.local_path(entry.source)
    if not is_public or source.stat().st_size > _MAX_DIFF_BYTES:
        return (Upload(source),)
    try:
        return source.read_bytes().decode()
    except UnicodeDecodeError:
        return (Upload(source),)
