"""Gives what is already on the disk the labels of our module. The agent labels what it writes."""

from rackwright.model import Cluster, Node
from rackwright.model.mounts import HOME
from rackwright.model.scratch import Scratch
from rackwright.model.slurm import SLURMD_SPOOL
from rackwright.rolekit.observed import Observed
from rackwright.rolekit.resources import Action, Command, Phase, Probe, Task
from rackwright.rolekit.templates import LIBRARY
from rackwright.roles.selinux import module
from rackwright.roles.selinux.homes import mounted_home_type, other_home_folders
from rackwright.roles.selinux.state import forget, record, recorded

_PROBE = "selinux: labels"
# Homes can hold millions of files, so only what a login needs is relabelled.
_RELABEL_HOMES = """
for folder; do
    restorecon -i "$folder" "$folder"/* "$folder"/*/.Xauthority || exit
    restorecon -i -R "$folder"/*/.ssh || exit
done
"""


def probe(cluster: Cluster, node: Node) -> Probe:
    """Prints a line for each of our folders whose label is not the policy's."""
    folders = (
        *_recursive_folders(node),
        *_single_folders(cluster, node),
        *other_home_folders(cluster, node),
    )
    return Probe(_PROBE, ("restorecon", "-i", "-n", "-v", *folders))


def task(cluster: Cluster, node: Node, observed: Observed) -> Task:
    """Relabels once the folders are made and scratch is mounted, and before services start."""
    version = module.version(module.source(cluster, node))
    # The root of a new file system has no label.
    gets_scratch = node.group.scratch_disks and cluster.section(Scratch).path not in observed.mounts
    wrong_labels = observed.answer(_PROBE, "the SELinux labels of our folders")
    is_labelled = wrong_labels == "" and recorded(observed, "labels") == [version]
    actions = []
    if gets_scratch or not is_labelled:
        homes = other_home_folders(cluster, node)
        if _keeps_homes_on_its_disk(cluster, node, observed):
            homes.append(HOME)
        # Earlier releases left each file that they wrote with the label of its folder.
        paths = [*_single_folders(cluster, node), *managed_files(observed)]
        commands = (
            Command(("restorecon", "-i", "-R", *_recursive_folders(node)), timeout=3600),
            Command(("restorecon", "-i", "-f", "-"), "".join(f"{path}\n" for path in paths)),
            Command(("sh", "-c", _RELABEL_HOMES, "-", *homes), timeout=3600),
            forget("labels", *recorded(observed, "labels")),
            record("labels", version),
        )
        actions.append(Action("give our files and the homes their SELinux labels", commands))
    return Task("selinux: labels", Phase.SERVICES, (), lambda _: actions)


def managed_files(observed: Observed) -> list[str]:
    keys = observed.manifest.get("managed", ())
    return sorted(key.removeprefix("path:") for key in keys if key.startswith("path:"))


def _keeps_homes_on_its_disk(cluster: Cluster, node: Node, observed: Observed) -> bool:
    mounted = observed.mounts.get(HOME)
    is_on_a_disk = mounted is None or mounted.source.startswith("/dev/")
    return is_on_a_disk and mounted_home_type(cluster, node) is None


def _recursive_folders(node: Node) -> list[str]:
    """Folders that are relabelled with all that is in them."""
    return [LIBRARY, SLURMD_SPOOL] if node.runs_slurm_jobs else [LIBRARY]


def _single_folders(cluster: Cluster, node: Node) -> list[str]:
    """Folders whose contents are users', and are left alone."""
    scratch = cluster.section(Scratch).path if node.group.scratch_disks else None
    folders = (scratch, module.job_tmp(cluster, node), module.image_store(cluster, node))
    return [folder for folder in folders if folder]
