"""Merges what every role declares for one node."""

import copy
import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import TypeVar

from rackwright.common.errors import KeyPath, RackwrightError, printable
from rackwright.model import Cluster, Node, per_cluster
from rackwright.model.machines import Files
from rackwright.model.nodes import NodeGroup
from rackwright.rolekit.contributions import NodeContribution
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
    Upload,
    secrets_in,
)
from rackwright.rolekit.templates import with_role_in_header

R = TypeVar("R")


class TakenPathError(RackwrightError):
    """A file that the inventory lists at ``place`` is in the way of a role's."""

    def __init__(self, place: KeyPath, cause: str) -> None:
        fix = (
            "choose another path, such as a drop-in; `rackwright explain` shows what sets this one"
        )
        super().__init__(cause, fix)
        self.place = place


@dataclass
class Blueprint:
    """Each resource, with the role that owns it, by the key that the host's manifest uses."""

    node: Node
    entries: dict[str, tuple[str, Resource]] = field(default_factory=dict)
    # The roles that could not say what they want, because a reading failed.
    unread: dict[str, UnreadError] = field(default_factory=dict)

    def of_type(self, kind: type[R]) -> Iterator[tuple[str, R]]:
        return ((role, item) for role, item in self.entries.values() if isinstance(item, kind))

    @property
    def paths(self) -> dict[str, tuple[str, Resource]]:
        """The files, blocks and folders by their paths, each with its role."""
        return {
            key.removeprefix("path:"): entry
            for key, entry in self.entries.items()
            if key.startswith("path:")
        }

    def add(self, role: str, resources: Iterable[Resource]) -> None:
        for declared in resources:
            _refuse_if_unusable(declared, role)
            resource = _signed(declared, role) if isinstance(declared, File) else declared
            key = key_of(resource)
            owner, first = self.entries.setdefault(key, (role, resource))
            if _gives_way(first):
                owner, first = self.entries[key] = role, resource
            elif _gives_way(resource):
                continue
            may_be_shared = isinstance(resource, Package | Listing | Probe)
            if first != resource or (owner != role and not may_be_shared):
                for listed, other in ((resource, owner), (first, role)):
                    if isinstance(listed, File) and listed.set_by:
                        cause = f"the role {other} manages {listed.path} on {self.node.name}"
                        raise TakenPathError(listed.set_by, cause)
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
        settled = Blueprint(self.node)
        for key, (role, resource) in self.entries.items():
            if key in assumed:
                continue
            if isinstance(resource, Provisional):
                try:
                    settled.add(role, _settle(resource, observed))
                except UnreadError as error:
                    settled.unread.setdefault(role, error)
            else:
                settled.entries[key] = role, resource
        return settled

    def secrets(self) -> set[Secret]:
        return {secret for _, file in self.of_type(File) for secret in secrets_in(file.content)}


def _gives_way(resource: Resource) -> bool:
    return isinstance(resource, Service) and resource.gives_way


def _refuse_if_unusable(declared: object, role: str) -> None:
    if not isinstance(declared, Resource):
        raise RackwrightError(
            f"the role {role} declared {declared!r}",
            "yield only resources, and use `yield from` for several",
        )
    if isinstance(declared, File | Directory) and not isinstance(declared.mode, int):
        cause = f"{declared.origin}: the mode of {declared.path} is not a number"
        raise RackwrightError(cause, "write it like mode=0o644")


def _signed(file: File, role: str) -> File:
    """The file, with the role's name in its header line if it has one."""
    if file.set_by:
        return file
    content = file.content
    if isinstance(content, str):
        content = with_role_in_header(content, role)
    elif not all(isinstance(part, str | Secret | Upload) for part in _parts_of(content)):
        raise RackwrightError(
            f"{file.origin}: the content of {file.path} is not text",
            "give a string, or a tuple of strings, secrets and uploads",
        )
    elif content and isinstance(content[0], str):
        content = (with_role_in_header(content[0], role), *content[1:])
    # Unlike `dataclasses.replace`, a copy keeps the line that declared the file.
    signed = copy.copy(file)
    object.__setattr__(signed, "content", content)
    return signed


def _parts_of(content: object) -> Iterable[object]:
    return content if isinstance(content, tuple | list) else [content]


def _settle(group: Provisional, observed: Observed) -> Iterator[Resource]:
    for resource in group.settle(observed):
        if isinstance(resource, Provisional):
            yield from _settle(resource, observed)
        else:
            yield resource


def key_of(resource: Resource) -> str:
    if isinstance(resource, File | Block | Directory):
        return _path_key(resource.path)
    if isinstance(resource, Listing):
        return f"listing:{resource.path}"
    if isinstance(resource, ProbedTask):
        return f"task:{resource.name}"
    if isinstance(resource, Package) and resource.is_literal:
        return f"listed package:{resource.name}"
    name = resource.unit if isinstance(resource, Service) else resource.name
    return f"{type(resource).__name__.lower()}:{name}"


@functools.cache
def _path_key(declared: str) -> str:
    path = PurePosixPath(declared)
    is_plain = ".." not in path.parts and declared.isprintable()
    if not (path.is_absolute() and is_plain):
        raise RackwrightError(
            f"a role declared the path {printable(str(path))}", "use a plain absolute path"
        )
    return f"path:{path}"


def build(cluster: Cluster, node: Node) -> Blueprint:
    blueprint = Blueprint(node)
    for role in cluster.roles:
        blueprint.add(role.name, role.declare(cluster, node))
    return blueprint


def distinct_nodes(cluster: Cluster) -> list[Node]:
    """One node of each kind. The built-in roles give all nodes of a kind the same paths."""
    kind_of = kinds_of_nodes(cluster)
    return list({kind_of[node]: node for node in reversed(cluster.nodes)}.values())[::-1]


@per_cluster
def kinds_of_nodes(cluster: Cluster) -> dict[Node, object]:
    """For each node, a value that it shares with the nodes that are like it."""
    groups = [_kind_of_group(group) for group in cluster.inventory.nodes]
    # A node that is named somewhere, as a file server is, has duties that its group lacks.
    named = {node for _, item in cluster.contributions(NodeContribution) for node in item.on.named}
    # A hostlist under `files:` or `mounts:` may name only some nodes of a group.
    choices = {entry.nodes for entry in cluster.section(Files).root.values()}
    choices |= {mount.nodes for mount in cluster.mounts.values()}

    def kind(node: Node) -> object:
        naming = frozenset(choice for choice in choices if node in cluster.chosen(choice))
        return groups[node.group_index], bool(node.retired_gpus), naming

    return {node: node if node in named else kind(node) for node in cluster.nodes}


def _kind_of_group(group: NodeGroup) -> str:
    """Every key counts, a future one too, except those that only change what files hold."""
    only_contents = {"names", "cpus", "memory", "reserved_memory", "features", "switch", "settings"}
    addresses = {"address", "storage_address"}
    keys = {key: value for key, value in group if key not in only_contents}
    return repr({key: bool(value) if key in addresses else value for key, value in keys.items()})
