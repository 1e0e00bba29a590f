"""Where a node gets its packages: through a proxy, from the site's mirrors, or both."""

from collections.abc import Iterator

from rackwright.common.errors import Problem
from rackwright.model import Cluster, Node
from rackwright.model.sources import Packages, Repository
from rackwright.rolekit import installing, repositories
from rackwright.rolekit.contributions import ManagedPath
from rackwright.rolekit.resources import File, Phase, Resource
from rackwright.rolekit.templates import HEADER
from rackwright.roles.repositories import slurm_release

SECTIONS = {"packages": Packages}


def contribute(cluster: Cluster) -> Iterator[ManagedPath]:
    reason = "the node uses a repository of that name, whose maker publishes the key"
    yield ManagedPath(f"{repositories.KEYS_FOLDER}/*.asc", reason)


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    for name, source in _repositories(cluster, node).items():
        yield from repositories.repository(cluster, node, repositories.SITE_PREFIX + name, source)
    path, settings = _SETTINGS[node.system.package_manager]
    if text := settings(cluster):
        yield File(path, HEADER + text, phase=Phase.SOURCES)
    yield from slurm_release.declare(cluster, node)


def validate(cluster: Cluster) -> Iterator[Problem]:
    packages = cluster.section(Packages)
    for name, source in packages.repositories.items():
        yield from repositories.check_key(cluster, ("packages", "repositories", name), source.key)
    for node in cluster.group_leaders:
        if packages.replace_sources and not _repositories(cluster, node):
            yield Problem(
                ("packages", "replace_sources"),
                f"{node.system.name} would be left with no repository",
                "list its mirror under repositories:",
            )


def _repositories(cluster: Cluster, node: Node) -> dict[str, Repository]:
    listed = cluster.section(Packages).repositories
    return {
        name: source for name, source in listed.items() if source.os in (None, node.system.name)
    }


def _apt_settings(cluster: Cluster) -> str:
    packages, settings = cluster.section(Packages), {}
    if packages.proxy:
        for scheme in ("http", "https"):
            settings[f"Acquire::{scheme}::Proxy"] = packages.proxy
            for host in packages.no_proxy:
                settings[f"Acquire::{scheme}::Proxy::{host}"] = "DIRECT"
    if packages.replace_sources:
        settings["Dir::Etc::SourceList"] = "/dev/null"
        settings["Dir::Etc::SourceParts"] = repositories.apt_sources_folder(cluster)
    return "".join(f'{key} "{value}";\n' for key, value in settings.items())


def _dnf_settings(cluster: Cluster) -> str:
    """The shell variables that files/install-dnf.sh reads. dnf.conf is left to the site."""
    variables = installing.proxy_variables(cluster)
    text = "".join(f"export {name}='{value}'\n" for name, value in variables.items())
    if cluster.section(Packages).replace_sources:
        text += "only='--disablerepo=* --enablerepo=rackwright-*'\n"
    return text


_SETTINGS = {
    "apt": ("/etc/apt/apt.conf.d/90rackwright", _apt_settings),
    "dnf": ("/etc/rackwright/dnf.sh", _dnf_settings),
}
