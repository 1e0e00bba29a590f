"""What a role's `contribute` yields: facts about itself, which other roles collect.

The firewall, say, asks for every role's ports, and so has to know no role by name.
"""

import enum
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from rackwright.common.errors import KeyPath, RackwrightError
from rackwright.rolekit.node_choice import EVERY_NODE, Nodes
from rackwright.rolekit.origin import Declared
from rackwright.rolekit.resources import Secret, unit_name


class Contribution(Declared):
    """A fact that holds for the whole cluster."""


@dataclass(frozen=True)
class NodeContribution(Contribution):
    """A fact that holds on some nodes: those that the role applies to, narrowed by ``on``."""

    on: Nodes = field(default=EVERY_NODE, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.on, Nodes):
            raise TypeError(f"on= takes Nodes(...), not {self.on!r}")


class OpenTo(enum.Enum):
    """Who has to get through a node's firewall to a port."""

    # The nodes and the trusted networks, which reach every port anyway.
    CLUSTER = "the cluster"
    # Opened in the firewall that a node came with. Under access.firewall, the admin decides.
    USERS = "users"
    # Opened in every firewall, because nobody could get in without it.
    EVERYBODY = "everybody"


@dataclass(frozen=True)
class Port(NodeContribution):
    """A TCP port that the role listens on. `check`, the firewall and SELinux collect these."""

    number: int
    # As it reads in a sentence: "Grafana", "the registry".
    listener: str
    open_to: OpenTo = OpenTo.CLUSTER
    # The inventory key that chooses the number, such as ("guide", "port").
    set_by: KeyPath = ()
    # The label that a confined daemon needs on the port, such as ssh_port_t.
    selinux_type: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (isinstance(self.number, int) and 0 < self.number < 65_536):
            raise ValueError(f"{self.number!r} is not a port number")
        if not isinstance(self.open_to, OpenTo):
            raise TypeError(f"open_to takes a value like OpenTo.USERS, not {self.open_to!r}")


@dataclass(frozen=True)
class RoutedNetwork(NodeContribution):
    """A network inside the cluster, such as the pods'. These nodes forward it, and all trust it."""

    network: str


@dataclass(frozen=True)
class Daemon(NodeContribution):
    """A systemd service that must run. The alert DaemonDown fires while it does not."""

    # Without ".service".
    name: str
    # The node takes no jobs without it, so its alert stands in for the others about that node.
    runs_jobs: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not re.fullmatch(r"[\w.:@-]+", self.name, re.ASCII) or unit_name(self.name) == self.name:
            raise ValueError(f"{self.name!r} is not the name of a service without its ending")


@dataclass(frozen=True)
class ScrapeTarget(NodeContribution):
    """A port on which Prometheus reads /metrics from each of the nodes."""

    job: str
    port: int
    # The password of the user admin, if the target asks for one.
    password: Secret | None = None
    # The target reports on other nodes too, so its own `node` labels are kept.
    names_nodes: bool = False
    # More keys for Prometheus's scrape_config, such as metrics_path.
    settings: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class MetricsProgram(NodeContribution):
    """A program that prints metrics. It is run in a loop, and the node exporter serves them."""

    name: str
    # The program's text, with its #! line.
    text: str
    arguments: tuple[str, ...] = ()


@dataclass(frozen=True)
class PassingMounts(NodeContribution):
    """A folder whose mounts come and go with jobs. The node exporter does not measure them."""

    folder: str


@dataclass(frozen=True)
class AlertRules(Contribution):
    """A YAML list of Prometheus's rules. `<delay>` stands for monitoring.alerts.delay."""

    text: str
    # Other roles' rules build on the series that these record, so these are evaluated first.
    come_first: bool = False


class GuidePlace(enum.Enum):
    """Where in the users' guide a section goes."""

    # A paragraph at the top of "Storage".
    STORAGE = enum.auto()
    # A chapter of its own, after the rules.
    USING = enum.auto()
    # A chapter of its own, just before "Help".
    TROUBLE = enum.auto()


@dataclass(frozen=True)
class GuideSection(Contribution):
    """Markdown for the users' guide. A function is called only once the inventory is valid."""

    markdown: str | Callable[[], str]
    place: GuidePlace = GuidePlace.USING

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.place, GuidePlace):
            raise TypeError(f"place takes a value like GuidePlace.USING, not {self.place!r}")

    def text(self) -> str:
        try:
            return str(self.markdown() if callable(self.markdown) else self.markdown)
        except Exception as error:
            cause = f"{self.origin}: {type(error).__name__}: {error}"
            raise RackwrightError(cause, "correct the role") from error


@dataclass(frozen=True)
class GuideRule(Contribution):
    """One sentence under the guide's "Rules". Users get a dated record of each change to it."""

    topic: str
    sentence: str


@dataclass(frozen=True)
class BackupPath(Contribution):
    """A file, folder or glob on the head that no deploy can make again.

    Owners and modes are kept. A link is saved as the file that it points to.
    """

    path: str
    # The unit that has it open, which a restore stops first.
    unit: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not re.fullmatch(r"(/[^/]+)+", self.path) or ".." in self.path.split("/"):
            raise ValueError(f"{self.path!r} is not a plain absolute path")


@dataclass(frozen=True)
class ManagedPath(NodeContribution):
    """A path or glob that a task makes, or that `adapt` declares once it has read the node.

    `rackwright explain` runs no task and reads no node, so it learns of the path from this.
    """

    path: str
    # Completes "only if ...": "the node has needrestart".
    only_if: str = ""


@dataclass(frozen=True)
class SlurmSetting(Contribution):
    """A line of slurm.conf."""

    key: str
    value: str
    # One item of a comma-separated list, to which other roles and the inventory may add.
    add: bool = False
    # The deploy depends on it, so `slurm.settings` may not replace it.
    fixed: bool = False


@dataclass(frozen=True)
class PartitionSetting(Contribution):
    """A setting on one partition's line in slurm.conf."""

    partition: str
    key: str
    value: str


@dataclass(frozen=True)
class KubernetesObjects(Contribution):
    """Objects that the head keeps in Kubernetes's API."""

    manifests: list[dict[str, Any]]


@dataclass(frozen=True)
class JobPath(Contribution):
    """A path on the node that a job needs, also inside a container."""

    path: str
