"""Answers "why is this here?" for a path, a unit or a port of one node. No host is asked."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from rackwright.agent.header import apart_from_header
from rackwright.agent.system import STATE
from rackwright.blueprints.blueprint import build
from rackwright.blueprints.render import without_secrets
from rackwright.common.errors import KeyPath, RackwrightError, closest, quoted
from rackwright.model import Cluster, Node
from rackwright.rolekit.contributions import BackupPath, Daemon, ManagedPath, Port
from rackwright.rolekit.origin import SourceLine
from rackwright.rolekit.resources import (
    Block,
    Directory,
    File,
    Service,
    User,
    mount_unit,
    unit_name,
)

_UNITS = "/etc/systemd/system"
_PORT = re.compile(r"(?:port |tcp/|:)?([0-9]{1,5})(?:/tcp)?")


@dataclass(frozen=True)
class Explanation:
    # A file, block, folder, home, other path, unit or port.
    kind: str
    name: str
    role: str
    origin: SourceLine | None
    # The templates and programs that its text comes from.
    sources: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The inventory key that chooses it, if one does.
    key: KeyPath = ()


class Explainer:
    def __init__(self, cluster: Cluster, node: Node, sources: dict[str, set[Path]]) -> None:
        """``sources`` is from `noting_sources`, which has to be open since the inventory's load."""
        self.cluster, self.node, self.sources = cluster, node, sources
        self.blueprint = build(cluster, node)
        self.paths = self.blueprint.paths

    def explain(self, subject: str) -> list[Explanation]:
        if port := _PORT.fullmatch(subject):
            found = list(self._port(int(port[1])))
        elif subject.startswith("/"):
            found = self._path(PurePosixPath(os.path.normpath("/" + subject.lstrip("/"))))
        else:
            found = list(self._unit(unit_name(subject)))
        if not found:
            cause = f"rackwright manages no {quoted(subject)} on {self.node.name}"
            raise RackwrightError(cause, self._hint(subject))
        return found

    def _port(self, number: int) -> Iterator[Explanation]:
        for role, port in self.cluster.contributions_on(self.node, Port):
            if port.number == number:
                notes = [f"{port.listener} listens on it, for {port.open_to.value}"]
                yield Explanation("port", str(number), role, port.origin, [], notes, port.set_by)

    def _unit(self, unit: str) -> Iterator[Explanation]:
        """The unit itself, then its unit file and drop-ins, where those are ours."""
        daemons = self.cluster.contributions_on(self.node, Daemon)
        watched = {unit_name(daemon.name): (role, daemon) for role, daemon in daemons}
        services = [entry for entry in self.blueprint.of_type(Service) if entry[1].unit == unit]
        for role, service in services:
            notes = [
                "only reloaded when its files change"
                if service.site_owned
                else "kept enabled and running"
            ]
            if unit in watched:
                notes.append("with monitoring, an alert fires while it is down")
            yield Explanation("unit", unit, role, service.origin, notes=notes)
        for path in self.paths:
            if path == f"{_UNITS}/{unit}" or path.startswith(f"{_UNITS}/{unit}.d/"):
                yield self._declared(path)

    def _path(self, path: PurePosixPath) -> list[Explanation]:
        """What is declared at the path or, failing that, the nearest folder of ours above it."""
        for place in (path, *path.parents[:-1]):
            if found := list(self._exactly(place)):
                if place != path:
                    # Nothing lies inside a file.
                    found = [item for item in found if item.kind not in ("file", "block")]
                    for item in found:
                        item.notes.append(f"no role declares {path}, which lies inside it")
                return found
        return []

    def _exactly(self, path: PurePosixPath) -> Iterator[Explanation]:
        if str(path) in self.paths:
            yield self._declared(str(path))
            if not isinstance(self.paths[str(path)][1], Directory):
                return
        if path.name:
            yield from self._unit(mount_unit(str(path)))
        for role, managed in self.cluster.contributions_on(self.node, ManagedPath):
            if path.match(managed.path):
                notes = [f"managed only if {managed.only_if}"] if managed.only_if else []
                yield Explanation("path", str(path), role, managed.origin, notes=notes)
                break
        for role, saved in self.cluster.contributions(BackupPath):
            if self.node is self.cluster.head and path.match(saved.path):
                yield Explanation("path", str(path), role, saved.origin, notes=["kept in backups"])
        for role, user in self.blueprint.of_type(User):
            if user.home == str(path) and not user.system:
                yield Explanation("home", user.home, role, user.origin, notes=[f"of {user.name}"])
        if str(path) == str(STATE):
            notes = ["holds what deploys remember about this node; see docs/deploying.md"]
            yield Explanation("folder", str(path), "", None, notes=notes)

    def _declared(self, path: str) -> Explanation:
        role, resource = self.paths[path]
        assert isinstance(resource, File | Block | Directory)
        if isinstance(resource, Directory):
            return Explanation("folder", path, role, resource.origin)
        sources = self._sources_of(without_secrets(resource.content), resource.origin)
        if isinstance(resource, Block):
            notes = ["only the marked lines at its top are ours"]
            return Explanation("block", path, role, resource.origin, sources, notes)
        notes = [f"a change restarts {name}" for name in resource.restarts]
        notes += [f"a change reloads {name}" for name in resource.reloads]
        if resource.needs_drain:
            notes.append("a change waits until the node has no jobs")
        return Explanation("file", path, role, resource.origin, sources, notes, resource.set_by)

    def _sources_of(self, content: str, origin: SourceLine) -> list[Path]:
        """The files whose text is in the content or, failing that, whose text holds the content."""
        wanted = _words(content)
        texts = self.sources.items()
        parts = [files for text, files in texts if _is_part_of(text, wanted)]
        wholes = [files for text, files in texts if len(wanted) > 80 and wanted in _words(text)]
        # Several roles may have templates that give the same text. Then it is the declaring one's.
        folder = Path(origin.file).resolve().parent
        found: set[Path] = set()
        for files in parts or wholes:
            found |= {file for file in files if file.is_relative_to(folder)} or files
        return sorted(found)

    def _hint(self, subject: str) -> str:
        units = [service.unit for _, service in self.blueprint.of_type(Service)]
        by_name = [path for path in self.paths if PurePosixPath(path).name == subject]
        if meant := next(iter(by_name), None) or closest(subject, [*self.paths, *units]):
            return f"did you mean {meant}?"
        return "name an absolute path, a systemd unit or a TCP port; or try another node"


def _is_part_of(text: str, wanted: str) -> bool:
    """A long text counts if most of its lines are there, since values may be filled in later."""
    lines = set(map(_words, text.splitlines())) - {""}
    if len(lines) > 20:
        return sum(line in wanted for line in lines) > 0.6 * len(lines)
    return bool(_words(text)) and _words(text) in wanted


def _words(text: str) -> str:
    """The text without its header line and its indentation, both of which change on the way."""
    return " ".join(apart_from_header(text).replace("# Managed by rackwright\n", "").split())
