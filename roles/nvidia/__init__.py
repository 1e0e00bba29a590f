"""The NVIDIA driver: kept if the node has one, else built by DKMS; held, with its daemons."""

from collections.abc import Iterator

from rackwright.common.errors import BadValueError, Problem
from rackwright.model import Cluster, Node
from rackwright.model.drivers import Driver, Nvidia, driver_for, nvlink_switch
from rackwright.rolekit import repositories
from rackwright.rolekit.contributions import Contribution, Daemon, ManagedPath
from rackwright.rolekit.node_choice import ALL_BUT_GATEWAYS, GPU_NODES, Nodes
from rackwright.rolekit.observed import Blocker, Observed
from rackwright.rolekit.resources import Command, File, Phase, Provisional, Reboot, Resource, Task
from rackwright.rolekit.templates import HEADER
from rackwright.roles.nvidia import daemons, installation, profiling, sources
from rackwright.roles.nvidia.kept import KeptDriver, recognise
from rackwright.roles.nvidia.obstacles import Obstacles
from rackwright.roles.nvidia.state import PROBE, DriverState

APPLIES_TO = ALL_BUT_GATEWAYS
SECTIONS = {"nvidia": Nvidia}
_BLACKLIST = f"{HEADER}blacklist nouveau\noptions nouveau modeset=0\n"
# This file is written before a driver is installed, so it also marks that driver as ours.
_FOR_OUR_DRIVER = File("/etc/modprobe.d/rackwright-nouveau.conf", _BLACKLIST, phase=Phase.SOURCES)
_FOR_KEPT_DRIVER = File("/etc/modprobe.d/rackwright-kept.conf", _BLACKLIST, phase=Phase.SOURCES)


def contribute(cluster: Cluster) -> Iterator[Contribution]:
    with_switches = Nodes(lambda cluster, node: nvlink_switch(node))
    yield Daemon(daemons.FABRIC_MANAGER, on=with_switches)
    yield ManagedPath(_FOR_KEPT_DRIVER.path, "the node came with a driver", on=GPU_NODES)
    yield from sources.contribute()


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    yield from sources.declare(cluster, node)
    if not node.gpus:
        return
    driver = driver_for(cluster, node)
    assumed = (_FOR_OUR_DRIVER, *daemons.packaged(node)) if driver else ()
    yield PROBE
    yield from profiling.declare(cluster, node)
    yield Provisional("driver", assumed, lambda seen: _once_read(cluster, node, driver, seen))
    yield from daemons.persistence()


def _once_read(
    cluster: Cluster, node: Node, driver: Driver | None, observed: Observed
) -> Iterator[Resource]:
    """What the node needs, now that we know which driver it has."""
    state = DriverState.of(observed)
    kept = recognise(node, state) if driver else None
    if kept:
        yield _FOR_KEPT_DRIVER
        yield from daemons.packaged(node, state)
        if kept.fabric_manager and daemons.FABRIC_MANAGER not in state.units:
            yield from daemons.fabric_manager(node)
        actions = list(installation.for_kept_driver(kept))
    elif driver:
        yield from (_FOR_OUR_DRIVER, *daemons.packaged(node))
        actions = list(installation.for_our_driver(node, driver, state))
    else:
        yield from daemons.packaged(node, state)
        actions = []
    yield Task("driver", Phase.PACKAGES, (), lambda _: actions)
    yield from daemons.restore_persistence(node, observed)
    yield from _reboot(cluster, node, driver, kept, state)


def _reboot(
    cluster: Cluster, node: Node, driver: Driver | None, kept: KeptDriver | None, state: DriverState
) -> Iterator[Reboot]:
    built = state.modules.get(state.kernel)
    # The initramfs has to carry the blacklist and the driver's options, since it may load either.
    rebuild = Command(tuple(node.system.update_initramfs), timeout=1800)
    difference = profiling.difference(cluster, state)
    if driver and state.has_nouveau:
        yield Reboot("nouveau holds the GPUs", (rebuild,))
    elif state.loaded and state.library and state.loaded != state.library:
        reason = f"the loaded driver is {state.loaded}, but its libraries are {state.library}"
        yield Reboot(reason, (rebuild,) if difference else ())
    elif kept and not (kept.uses_dkms or state.loaded or (built and built.version == kept.version)):
        yield Reboot(f"driver {kept.version} has no module for the running kernel, {state.kernel}")
    elif difference:
        yield Reboot(difference, (rebuild,))


def validate(cluster: Cluster) -> Iterator[Problem]:
    if mirror := cluster.section(Nvidia).mirror:
        yield from repositories.check_key(cluster, ("nvidia", "mirror"), mirror.key)
    for node in cluster.group_leaders:
        if problem := _unknown_card(cluster, node):
            yield problem
        try:
            driver_for(cluster, node)
        except BadValueError as error:
            yield Problem(("nodes", node.group_index, "gpus"), error.cause, error.fix)


def blockers(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Blocker]:
    if not node.gpus:
        return
    if problem := _unknown_card(cluster, node):
        yield Blocker(problem.cause, problem.fix)
        return
    state, driver = DriverState.of(observed), driver_for(cluster, node)
    managed = observed.manifest.get("managed", {})
    is_deployed = "service:slurmd.service" in managed or "service:kubelet.service" in managed
    obstacles = Obstacles(cluster, node, state, is_deployed)
    if driver is None:
        yield from obstacles.to_external_driver()
    elif kept := recognise(node, state):
        yield from obstacles.to_kept_driver(kept)
    else:
        yield from obstacles.to_our_driver(driver)


def _unknown_card(cluster: Cluster, node: Node) -> Problem | None:
    """`discover` cannot always tell the model. `check` warns of that, and a deploy is blocked."""
    is_external = cluster.section(Nvidia).driver == "external"
    if is_external or all(gpus.architecture for gpus in node.gpus):
        return None
    return Problem(
        ("nodes", node.group_index, "gpus"),
        "no driver can be chosen for a GPU of unknown model",
        f"before a deploy, take the model from `rackwright discover {node.address or node.name}`, "
        "or set nvidia.driver: external",
        warning=True,
    )
