"""The `containers:` and `registry:` sections."""

from typing import Annotated

from rackwright.model.cluster import Cluster, Node
from rackwright.model.folders import Quota
from rackwright.model.sources import PackageSource, Url
from rackwright.model.units import DAY, Duration
from rackwright.model.values import (
    DataPath,
    Flag,
    HostAddress,
    Label,
    Section,
    matching,
    one_of,
    whole_number,
)

# Holds NAME/.credentials for each user.
LOGINS = "/etc/rackwright/registry-logins"
# How kubelets log in to the site's registry. No account's name has a capital.
NODES_LOGIN = "Kubernetes"

Port = Annotated[int, whole_number(1024, 65_535)]


class Containers(Section):
    enroot: list[PackageSource] = []
    """The packages enroot and enroot+caps."""
    pyxis: list[PackageSource] = []
    """One package for each Slurm release in the cluster."""
    apptainer: list[PackageSource] = []
    toolkit: Annotated[str, one_of("source", ("nvidia", "repositories", "external"))] = "nvidia"
    """Where NVIDIA's container toolkit comes from. `external`: the site installs it."""
    build: Flag = False
    """Rootless Buildah on the login nodes."""
    docker: Flag = False
    """Rootless Docker inside jobs."""
    path: DataPath = "/var/lib/user-containers"
    """On each node's own disk. Each user gets PATH/UID."""
    keep_cache: Duration = 14 * DAY
    """Downloaded layers that nobody has used for this long are deleted."""
    credentials: dict[
        HostAddress, Annotated[str, matching(r"[\w$.@+-]+", "a login", "give the account's name")]
    ] = {}
    """Logins that every user shares, by registry. The secret is registry_password_REGISTRY."""
    check_image: Annotated[
        str, matching(r"docker://[\w.:#/@-]+", "an image", "write it like docker://ubuntu")
    ] = "docker://ubuntu"
    """What `verify` imports when the site has no registry."""

    @property
    def is_used(self) -> bool:
        return bool(self.enroot or self.apptainer or self.build or self.docker)


class RegistryCache(Section):
    upstream: Url = "https://registry-1.docker.io"
    port: Port = 5001
    max_size: Quota | None = None
    """Above this, the layers that have been unused longest are deleted."""


class Registry(Section):
    node: Label | None = None
    """The node that runs the site's registry. There is none unless this is given."""
    port: Port = 5000
    path: DataPath = "/srv/registry"
    cache: RegistryCache | None = None
    """A second instance, which caches another registry and takes no pushes."""


def serves_users(node: Node) -> bool:
    return node.has_role("login") or node.runs_slurm_jobs


def registry_address(cluster: Cluster) -> str | None:
    registry = cluster.section(Registry)
    return f"{registry.node}:{registry.port}" if registry.node else None


def certificate_path(node: Node) -> str:
    """Of the site's registry."""
    return f"{node.system.certificates['folder']}/rackwright-registry.crt"


def allows_task_prolog(cluster: Cluster) -> bool:
    """Under pyxis it would run inside the container, where Slurm 24.11 cannot even start it."""
    return not cluster.section(Containers).pyxis
