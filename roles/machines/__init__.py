"""The site's own packages, kernel settings and files, straight from the inventory."""

from collections.abc import Iterator

from rackwright.common.errors import Problem
from rackwright.model import Cluster, Node
from rackwright.model.machines import Files, SitePackages, Sysctl
from rackwright.rolekit.observed import Blocker, Observed
from rackwright.rolekit.resources import Package, Resource
from rackwright.roles.machines import files, restarts, rules, sysctl

SECTIONS = {"packages": SitePackages, "sysctl": Sysctl, "files": Files}


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    for name in _packages(cluster, node):
        yield Package(name, is_literal=True)
    yield from sysctl.declare(cluster, node)
    yield from files.declare(cluster, node)
    yield from restarts.declare(cluster, node)


def validate(cluster: Cluster) -> Iterator[Problem]:
    yield from rules.validate(cluster)


def adapt(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Resource]:
    yield from sysctl.adapt(cluster, node, observed)
    # Another role may have assumed one of these units, and given it up after the reading.
    yield from restarts.services(cluster, node)


def blockers(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Blocker]:
    yield from sysctl.blockers(cluster, node, observed)
    # Until the packages are there, one of them may still bring the unit.
    if observed.manifest and set(_packages(cluster, node)) <= observed.packages.keys():
        yield from restarts.blockers(cluster, node, observed)


def effects_on_users(cluster: Cluster, node: Node, observed: Observed) -> Iterator[str]:
    yield from sysctl.effects(cluster, node, observed)


def _packages(cluster: Cluster, node: Node) -> list[str]:
    return [*cluster.section(SitePackages).install, *node.group.packages]
