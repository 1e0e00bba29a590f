"""What every container tool shares, and the rootless ones: Buildah, Docker and Apptainer."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from rackwright.common.errors import Problem
from rackwright.model import Cluster, Node, per_cluster
from rackwright.model.containers import Containers, serves_users
from rackwright.model.kubernetes import is_member
from rackwright.model.mounts import HOME
from rackwright.model.sources import Repository
from rackwright.rolekit import installing, prerequisites, repositories
from rackwright.rolekit.contributions import ManagedPath
from rackwright.rolekit.node_choice import ALL_BUT_GATEWAYS, Nodes
from rackwright.rolekit.observed import Blocker, Observed
from rackwright.rolekit.readings import Answer
from rackwright.rolekit.resources import (
    Action,
    Command,
    Directory,
    File,
    Package,
    Phase,
    ProbedTask,
    Resource,
)
from rackwright.rolekit.templates import HEADER, node_program, template
from rackwright.roles.containers import kernel_modules

APPLIES_TO = ALL_BUT_GATEWAYS
SECTIONS = {"containers": Containers}
_CONFLICTS_PROBE = "other Docker packages"
_TOOLKIT_URL = "https://nvidia.github.io/libnvidia-container"
_TOOLKIT_FOLDERS = {"deb": "deb/$(ARCH)", "rpm": "rpm/$basearch"}
_SYSCTL = "/etc/sysctl.d/60-rackwright-containers.conf"
# Only Debian's kernels have the second setting. Its leading dash lets it be missing elsewhere.
_USER_NAMESPACES = "user.max_user_namespaces = 65536\n-kernel.unprivileged_userns_clone = 1\n"


def contribute(cluster: Cluster) -> Iterator[ManagedPath]:
    if cluster.section(Containers).is_used:
        for setting in ("user/max_user_namespaces", "kernel/unprivileged_userns_clone"):
            yield ManagedPath(f"/proc/sys/{setting}", on=Nodes(lambda _, node: serves_users(node)))


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    containers = cluster.section(Containers)
    is_used = containers.is_used and serves_users(node)
    if node.gpus and containers.toolkit != "external" and (is_used or node.runs_pods):
        yield from _nvidia_toolkit(cluster, node, containers)
    if not is_used:
        return
    yield from _folders(cluster)
    yield Package("procps")  # for sysctl
    yield File(_SYSCTL, HEADER + _USER_NAMESPACES)
    probe = ("cat", "/proc/sys/user/max_user_namespaces")
    yield ProbedTask("user namespaces", Phase.SERVICES, probe, _allow_user_namespaces)
    if containers.build and node.has_role("login"):
        yield Package("buildah")
        for name in ("storage.conf", "containers.conf"):
            text = template(__file__, f"{name}.j2", path=containers.path)
            yield File(f"/etc/containers/{name}", text)
        # enroot tries its login on a manifest without accepting OCI, so the registry says 404.
        docker_format = f"{HEADER}export BUILDAH_FORMAT=docker\n"
        yield File("/etc/profile.d/rackwright-buildah.sh", docker_format)
    if containers.docker and node.runs_slurm_jobs:
        yield from kernel_modules.declare(node)
        yield Package("docker")
        yield from prerequisites.look_for(
            node, _CONFLICTS_PROBE, node.system.conflicts.get("docker", [])
        )
        yield File("/usr/local/bin/with-docker", node_program(__file__, "with-docker.sh"), 0o755)
        yield File("/etc/rackwright/docker.json", template(__file__, "docker.json.j2"))
    if containers.apptainer:
        sources = containers.apptainer
        yield installing.supplied_packages(
            cluster, node, "apptainer", sources, "/usr/bin/apptainer"
        )
        cache = f'export APPTAINER_CACHEDIR="{containers.path}/$(id -u)/cache/apptainer"\n'
        yield File("/etc/profile.d/rackwright-apptainer.sh", HEADER + cache)


def validate(cluster: Cluster) -> Iterator[Problem]:
    containers = cluster.section(Containers)
    yield from installing.check_files(cluster, ("containers", "apptainer"), containers.apptainer)
    path = PurePosixPath(containers.path)
    if any(path.is_relative_to(shared) for shared in (HOME, "/var/tmp", "/tmp", *cluster.mounts)):
        yield Problem(
            ("containers", "path"),
            f"containers cannot be unpacked in {path}",
            "name a folder on the nodes' own disks, outside /tmp",
        )
    for node in filter(serves_users, cluster.group_leaders):
        if containers.apptainer and not installing.sources_for(node, containers.apptainer):
            cause = f"none of these packages is for {node.system.name}"
            yield Problem(("containers", "apptainer"), cause, "add one")
    if containers.docker:
        nodes = [node for node in cluster.group_leaders if node.runs_slurm_jobs]
        place = ("containers", "docker")
        yield from prerequisites.check_repository(cluster, place, nodes, "docker")
        yield from _containerd_clash(cluster, nodes)
    for name, person in cluster.inventory.users.items():
        if "docker" in person.groups:
            yield Problem(
                ("users", name, "groups"),
                "a member of the group docker can become root and use every GPU",
                "set containers.docker: true, which gives every job a Docker of its own",
            )


def blockers(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Blocker]:
    group = observed.groups.get("docker")
    members = sorted(set(group.members if group else ()) & cluster.inventory.users.keys())
    if cluster.section(Containers).docker and members:
        yield Blocker(
            f"the group docker makes root of {', '.join(members)}",
            f"run `gpasswd --delete {members[0]} docker` here; jobs use with-docker instead",
        )
    if conflicts := " ".join(prerequisites.found(observed, _CONFLICTS_PROBE)):
        wanted = node.system.package_names("docker")[0]
        yield Blocker(
            f"containers.docker needs {wanted}, which cannot be installed beside {conflicts}",
            f"drain the node, run `{node.system.package_manager} remove {conflicts}` there, and "
            "see that packages.repositories has Docker's own; or drop containers.docker",
        )


def _containerd_clash(cluster: Cluster, nodes: list[Node]) -> Iterator[Problem]:
    """Finds nodes where Docker's packages would replace the containerd that Kubernetes uses.

    This can happen on a head that also runs Slurm's jobs, because it needs both.
    """
    for node in nodes:
        runtime = node.system.package_names("pod-runtime") if is_member(cluster, node) else []
        if set(runtime) & set(node.system.conflicts.get("docker", [])):
            yield Problem(
                ("containers", "docker"),
                f"on {node.system.name}, Docker would replace the containerd of {node.name}",
                f"take the role compute from {node.name}, or drop containers.docker",
            )


@per_cluster
def _folders(cluster: Cluster) -> list[Resource]:
    """A folder for each user's containers.

    Root makes them all, because the first user to make one would own the parent folders.
    """
    containers = cluster.section(Containers)
    uids = {name: person.uid for name, person in cluster.people.items()}
    at_boot = template(
        __file__, "tmpfiles.conf.j2", path=containers.path, uids=uids, age=containers.keep_cache
    )
    return [
        Directory(containers.path),
        *(Directory(f"{containers.path}/{uid}", 0o700, name, name) for name, uid in uids.items()),
        File("/etc/tmpfiles.d/rackwright-containers.conf", at_boot),
    ]


def _allow_user_namespaces(limit: Answer) -> Iterator[Action]:
    if limit != "65536\n":
        yield Action("allow user namespaces", (Command(("sysctl", "--load", _SYSCTL)),))


def _nvidia_toolkit(cluster: Cluster, node: Node, containers: Containers) -> Iterator[Resource]:
    if containers.toolkit == "nvidia":
        folder = _TOOLKIT_FOLDERS[node.system.package_format]
        source = Repository.model_construct(url=f"{_TOOLKIT_URL}/stable/{folder}")
        key_url = f"{_TOOLKIT_URL}/gpgkey"
        yield from repositories.repository(
            cluster, node, "container-toolkit", source, key_url, signs_only_index=True
        )
    yield Package("nvidia-container-toolkit")
