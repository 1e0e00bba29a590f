"""enroot, from NVIDIA or from the site, and the site's pyxis for srun --container-image."""

from collections.abc import Iterator

from rackwright.common.errors import Problem
from rackwright.model import Cluster, Node
from rackwright.model.containers import ENROOT_MACHINE, LOGINS, Containers, serves_users
from rackwright.model.software import Software
from rackwright.rolekit import installing
from rackwright.rolekit.contributions import Contribution, GuideSection, JobPath, ManagedPath
from rackwright.rolekit.example_jobs import example_job
from rackwright.rolekit.node_choice import SLURM_NODES, Nodes
from rackwright.rolekit.observed import Blocker, Observed
from rackwright.rolekit.readings import Answer, Refused
from rackwright.rolekit.resources import (
    Action,
    Command,
    File,
    Package,
    Phase,
    ProbedTask,
    Resource,
    unless,
)
from rackwright.rolekit.templates import HEADER, LIBRARY, node_program, template

APPLIES_TO = SLURM_NODES
# Slurm loads this copy of the packaged plugin. The copy is made only once srun has loaded the
# plugin in a trial, so a new package can never break a working srun.
PLUGIN = f"{LIBRARY}/spank_pyxis.so"
_PACKAGED_PLUGIN = "$(find /usr/lib*/slurm /usr/lib/*/slurm -name spank_pyxis.so 2>&- | head -n 1)"
_APPARMOR_PROFILE = "/etc/apparmor.d/enroot"
_PMI_HOOK, _PYTORCH_HOOK = "hooks.d/50-slurm-pmi.sh", "hooks.d/50-slurm-pytorch.sh"
_LIST_PACKAGES = "list the packages enroot and enroot+caps under containers.enroot, with checksums"
_MIRROR_HINT = "set containers.enroot_mirror to a folder with NVIDIA's files, or set packages.proxy"


def contribute(cluster: Cluster) -> Iterator[Contribution]:
    containers = cluster.section(Containers)
    if containers.enroot and cluster.has_slurm:
        yield GuideSection(lambda: _guide(cluster, containers))
    if containers.pyxis:
        yield ManagedPath(PLUGIN, on=Nodes(lambda cluster, node: serves_users(node)))


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    containers = cluster.section(Containers)
    if not containers.enroot or not serves_users(node):
        return
    yield Package("enroot-needs")
    hint = _MIRROR_HINT if containers.has_pinned_enroot else ""
    yield installing.supplied_packages(
        cluster, node, "enroot", containers.enroot_packages, "/usr/bin/enroot", hint
    )
    config = template(
        __file__,
        "enroot.conf.j2",
        path=containers.path,
        logins=LOGINS,
        proxy=installing.proxy_variables(cluster),
    )
    yield File("/etc/enroot/enroot.conf", config)
    paths = [needed.path for _, needed in cluster.contributions(JobPath)]
    mounts = template(__file__, "job-mounts.sh.j2", paths=paths)
    yield File("/etc/enroot/hooks.d/20-rackwright.sh", mounts, 0o755)
    gpus = node_program(__file__, "job-gpus.sh")
    yield File("/etc/enroot/hooks.d/30-rackwright-gpus.sh", gpus, 0o755)
    pytorch = template(__file__, "pytorch.sh.j2", run_packaged_hook=_run_packaged(_PYTORCH_HOOK))
    yield File(f"/etc/enroot/{_PYTORCH_HOOK}", pytorch, 0o755)
    if cluster.section(Software).mpi:
        pmi = f"#!/bin/sh\n{HEADER}{_run_packaged(_PMI_HOOK)}\n"
        yield File(f"/etc/enroot/{_PMI_HOOK}", pmi, 0o755)
    if node.system.restricts_user_namespaces:
        yield File(_APPARMOR_PROFILE, template(__file__, "apparmor.j2"))
        probe = ("grep", "enroot-nsenter", "/sys/kernel/security/apparmor/profiles")
        load = Action(
            "let enroot make user namespaces",
            (Command(("apparmor_parser", "-r", _APPARMOR_PROFILE)),),
        )
        yield unless("enroot's profile", Phase.SERVICES, probe, load)
    elif node.system.has_apparmor:
        # The package brings a profile that older AppArmor cannot parse, and has no need of.
        yield File(_APPARMOR_PROFILE, HEADER)
    if containers.pyxis:
        yield from _pyxis(cluster, node, containers)


