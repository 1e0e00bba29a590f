"""The only public Python of rackwright, for a site's own roles, checks and pyinfra deploys."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rackwright.common.errors import BadValueError, Problem, RackwrightError
from rackwright.inventory.findings import InventoryError
from rackwright.inventory.load import load
from rackwright.model import Cluster, Node, Section, per_cluster
from rackwright.model.units import Duration, Size
from rackwright.model.values import AbsolutePath, Count, Flag, Line, Many
from rackwright.model.values import Port as PortNumber
from rackwright.rolekit import daemons
from rackwright.rolekit.asking import ask
from rackwright.rolekit.check_scopes import on
from rackwright.rolekit.contributions import (
    AlertRules,
    BackupPath,
    Contribution,
    Daemon,
    GuidePlace,
    GuideRule,
    GuideSection,
    JobPath,
    KubernetesObjects,
    ManagedPath,
    MetricsProgram,
    OpenTo,
    PartitionSetting,
    PassingMounts,
    Port,
    RoutedNetwork,
    ScrapeTarget,
    SlurmSetting,
)
from rackwright.rolekit.node_choice import (
    ALL_BUT_GATEWAYS,
    EVERY_NODE,
    GPU_NODES,
    SLURM_COMPUTE_NODES,
    SLURM_NODES,
    Nodes,
)
from rackwright.rolekit.observed import Blocker, Observed
from rackwright.rolekit.readings import Answer, Refused
from rackwright.rolekit.resources import (
    Action,
    Block,
    Command,
    Content,
    Directory,
    File,
    Group,
    Listing,
    Package,
    Phase,
    Probe,
    ProbedTask,
    Provisional,
    Reboot,
    Resource,
    Secret,
    Service,
    Task,
    Upload,
    User,
    health_step,
    mount_unit,
    unless,
)
from rackwright.rolekit.templates import HEADER, LIBRARY, beside, launcher, node_program, template

__all__ = [
    "ALL_BUT_GATEWAYS",
    "EVERY_NODE",
    "GPU_NODES",
    "HEADER",
    "LIBRARY",
    "SLURM_COMPUTE_NODES",
    "SLURM_NODES",
    "AbsolutePath",
    "Action",
    "AlertRules",
    "Answer",
    "BackupPath",
    "BadValueError",
    "Block",
    "Blocker",
    "Cluster",
    "Command",
    "Content",
    "Contribution",
    "Count",
    "Daemon",
    "Directory",
    "Duration",
    "File",
    "Flag",
    "Group",
    "GuidePlace",
    "GuideRule",
    "GuideSection",
    "InventoryError",
    "JobPath",
    "KubernetesObjects",
    "Line",
    "Listing",
    "ManagedPath",
    "Many",
    "MetricsProgram",
    "Node",
    "Nodes",
    "Observed",
    "OpenTo",
    "Package",
    "PartitionSetting",
    "PassingMounts",
    "Phase",
    "Port",
    "PortNumber",
    "Probe",
    "ProbedTask",
    "Problem",
    "Provisional",
    "RackwrightError",
    "Reboot",
    "Refused",
    "Resource",
    "RoutedNetwork",
    "ScrapeTarget",
    "Secret",
    "Section",
    "Service",
    "Size",
    "SlurmSetting",
    "Task",
    "Upload",
    "User",
    "ask",
    "beside",
    "daemons",
    "deploy",
    "health_step",
    "launcher",
    "load",
    "mount_unit",
    "node_program",
    "on",
    "per_cluster",
    "pyinfra_hosts",
    "template",
    "unless",
]


def pyinfra_hosts(inventory: str | Path) -> list[tuple[str, dict[str, Any]]]:
    """In a pyinfra inventory file: the cluster's nodes, with the way to reach each."""
    from rackwright.engine import access
    from rackwright.engine.vault import Vault

    cluster = load(inventory)
    return access.pyinfra_hosts(cluster, cluster.nodes, Vault(cluster), access.Credentials())


def deploy(only: Iterable[str] | None = None) -> None:
    """In a pyinfra deploy file: applies every role, or only these, to the current host."""
    from rackwright.engine import operations

    operations.deploy(only)
