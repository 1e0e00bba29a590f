"""Merges what every role declares for one node."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import TypeVar

from rackwright.common.errors import Problem, RackwrightError
from rackwright.model import Cluster, Node
from rackwright.model.containers import Registry
from rackwright.rolekit.observed import Observed
from rackwright.rolekit.readings import UnreadError
from rackwright.rolekit.resources import (
    Block,
    Directory,
    File,
    Listing,
    Package,
    Probe,
    ProbedTask,
    Provisional,
    Resource,
    Secret,
    Service,
    secrets_in,
)
from rackwright.rolekit.templates import with_role_in_header

R = TypeVar("R")


@dataclass
class Blueprint:
    """Each resource, with the role that owns it, by the key that the host's manifest uses."""

    node: Node
    entries: dict[str, tuple[str, Resource]] = field(default_factory=dict)
    # The roles that could not say what they want, because a reading failed.
    unread: dict[str, UnreadError] = field(default_factory=dict)

    def of_type(self, kind: type[R]) -> Iterator[tuple[str, R]]:
        return ((role, item) for role, item in self.entries.values() if isinstance(item, kind))

    def add(self, role: str, resources: Iterable[Resource]) -> None:
        for declared in resources:
            resource = _signed(declared, role) if isinstance(declared, File) else declared
            key = key_of(resource)
            owner, first = self.entries.setdefault(key, (role, resource))
            may_be_shared = isinstance(resource, Package | Listing | Probe)
            if first != resource or (owner != role and not may_be_shared):
                raise RackwrightError(
                    f"roles {owner} and {role} both declare {key.replace(':', ' ', 1)} "
                    f"on {self.node.name}",
                    "leave it to one of them",
                )
            if isinstance(resource, Provisional):
                self.add(role, resource.assumed)

    def settled(self, observed: Observed) -> "Blueprint":
        """A copy in which the reading of the node has replaced every assumption."""
        assumed = {key_of(item) for _, group in self.of_type(Provisional) for item in group.assumed}
        copy = Blueprint(self.node)
        for key, (role, resource) in self.entries.items():
            if key in assumed:
                continue
            if isinstance(resource, Provisional):
                try:
                    copy.add(role, _settle(resource, observed))
                except UnreadError as error:
                    copy.unread.setdefault(role, error)
            else:
                copy.entries[key] = role, resource
        return copy

    def secrets(self) -> set[Secret]:
        return {secret for _, file in self.of_type(File) for secret in secrets_in(file.content)}


def _signed(file: File, role: str) -> File:
    """The file, with the role's name in its header line if it has one."""
    if isinstance(file.content, str):
        return replace(file, content=with_role_in_header(file.content, role))
    if file.content and isinstance(start := file.content[0], str):
        return replace(file, content=(with_role_in_header(start, role), *file.content[1:]))
    return file


def _settle(group: Provisional, observed: Observed) -> Iterator[Resource]:
    for resource in group.settle(observed):
        if isinstance(resource, Provisional):
            yield from _settle(resource, observed)
        else:
            yield resource


def key_of(resource: Resource) -> str:
    if not isinstance(resource, Resource):
        raise RackwrightError(f"a role declared {resource!r}", "yield only resources")
    if isinstance(resource, File | Block | Directory):
        return _path_key(resource.path)
    if isinstance(resource, Listing):
        return f"listing:{resource.path}"
    if isinstance(resource, ProbedTask):
        return f"task:{resource.name}"
    name = resource.unit if isinstance(resource, Service) else resource.name
    return f"{type(resource).__name__.lower()}:{name}"


@functools.cache
def _path_key(declared: str) -> str:
    path = PurePosixPath(declared)
    if not path.is_absolute() or ".." in path.parts:
        raise RackwrightError(f"a role declared the path {path}", "use a plain absolute path")
    return f"path:{path}"


def build(cluster: Cluster, node: Node) -> Blueprint:
    blueprint = Blueprint(node)
    for role in cluster.roles:
        blueprint.add(role.name, role.declare(cluster, node))
    return blueprint


def distinct_nodes(cluster: Cluster) -> list[Node]:
    """One node of each kind: nodes that share roles, system and hardware get the same resources."""
    kinds = {
        (*node.group.roles, node.system.name, node.slurm_release, _hardware(node)): node
        for node in reversed(cluster.group_leaders)
    }
    servers = [cluster.server_of(mount) for mount in cluster.mounts.values()]
    servers.append(cluster.by_name.get(cluster.section(Registry).node or ""))
    return list(dict.fromkeys([*kinds.values(), *filter(None, servers)]))


def _hardware(node: Node) -> str:
    extras = (node.group.infiniband is None, len(node.group.scratch_disks), node.runs_pods)
    return repr([vars(gpus) for gpus in node.gpus]) + repr(extras)


def conflicts(cluster: Cluster) -> Iterator[Problem]:
    for node in distinct_nodes(cluster):
        try:
            build(cluster, node)
        except RackwrightError as error:
            yield Problem(("site_roles",), error.cause, error.fix)
            return