def validate(cluster: Cluster) -> Iterator[Problem]:
    containers = cluster.section(Containers)
    for key in ("enroot", "pyxis"):
        yield from installing.check_files(cluster, ("containers", key), getattr(containers, key))
    if containers.pyxis and not containers.enroot:
        yield Problem(
            ("containers", "pyxis"), "pyxis needs enroot", "add enroot: true, or its packages"
        )
    if containers.enroot_mirror and not containers.has_pinned_enroot:
        cause = "this mirror serves only `enroot: true`"
        yield Problem(("containers", "enroot_mirror"), cause, "delete it", warning=True)
    for index, source in enumerate(containers.pyxis):
        if not source.slurm:
            yield Problem(
                ("containers", "pyxis", index),
                "pyxis works only with the Slurm release that it was built for",
                "name that release with slurm:",
            )
    for node in filter(serves_users, cluster.group_leaders):
        names = [source.origin for source in installing.sources_for(node, containers.enroot)]
        if containers.has_pinned_enroot and not names:
            cause = f"no checksum is known for NVIDIA's packages for {node.system.name}"
            yield Problem(("containers", "enroot"), cause, _LIST_PACKAGES)
        elif containers.enroot and (len(names) < 2 or not any("caps" in name for name in names)):
            yield Problem(
                ("containers", "enroot"),
                f"{node.system.name} needs two packages here: enroot, and enroot+caps",
                "add what is missing; without enroot+caps, users cannot import images",
            )
        if containers.pyxis and len(installing.sources_for(node, containers.pyxis)) != 1:
            yield Problem(
                ("containers", "pyxis"),
                f"{node.name} needs one pyxis for Slurm {node.slurm_release} on {node.system.name}",
                "supply exactly one such package before you change Slurm's release",
            )


def blockers(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Blocker]:
    is_pinned = cluster.section(Containers).has_pinned_enroot and serves_users(node)
    if is_pinned and observed.hardware.machine != ENROOT_MACHINE:
        cause = (
            f"no checksum is known for NVIDIA's packages of enroot for {observed.hardware.machine}"
        )
        yield Blocker(cause, _LIST_PACKAGES)


def _guide(cluster: Cluster, containers: Containers) -> str:
    return template(
        __file__,
        "guide.md.j2",
        image=containers.check_image,
        has_pyxis=bool(containers.pyxis),
        job=example_job(cluster),
    )


def _run_packaged(hook: str) -> str:
    """A line of shell that runs one of the hooks that enroot ships but leaves off.

    A hook that fails stops the container, and `enroot bundle` takes ours to machines that have no
    enroot.
    """
    return f"[ ! -x /usr/share/enroot/{hook} ] || exec /usr/share/enroot/{hook}"


def _pyxis(cluster: Cluster, node: Node, containers: Containers) -> Iterator[Resource]:
    yield Package("diffutils")

    def try_and_copy(compared: Answer) -> Iterator[Action]:
        # cmp fails if our copy is missing, or differs from the packaged plugin.
        if isinstance(compared, Refused):
            script = (
                f'set -- "{_PACKAGED_PLUGIN}" {PLUGIN}\n{node_program(__file__, "prove-pyxis.sh")}'
            )
            hint = f"supply a pyxis that was built for Slurm {node.slurm_release}"
            yield Action("prove that pyxis loads", (Command(("sh", "-c", script)),), hint)

    yield installing.supplied_packages(
        cluster, node, "pyxis", containers.pyxis, f'"{_PACKAGED_PLUGIN}"'
    )
    yield ProbedTask(
        "pyxis", Phase.FILES, ("sh", "-c", f'cmp "{_PACKAGED_PLUGIN}" {PLUGIN}'), try_and_copy
    )
    include = "include /etc/slurm/plugstack.conf.d/*.conf\n"
    yield File("/etc/slurm/plugstack.conf", HEADER + include)
    # With `optional`, a job whose container failed to start would run outside it.
    # Imports are too large for the default runtime path, which is in memory.
    line = f"required {PLUGIN} runtime_path={containers.path}/pyxis container_scope=job\n"
    yield File("/etc/slurm/plugstack.conf.d/pyxis.conf", HEADER + line, restarts=("slurmd",))
