"""Which repositories a node needs for its driver and CUDA, and how NVIDIA's is added."""

from collections.abc import Iterator

from rackwright.model import Cluster, Node
from rackwright.model.containers import serves_users
from rackwright.model.drivers import Driver, Nvidia, driver_for, nvlink_switch
from rackwright.model.monitoring import Monitoring
from rackwright.model.software import Software
from rackwright.model.sources import Packages, Repository
from rackwright.rolekit import apt_sources, repositories
from rackwright.rolekit.contributions import ManagedPath
from rackwright.rolekit.observed import Observed
from rackwright.rolekit.resources import File, Phase, Provisional, Resource
from rackwright.rolekit.templates import HEADER
from rackwright.roles.nvidia import installation, keyring, non_free
from rackwright.roles.nvidia.kept import KeptDriver, recognise
from rackwright.roles.nvidia.state import DriverState

NVIDIA_URL = "https://developer.download.nvidia.com/compute/cuda/repos"
# NVIDIA's folder for each architecture, where its name differs from the kernel's.
_PLATFORMS = {"aarch64": "sbsa"}
# NVIDIA's driver packages have the distribution's names, and higher versions.
_PIN = File(
    "/etc/apt/preferences.d/0-rackwright-cuda",
    f"{HEADER}Package: *\nPin: release l=NVIDIA CUDA\nPin-Priority: 100\n",
    phase=Phase.SOURCES,
)


def contribute() -> Iterator[ManagedPath]:
    yield ManagedPath(non_free.PATH, "the node needs Debian's non-free, and does not list it")
    for path in (_PIN.path, "/etc/*/rackwright-cuda.*", "/etc/apt/*/rackwright-cuda.*"):
        yield ManagedPath(path, "the node needs a package from NVIDIA's repository")


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    driver = driver_for(cluster, node)
    origins = _software_origins(cluster, node)
    if not (driver or origins):
        return
    if node.system.uses_apt:
        yield from (apt_sources.PROBE, keyring.PROBE)
    assumed: list[Resource] = []
    if "nvidia" in origins or (driver and (driver.source == "nvidia" or nvlink_switch(node) >= 5)):
        assumed += _listed_by_us(cluster, node, _usual_platform(node))
        assumed += [_PIN] if _needs_pin(node, driver) else []
    yield Provisional(
        "sources", tuple(assumed), lambda observed: _once_read(cluster, node, observed)
    )


def _once_read(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Resource]:
    """The repositories and the pin, now that we know the node's driver and its own sources."""
    driver, origins = driver_for(cluster, node), _software_origins(cluster, node)
    # A repository that was added for one package stays, for that package's upgrades.
    was_added = bool({_PIN.path, repositories.list_file(cluster, node, "cuda")} & {*observed.paths})
    if driver:
        state = DriverState.of(observed)
        if kept := recognise(node, state):
            driver = None
            origins |= _companion_origins(kept, was_added)
        else:
            origins.add(driver.source)
            if nvlink_switch(node) >= 5 and (was_added or "nvlsm" not in state.packages):
                origins.add("nvidia")

    machine, is_replaced = observed.hardware.machine, cluster.section(Packages).replace_sources
    platform = _PLATFORMS.get(machine, machine)
    url, listed = _url(cluster, node, platform), []
    if node.system.uses_apt and not is_replaced:
        listed = apt_sources.others_for(observed, url, "./")
        if not cluster.section(Nvidia).mirror:
            yield from keyring.settle(cluster, node, observed, url, is_needed="nvidia" in origins)
    if "nvidia" in origins:
        yield from _listed_by_us(cluster, node, platform)
    # Whoever else lists the repository has also chosen its pins, to suit their own driver.
    is_from_keyring = was_added and all(map(keyring.has_written, listed))
    is_ours = "nvidia" in origins and (not listed or is_from_keyring)
    could_replace_our_driver = bool(driver and (listed or "nvidia" in origins))
    if (is_ours or could_replace_our_driver) and _needs_pin(node, driver):
        yield _PIN
    if "distribution" in origins and node.system.non_free_components and not is_replaced:
        yield from non_free.add(node, observed)


def _software_origins(cluster: Cluster, node: Node) -> set[str]:
    """Where everything but the driver comes from."""
    origins = set(cluster.section(Software).cuda.values() if serves_users(node) else ())
    if node.gpus and cluster.section(Monitoring).dcgm_exporter:
        origins.add("nvidia")
    if any(gpus.mig for gpus in node.gpus):
        origins.add("distribution")  # Slurm's NVML plugin is in Debian's contrib
    return origins & {"nvidia", "distribution"}


def _companion_origins(kept: KeptDriver, was_added: bool) -> set[str]:
    origins = {companion.source for companion in kept.missing_companions}
    if "nvlsm" in installation.missing_for_switches(kept):
        origins.add("nvidia")
    if was_added and (kept.fabric_manager or not kept.node.system.uses_apt):
        origins.add("nvidia")
    return origins


def _needs_pin(node: Node, driver: Driver | None) -> bool:
    """Whether NVIDIA's repository has to be kept from supplying the driver."""
    return node.system.uses_apt and not (driver and driver.source == "nvidia")


def _usual_platform(node: Node) -> str:
    """NVIDIA's name for the processor, guessed from the cards until the node has been read."""
    return next((gpus.card.platform for gpus in node.gpus if gpus.card), "x86_64")


def _url(cluster: Cluster, node: Node, platform: str) -> str:
    mirror = cluster.section(Nvidia).mirror
    root = mirror.url.rstrip("/") if mirror else NVIDIA_URL
    return f"{root}/{node.system.nvidia.repository}/{platform}"


def _listed_by_us(cluster: Cluster, node: Node, platform: str) -> Iterator[Resource]:
    """Lists a mirror, or NVIDIA's own server for dnf. For apt, cuda-keyring lists that server."""
    url = _url(cluster, node, platform)
    if mirror := cluster.section(Nvidia).mirror:
        source = Repository.model_construct(url=url, key=mirror.key, unsigned=mirror.unsigned)
        yield from repositories.repository(cluster, node, "cuda", source)
    elif key := node.system.nvidia.repository_key:
        # Every platform has the same key, and it is read before the node's platform is known.
        key_url = f"{_url(cluster, node, _usual_platform(node))}/{key}"
        source = Repository.model_construct(url=url)
        yield from repositories.repository(cluster, node, "cuda", source, key_url)
