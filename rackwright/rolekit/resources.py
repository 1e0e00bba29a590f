"""What a role can declare about a node. Declaring runs nothing."""

import enum
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from rackwright.common.errors import KeyPath
from rackwright.rolekit.former_names import formerly
from rackwright.rolekit.observed import Observed
from rackwright.rolekit.origin import Declared
from rackwright.rolekit.readings import Answer


class Phase(enum.IntEnum):
    """Every host finishes one phase before any host starts the next."""

    IDS = enum.auto()
    SOURCES = enum.auto()
    PACKAGES = enum.auto()
    # A new Slurm configuration is tried; if it fails, no host goes on.
    TRIAL = enum.auto()
    RETIRE = enum.auto()
    FILES = enum.auto()
    SERVICES = enum.auto()
    # Undone unless a new login succeeds afterwards.
    ACCESS = enum.auto()
    MOUNTS = enum.auto()
    DATA = enum.auto()
    ACCOUNTING = enum.auto()
    CONTROLLER = enum.auto()
    # A backup controller reads the cluster's id only as it starts, from a file of the head's.
    STANDBY = enum.auto()
    REBOOT = enum.auto()
    GPUS = enum.auto()
    SLURMD = enum.auto()
    # Kubernetes comes after Slurm, which its failure must not hold up.
    CONTROL_PLANE = enum.auto()
    KUBELET = enum.auto()
    NOTICES = enum.auto()
    # Only the engine uses it: every daemon that the deploy has started must still be up.
    WATCH = enum.auto()


@dataclass(frozen=True)
class Secret:
    """Stands for a value in the encrypted store. Unless generated, the admin supplies it."""

    name: str
    generated: bool = True
    # With this, it stands for something computed from the value, such as a certificate.
    derive: Callable[[bytes], bytes] | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Upload:
    """Stands for the content of a file on the admin's machine."""

    path: Path


# Secrets are parts, not placeholders, so no text of a user's can ever stand for one.
Content = str | tuple[str | Secret | Upload, ...]


@formerly("lighter", now="reload_suffices")
@dataclass(frozen=True)
class File(Declared):
    """A whole file that the role owns."""

    path: str
    content: Content
    mode: int = 0o644
    owner: str = "root"
    group: str = "root"
    # Services to restart or reload after a change, where the node has them.
    restarts: tuple[str, ...] = ()
    reloads: tuple[str, ...] = ()
    # A command that must accept the new file, whose path is appended, before it is put in place.
    validate: tuple[str, ...] = ()
    # A change to more than comments would end running jobs, so it is refused while there are any.
    needs_drain: bool = False
    # SOURCES if installing packages depends on it; ACCESS if it could lock the admin out.
    phase: Phase = Phase.FILES
    # Given the old text and the new, it names the services to reload in place of ``restarts``.
    # It returns None if this change needs the restarts.
    reload_suffices: Callable[[str, str], Iterable[str] | None] | None = field(
        default=None, compare=False
    )
    # Given the old text and the new, it says whether this change needs no restart and no drain.
    is_harmless: Callable[[str, str], bool] | None = field(default=None, compare=False)
    # The inventory's key, if the file is an entry there. Its text then gets no role's name, and a
    # clash over its path is reported at that line.
    set_by: KeyPath = ()


@dataclass(frozen=True)
class Block(Declared):
    """Marked lines at the top of a file that others write to as well."""

    path: str
    content: str
    # Other lines that match this regular expression are commented out.
    supersedes: str | None = None
    phase: Phase = Phase.FILES


@dataclass(frozen=True)
class Directory(Declared):
    """A folder on a local disk. It stays when it is no longer declared."""

    path: str
    mode: int = 0o755
    owner: str = "root"
    group: str = "root"
    # Create it if need be, but leave the owner and mode of an existing one.
    create_only: bool = False


@dataclass(frozen=True)
class Package(Declared):
    """A package to install, by its name in systems.yaml or else by the distribution's."""

    name: str
    # An admin typed the name, so it is the distribution's even if systems.yaml has it too.
    is_literal: bool = False


@dataclass(frozen=True)
class Group(Declared):
    name: str
    gid: int
    members: tuple[str, ...] = ()


@dataclass(frozen=True)
class User(Declared):
    """An account and its own group, whose gid is the uid. When no longer declared, it is locked."""

    name: str
    uid: int
    home: str
    shell: str = "/usr/sbin/nologin"
    full_name: str = ""
    create_home: bool = False
    # A daemon's account: only its ids are managed, and it is never locked.
    system: bool = False
    # The first day without access, counted from 1970.
    expires: int | None = None


@dataclass(frozen=True)
class Command:
    """A program with its arguments, run as root. ``timeout`` is in seconds."""

    argv: tuple[str, ...]
    stdin: Content = ""
    timeout: int = 300
    env: dict[str, str] = field(default_factory=dict)


