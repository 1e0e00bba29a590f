"""kubeadm, kubelet and kubectl: as the project's packages, or as files that the site supplies."""

from collections.abc import Iterator

from rackwright.model import Cluster, Node
from rackwright.model.kubernetes import Kubernetes
from rackwright.model.sources import Program, Repository
from rackwright.rolekit import installing, repositories
from rackwright.rolekit.readings import Answer
from rackwright.rolekit.resources import Action, Command, Package, Phase, ProbedTask, Resource

_PROJECT = "https://pkgs.k8s.io/core:/stable:"
_KEY_FILES = {"deb": "Release.key", "rpm": "repodata/repomd.xml.key"}
_SUPPLIED = "/usr/local/bin"
# The checksum is saved in a file, because hashing 200 MB would slow every deploy.
_INSTALL = 'chmod 755 "$0" && mv "$0" "$1" && printf %s "$3" >"$2"'


def folder(cluster: Cluster) -> str:
    return _SUPPLIED if cluster.section(Kubernetes).binaries else "/usr/bin"


def declare(cluster: Cluster, node: Node, programs: list[str]) -> Iterator[Resource]:
    kubernetes = cluster.section(Kubernetes)
    if kubernetes.binaries:
        for name in programs:
            yield _supplied(cluster, name, getattr(kubernetes.binaries, name))
        return
    kind = node.system.package_format
    url = f"{_PROJECT}/v{kubernetes.version}/{kind}/"
    mirror = kubernetes.mirror
    source = Repository.model_construct(**mirror.model_dump() if mirror else {"url": url})
    yield from repositories.repository(
        cluster, node, "kubernetes", source, None if mirror else url + _KEY_FILES[kind]
    )
    yield from map(Package, programs)


def _supplied(cluster: Cluster, name: str, source: Program) -> ProbedTask:
    target, receipt = f"{_SUPPLIED}/{name}", f"{installing.DOWNLOADS}/{name}.installed"
    new = f"{installing.DOWNLOADS}/{name}"
    commands = [
        installing.bring(cluster, source, new),
        Command(("sh", "-c", _INSTALL, new, target, receipt, source.sha256)),
    ]
    if name == "kubelet":
        # Pods outlast a restart of the kubelet. On a first deploy, its unit does not exist yet.
        commands.append(Command(("sh", "-c", "systemctl try-restart kubelet || true")))
    install = Action(f"install {name} from {source.url or source.file}", tuple(commands))
    probe = ("sh", "-c", f"test -x {target} && cat {receipt}")

    def actions(installed_checksum: Answer) -> list[Action]:
        return [] if installed_checksum == source.sha256 else [install]

    return ProbedTask(f"{name} program", Phase.PACKAGES, probe, actions)
