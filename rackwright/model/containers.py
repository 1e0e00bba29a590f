"""The `containers:` and `registry:` sections."""

from typing import Annotated

from pydantic import BeforeValidator

from rackwright.common.errors import BadValueError, quoted
from rackwright.model.cluster import Cluster, Node
from rackwright.model.sources import PackageSource, Pin, Url
from rackwright.model.units import DAY, Duration, Quota
from rackwright.model.values import (
    DataPath,
    Flag,
    HostAddress,
    Label,
    PortNumber,
    Section,
    matching,
    one_of,
    parse_flag,
)

# The folder that holds each user's registry logins, in NAME/.credentials.
LOGINS = "/etc/rackwright/registry-logins"
# The name with which kubelets log in to the site's registry. Its capital letter keeps it from
# clashing with any user's.
NODES_LOGIN = "Kubernetes"

# What `enroot: true` installs. No checksum is known for NVIDIA's other packages.
_ENROOT_RELEASE = "https://github.com/NVIDIA/enroot/releases/download/v4.2.1"
ENROOT_MACHINE = "x86_64"
ENROOT_PINS = (
    Pin(
        "enroot_4.2.1-1_amd64.deb",
        "5955c51e88df0c5ed538d87abb5264609d4bad55fa8570745ed5d4ec66c8ab91",
    ),
    Pin(
        "enroot+caps_4.2.1-1_amd64.deb",
        "ca22652dcbdd3ebb6e2c68df781ef4301647c79dd7a41ed62899c2fd0f692750",
    ),
)


def _pinned_enroot(base: str) -> list[PackageSource]:
    return [
        PackageSource.model_construct(url=pin.url_at(base), sha256=pin.sha256)
        for pin in ENROOT_PINS
    ]


def _flag_as_packages(value: object) -> object:
    """Reads `true` as NVIDIA's release, and `false` as no packages."""
    if not isinstance(value, str | bool):
        return value
    try:
        return _pinned_enroot(_ENROOT_RELEASE) if parse_flag(str(value).strip()) else []
    except BadValueError:
        cause = f"{quoted(str(value))} is neither true, false nor a list of packages"
        raise BadValueError(cause, "write true for NVIDIA's own release") from None


class Containers(Section):
    """The container runtimes that users get on the login nodes and in Slurm jobs."""

    enroot: Annotated[
        list[PackageSource],
        BeforeValidator(_flag_as_packages, json_schema_input_type=bool | list[PackageSource]),
    ] = []
    """Write true for NVIDIA's own release of enroot. Or list the two packages enroot and
    enroot+caps, each like {file: ..., sha256: ...}.
    """
    enroot_mirror: Url | None = None
    """The URL of a folder that holds copies of the two files that `enroot: true` installs. By
    default they come from NVIDIA's release on GitHub.
    """
    pyxis: list[PackageSource] = []
    """The packages that install pyxis, the plugin for `srun --container-image`. List one for each
    Slurm release in the cluster.
    """
    apptainer: list[PackageSource] = []
    """The packages that install Apptainer, each from a file, a URL or a repository."""
    toolkit: Annotated[str, one_of("source", ("nvidia", "repositories", "external"))] = "nvidia"
    """Where NVIDIA's container toolkit comes from: `nvidia` for NVIDIA's repository, `repositories`
    for the nodes' own, or `external` if the site installs it. The default is `nvidia`.
    """
    build: Flag = False
    """Whether users can build images with rootless Buildah on the login nodes. The default is
    false.
    """
    docker: Flag = False
    """Whether users can run rootless Docker inside their jobs. The default is false."""
    path: DataPath = "/var/lib/user-containers"
    """The folder on each node's own disk that holds users' containers. Each user gets PATH/UID. The
    default is /var/lib/user-containers.
    """
    keep_cache: Duration = 14 * DAY
    """How long a downloaded image layer may go unused before it is deleted. The default is 14d."""
    credentials: dict[
        HostAddress, Annotated[str, matching(r"[\w$.@+-]+", "a login", "give the account's name")]
    ] = {}
    """The registry logins that all users share and can read, by registry, such as {nvcr.io:
    $oauthtoken}. Each password is the secret registry_password_REGISTRY.
    """
    check_image: Annotated[
        str, matching(r"docker://[\w.:#/@-]+", "an image", "write it like docker://ubuntu")
    ] = "docker://ubuntu"
    """The image that `rackwright verify` imports if the site has no registry, and that the guide's
    example uses. The default is docker://ubuntu.
    """

    @property
    def is_used(self) -> bool:
        return bool(self.enroot or self.apptainer or self.build or self.docker)

    @property
    def has_pinned_enroot(self) -> bool:
        """Whether enroot is NVIDIA's release, as `enroot: true` asks."""
        return [one.url for one in self.enroot] == [p.url_at(_ENROOT_RELEASE) for p in ENROOT_PINS]

    @property
    def enroot_packages(self) -> list[PackageSource]:
        """The packages under `enroot`, at the site's mirror if it has one."""
        if self.enroot_mirror and self.has_pinned_enroot:
            return _pinned_enroot(self.enroot_mirror)
        return self.enroot


class RegistryCache(Section):
    """A pull-through cache of another registry."""

    upstream: Url = "https://registry-1.docker.io"
    """The URL of the registry to cache. The default is Docker Hub, https://registry-1.docker.io."""
    port: PortNumber = 5001
    """The TCP port on which the cache listens. The default is 5001."""
    max_size: Quota | None = None
    """How large the cache may grow, such as 500 GiB. Above that, the layers that have been unused
    longest are deleted. By default there is no limit.
    """


class Registry(Section):
    """The site's own registry for container images. It runs only if `node` is given."""

    node: Label | None = None
    """The name of the Debian or Ubuntu node that runs the site's registry. Without it, there is no
    registry.
    """
    port: PortNumber = 5000
    """The TCP port on which the site's registry listens. The default is 5000."""
    path: DataPath = "/srv/registry"
    """The folder in which the registry keeps its images. The default is /srv/registry."""
    cache: RegistryCache | None = None
    """A second registry on the same node, which caches another one and takes no pushes. Write {} to
    cache Docker Hub.
    """


def serves_users(node: Node) -> bool:
    """Whether users run programs on this node: a login node, or one that runs Slurm jobs."""
    return node.has_role("login") or node.runs_slurm_jobs


def registry_address(cluster: Cluster) -> str | None:
    """HOST:PORT of the site's registry, or None if it has none."""
    registry = cluster.section(Registry)
    return f"{registry.node}:{registry.port}" if registry.node else None


def certificate_path(node: Node) -> str:
    """Where a node keeps the certificate of the site's registry."""
    return f"{node.system.certificates['folder']}/rackwright-registry.crt"


def allows_task_prolog(cluster: Cluster) -> bool:
    """Whether Slurm can have a TaskProlog.

    With pyxis it cannot: the program would run inside the container, where Slurm 24.11 cannot even
    start it.
    """
    return not cluster.section(Containers).pyxis