@formerly("borrowed", now="site_owned")
@dataclass(frozen=True)
class Service(Declared):
    """A systemd unit that is enabled and running. When no longer declared, it is stopped."""

    name: str
    phase: Phase = Phase.SERVICES
    # A command that is repeated after a start until it succeeds, because a unit can be active
    # and still not answer.
    ready: tuple[str, ...] = ()
    # The site's own unit: reloaded when asked, but never started, enabled or stopped.
    site_owned: bool = False
    # Stopping it would end running jobs.
    needs_drain: bool = False
    # A command to run in place of `systemctl reload`.
    reload: tuple[str, ...] = ()
    # How long it has to stay up once it is ready, before anything else relies on it.
    settle_seconds: int = 0
    # Shown if it does not come up.
    hint: str = ""
    # It counts only if no other role declares the unit.
    gives_way: bool = False

    @property
    def unit(self) -> str:
        return unit_name(self.name)


@dataclass(frozen=True)
class Probe:
    """A command that changes nothing. Its output is read along with the rest of a host's state."""

    name: str
    argv: tuple[str, ...]


@dataclass(frozen=True)
class Listing:
    """A folder whose entries are read, unless it lies on network storage, which could hang."""

    path: str


@dataclass(frozen=True)
class Action:
    """One line of a plan, and the commands that carry it out."""

    summary: str
    commands: tuple[Command, ...]
    # Shown if it fails.
    hint: str = ""
    # It could break running jobs, so it is refused while there are any.
    needs_drain: bool = False
    # If its commands give apt a repository, that repository as a line of sources.list.
    adds_apt_source: str = ""
    # It erases data. The plan's summary always names it.
    destroys: bool = False
    # It interrupts a service or people's work, so the summary names it too.
    disrupts: bool = False


@dataclass(frozen=True)
class Task:
    """State that no other resource covers.

    ``actions`` gets the output of ``probe`` (None if it failed) and yields what is left to do.
    If the probe timed out or could not run, those actions are withheld and the deploy stops.
    """

    name: str
    phase: Phase
    probe: tuple[str, ...]
    actions: Callable[[str | None], Iterable[Action]]


@dataclass(frozen=True)
class ProbedTask:
    """Like a Task, but ``decide`` gets the probe's output or its refusal, and never None."""

    name: str
    phase: Phase
    probe: tuple[str, ...]
    decide: Callable[[Answer], Iterable[Action]]


@dataclass(frozen=True)
class Reboot:
    """The node cannot go on until it is rebooted, which happens only if the admin asks."""

    reason: str
    prepare: tuple[Command, ...] = ()
    name: str = "needed"


@dataclass(frozen=True)
class AroundReboot:
    """How to stop new jobs from starting on a node, and how to let them start again."""

    drain: Command
    resume: Command
    name: str = "slurm"


@dataclass(frozen=True)
class HandedOver:
    """Files and services that earlier deploys may have managed, and that are now the site's.

    They are left as they are, and forgotten, so that no later deploy removes or stops them.
    """

    name: str
    paths: tuple[str, ...] = ()
    services: tuple[str, ...] = ()


@dataclass(frozen=True)
class Provisional:
    """Resources that suit a bare node, and give way to what a node already has.

    ``assumed`` is what `render` shows and what is read on the node. A plan uses what ``settle``
    makes of that reading instead. ``settle`` may raise RackwrightError, which blocks the deploy.
    """

    name: str
    assumed: tuple["Resource", ...]
    settle: Callable[[Observed], Iterable["Resource"]]


Resource = (
    File
    | Block
    | Directory
    | Package
    | Group
    | User
    | Service
    | Probe
    | Listing
    | Task
    | ProbedTask
    | Reboot
    | AroundReboot
    | HandedOver
    | Provisional
)


def unless(name: str, phase: Phase, probe: tuple[str, ...], action: Action) -> ProbedTask:
    """A task with one action, which is due for as long as its probe says no."""
    return ProbedTask(name, phase, probe, lambda said: [] if isinstance(said, str) else [action])


def unit_name(name: str) -> str:
    is_complete = name.endswith((".service", ".mount", ".timer", ".socket", ".path", ".target"))
    return name if is_complete else f"{name}.service"


def mount_unit(path: str) -> str:
    """The name of a path's mount unit, as `systemd-escape --path --suffix=mount` spells it."""
    name = path[1:].replace("-", r"\x2d").replace("+", r"\x2b").replace("/", "-")
    return (rf"\x2e{name[1:]}" if name.startswith(".") else name) + ".mount"


def health_step(name: str, script: str) -> File:
    """A program that prints a reason and fails while its compute node should take no job."""
    # It is written late, so that it never tests what this deploy has yet to set up.
    return File(f"/etc/rackwright/health.d/{name}", script, 0o755, phase=Phase.SLURMD)


def secrets_in(content: Content) -> list[Secret]:
    return [part for part in content if isinstance(part, Secret)] if type(content) is tuple else []
