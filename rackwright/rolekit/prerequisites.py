"""For roles whose packages need a repository of the site's, or clash with what is installed."""

from collections.abc import Iterable, Iterator

from rackwright.common.errors import KeyPath, Problem
from rackwright.model import Cluster, Node
from rackwright.model.sources import Packages
from rackwright.rolekit.observed import Observed
from rackwright.rolekit.readings import Failure
from rackwright.rolekit.resources import Probe

# Each prints "installed NAME" for those of the names that are, and succeeds even if none is.
_QUERIES = {
    "apt": "dpkg-query -W -f '${db:Status-Status} ${Package}\\n' -- \"$@\" || [ $? = 1 ]",
    "dnf": "rpm -qa --qf 'installed %{NAME}\\n' -- \"$@\"",
}


def check_repository(
    cluster: Cluster, place: KeyPath, nodes: Iterable[Node], package: str
) -> Iterator[Problem]:
    """Warns if the package needs a repository that the inventory does not list.

    It is no error, because the nodes may have that repository already.
    """
    repositories = cluster.section(Packages).repositories
    for system in dict.fromkeys(node.system for node in nodes):
        needed = system.extra_repositories.get(package)
        if needed and not any(
            needed.keyword in f"{name} {source.url} {source.suite}".lower()
            for name, source in repositories.items()
            if source.os in (None, system.name)
        ):
            names = ", ".join(system.package_names(package)[:3])
            yield Problem(
                place,
                f"on {system.name}, installing {names} needs {needed.description}",
                "unless the nodes have that repository, "
                f"add it as packages.repositories.{needed.keyword}, with `os: {system.name}`",
                warning=True,
            )


def look_for(node: Node, label: str, names: list[str]) -> Iterator[Probe]:
    """Reads which of these packages are installed, for `found` to tell."""
    if names:
        yield Probe(label, ("sh", "-c", _QUERIES[node.system.package_manager], "-", *names))


def found(observed: Observed, label: str) -> list[str]:
    """The packages that `look_for` found installed.

    A failed reading gives none. That is safe, because the installer refuses a clash by itself.
    """
    if isinstance(listed := observed.reading(label), Failure):
        return []
    rows = (line.partition(" ") for line in listed.splitlines())
    return [name for status, _, name in rows if status == "installed"]
