"""A change, and what every comparison works from."""

import base64
import enum
import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from rackwright.blueprints.blueprint import Blueprint
from rackwright.engine.vault import Vault
from rackwright.rolekit.observed import Observed
from rackwright.rolekit.readings import UnreadError
from rackwright.rolekit.resources import (
    Command,
    Content,
    HandedOver,
    Phase,
    Secret,
    Service,
    Upload,
    secrets_in,
    unit_name,
)

R = TypeVar("R")
# The name of a function in agent/applying.py, and its arguments.
Step = tuple[str, dict[str, Any]]


class Purpose(enum.Enum):
    """Marks the changes that the engine has to find again in a plan."""

    KEEP_CONFIG = enum.auto()
    FORGET_CONFIG = enum.auto()


class Kind(enum.Enum):
    """What a change does, for the summary of a plan."""

    OTHER = enum.auto()
    INSTALLS = enum.auto()
    ADDS_USER = enum.auto()
    ADDS_FILE = enum.auto()
    EDITS_FILE = enum.auto()
    STARTS = enum.auto()
    RELOADS = enum.auto()
    # The summary names every change of the kinds below.
    DESTROYS = enum.auto()
    LOCKS_USER = enum.auto()
    REBOOTS = enum.auto()
    DISRUPTS = enum.auto()
    REMOVES_FILE = enum.auto()
    RESTARTS = enum.auto()


@dataclass(frozen=True)
class Change:
    """One line of a plan, with the steps by which the agent carries it out."""

    phase: Phase
    role: str
    summary: str  # "start chrony"
    reason: str  # "chrony is not running"
    steps: list[Step]
    diff: str = ""
    # What has to happen to units afterwards: "restart" or "reload" by unit.
    notifies: dict[str, str] | None = None
    needs_drain: bool = False
    # Only the manifest changes; not shown unless nothing else is.
    bookkeeping: bool = False
    hint: str = ""
    # The file whose content changes.
    path: str = ""
    # The packages that it installs by name.
    packages: tuple[str, ...] = ()
    # The repository that its commands give apt, as a line of sources.list.
    adds_apt_source: str = ""
    # Set if this only stands for a task whose probe has to answer before its phase can run.
    unread: UnreadError | None = None
    # The service that it starts, restarts or reloads.
    starts: Service | None = None
    purpose: Purpose | None = None
    kind: Kind = Kind.OTHER
    # The files, units, users or packages that its kind is about.
    subjects: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"Change({self.summary!r})"  # the steps may hold secrets


@dataclass(frozen=True)
class Comparison:
    """What the roles want of one host, beside what was read from it."""

    blueprint: Blueprint
    observed: Observed
    vault: Vault
    # The roles that --only names, or None for all.
    only: frozenset[str] | None = None
    # A role whose changes the admin wants even under running jobs.
    may_disturb: str | None = None

    def was_asked_for(self, role: str) -> bool:
        return self.only is None or role in self.only

    def covers(self, role: str) -> bool:
        """Whether the role is compared. One that lacks a reading is not: a guess is no drift."""
        return self.was_asked_for(role) and role not in self.blueprint.unread

    def wanted(self, kind: type[R]) -> Iterator[tuple[str, R]]:
        return ((role, item) for role, item in self.blueprint.of_type(kind) if self.covers(role))

    @property
    def managed(self) -> dict[str, dict[str, Any]]:
        """What earlier deploys have recorded in the host's manifest, by the resource's key."""
        return dict(self.observed.manifest.get("managed", {}))

    def dropped(self, kind: str) -> Iterator[tuple[str, dict[str, Any]]]:
        """The names and manifest entries of what an earlier deploy declared and this does not."""
        handed_over = self.handed_over
        for key, entry in self.managed.items():
            is_gone = key not in self.blueprint.entries and self.covers(entry["role"])
            if is_gone and entry["kind"] == kind and key not in handed_over:
                yield key.split(":", 1)[1], entry

    @property
    def handed_over(self) -> set[str]:
        """The manifest's keys of what a role has declared before, and now leaves to the site."""
        managed, keys = self.observed.manifest.get("managed", {}), set()
        for role, item in self.wanted(HandedOver):
            named = [f"path:{path}" for path in item.paths]
            named += [f"service:{unit_name(name)}" for name in item.services]
            keys |= {key for key in named if managed.get(key, {}).get("role") == role}
        return keys - self.blueprint.entries.keys()

    def run(self, command: Command) -> Step:
        stdin = encoded(resolve(command.stdin, self.vault) or b"")
        return run(*command.argv, stdin=stdin, timeout=command.timeout, env=command.env)


def resolve(content: Content, vault: Vault) -> bytes | None:
    """The bytes of the content, or None while a secret in it has not been made."""
    if any(vault.get(secret.name) is None for secret in secrets_in(content)):
        return None
    parts = [content] if isinstance(content, str) else content
    return b"".join(_bytes_of(part, vault) for part in parts)


def _bytes_of(part: str | Secret | Upload, vault: Vault) -> bytes:
    if isinstance(part, str):
        return part.encode(errors="surrogateescape")
    if isinstance(part, Upload):
        return part.path.read_bytes()
    value = vault.get(part.name) or b""
    return part.derive(value) if part.derive else value


@functools.lru_cache(maxsize=16)  # hosts share one copy of a large upload
def encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


def seconds_for(changes: Iterable[Change]) -> int:
    """A time limit for these changes. It exceeds the agent's own, so only a hang reaches it."""
    steps = [arguments for change in changes for _, arguments in change.steps]
    commands = sum(
        step.get("timeout", 300) + step.get("patience", 0) for step in steps if "argv" in step
    )
    return 600 + commands + 5 * len(steps)


def run(*argv: str, **options: Any) -> Step:
    """A step that runs a command."""
    return "run", {"argv": argv, **options}


def note(**edits: Any) -> Step:
    """A step that edits the host's manifest."""
    return "note", {"edits": edits}
