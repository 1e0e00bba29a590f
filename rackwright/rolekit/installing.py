"""For roles that install more than named packages: files with checksums."""

import functools
import hashlib
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from rackwright.common.errors import KeyPath, Problem
from rackwright.model import Cluster, Node
from rackwright.model.sources import Packages, PackageSource, Program
from rackwright.model.systems import System
from rackwright.rolekit.readings import Answer
from rackwright.rolekit.resources import Action, Command, Phase, ProbedTask, Upload
from rackwright.rolekit.templates import shipped

INSTALL_SECONDS = 3000
DOWNLOADS = "/var/cache/rackwright"
MAX_UPLOAD_BYTES = 200_000_000
# A machine has one time daemon, so chrony replaces these. Nothing else is ever removed.
_TIME_DAEMONS = ("systemd-timesyncd", "ntp", "ntpsec", "openntpd", "ntpd-rs")


def install(system: System, *packages: str) -> Command:
    # The installer adds the system's repository packages by itself, and only where they are due.
    others = [name for name in packages if name not in system.repository_packages]
    return Command(("sh", "-c", installer(system), "install", *others), timeout=INSTALL_SECONDS)


def dnf(system: System, *words: str) -> Command:
    """Any command of dnf's, with the inventory's proxy and repositories."""
    return Command(("sh", "-c", installer(system), "dnf", "--dnf", *words), timeout=INSTALL_SECONDS)


def installer(system: System) -> str:
    """The script that installs packages. Another script runs it as `sh -c "$it" install ...`."""
    return _variables(system) + shipped(f"install-{system.package_manager}.sh")


def trial(system: System) -> str:
    """The script that says what would stop the installer."""
    return _variables(system) + shipped(f"try-{system.package_manager}.sh")


def _variables(system: System) -> str:
    if system.uses_apt:
        return f"time_daemons={shlex.quote('|'.join(_TIME_DAEMONS))}\n"
    # EPEL's packages depend on some from CRB. Unlike --enablerepo, this lets the node lack a name.
    options = [f"--setopt={name}.enabled=1" for name in system.builder_repositories]
    urls = system.repository_package_urls
    entries = [f"{name}={urls.get(name, name)}" for name in system.repository_packages]
    return (
        f"only={shlex.quote(' '.join(options))}\n"
        f"repository_packages={shlex.quote(' '.join(entries))}\n"
    )


def proxy_variables(cluster: Cluster) -> dict[str, str]:
    packages = cluster.section(Packages)
    if not packages.proxy:
        return {}
    direct = ",".join(["localhost", cluster.head.name, *packages.no_proxy])
    return {"http_proxy": packages.proxy, "https_proxy": packages.proxy, "no_proxy": direct}


def download(cluster: Cluster, url: str, target: str, sha256: str = "") -> Command:
    argv = ("python3", "-I", "-c", shipped("receive.py"), target, sha256, url)
    return Command(argv, timeout=INSTALL_SECONDS, env=proxy_variables(cluster))


def bring(cluster: Cluster, source: PackageSource | Program, target: str) -> Command:
    """Puts the source at ``target`` on the node: by download, or from the admin's machine."""
    if source.url:
        return download(cluster, source.url, target, source.sha256 or "")
    argv = ("python3", "-I", "-c", shipped("receive.py"), target, source.sha256 or "")
    return Command(argv, (Upload(cluster.local_path(source.file or "")),))


def sources_for(node: Node, sources: Sequence[PackageSource]) -> list[PackageSource]:
    return [source for source in sources if source.suits(node.system, node.slurm_release)]


def supplied_packages(
    cluster: Cluster,
    node: Node,
    label: str,
    sources: Sequence[PackageSource],
    program: str,
    hint: str = "",
) -> ProbedTask:
    """Installs the site's packages when they change, or when ``program`` (a glob) has gone."""
    sources = sources_for(node, sources)
    receipt = f"{DOWNLOADS}/{label}.installed"
    identity = " ".join(source.sha256 or source.origin for source in sources)

    def actions(found: Answer) -> Iterator[Action]:
        if found == identity:
            return
        commands, packages = [], []
        for source in sources:
            path = f"{DOWNLOADS}/{source.sha256}{source.origin[-4:]}"
            packages.append(source.name or path)
            if not source.name:
                commands.append(bring(cluster, source, path))
        # A rebuild for another Slurm has the same version, and the site may go back to one.
        downgrade = ["--allow-downgrades"] if node.system.uses_apt else []
        commands.append(install(node.system, "--reinstall", *downgrade, *packages))
        record = f'ls {program} && mkdir -p {DOWNLOADS} && printf %s "$0" >{receipt}'
        commands.append(Command(("sh", "-c", record, identity)))
        names = ", ".join(source.origin.rpartition("/")[2] for source in sources)
        yield Action(f"install {label} from {names}", tuple(commands), hint)

    probe = ("sh", "-c", f"ls {program} >/dev/null && cat {receipt}")
    return ProbedTask(f"{label} packages", Phase.PACKAGES, probe, actions)


def check_files(
    cluster: Cluster, place: KeyPath, sources: Sequence[PackageSource]
) -> Iterator[Problem]:
    for index, source in enumerate(sources):
        yield from check_file(cluster, (*place, index), source)


def check_file(
    cluster: Cluster, place: KeyPath, source: PackageSource | Program
) -> Iterator[Problem]:
    if not source.file:
        return
    path = cluster.local_path(source.file)
    if not path.is_file():
        yield Problem(place, f"{path} does not exist", "paths start at the inventory's folder")
    elif path.stat().st_size > MAX_UPLOAD_BYTES:
        yield Problem(place, f"{path} is past the limit of 200 MB", "serve it, and use url:")
    elif (found := sha256_of(path)) != source.sha256:
        yield Problem(
            (*place, "sha256"),
            f"{path} has the checksum {found}",
            "fetch the file again, or correct sha256 if you meant to replace it",
        )


def sha256_of(path: Path) -> str:
    status = path.stat()
    return _cached_sha256(path, status.st_mtime_ns, status.st_size)


@functools.cache
def _cached_sha256(path: Path, *_version: int) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
