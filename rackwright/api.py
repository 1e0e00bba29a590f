"""The only public Python of rackwright, for a site's own roles, checks and pyinfra deploys."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rackwright.common.errors import BadValueError, Problem, RackwrightError
from rackwright.inventory.findings import InventoryError
from rackwright.inventory.load import load
from rackwright.model import Cluster, Node, Section, per_cluster
from rackwright.model.units import Duration, Size
from rackwright.model.values import AbsolutePath, Count, Flag, Line
from rackwright.rolekit.check_scopes import on
from rackwright.rolekit.contributions import SlurmSetting
from rackwright.rolekit.observed import Blocker, Observed
from rackwright.rolekit.readings import Refused
from rackwright.rolekit.resources import (
    Action,
    Block,
    Command,
    Directory,
    File,
    Group,
    Listing,
    Package,
    Phase,
    Probe,
    Reboot,
    Resource,
    Secret,
    Service,
    Task,
    User,
)
from rackwright.rolekit.templates import template

__all__ = [
    "AbsolutePath", "Action", "BadValueError", "Block", "Blocker", "Cluster", "Command", "Count",
    "Directory", "Duration", "File", "Flag", "Group", "InventoryError", "Line", "Listing", "Node",
    "Observed", "Package", "Phase", "Probe", "Problem", "RackwrightError", "Reboot", "Refused",
    "Resource", "Secret", "Section", "Service", "Size", "SlurmSetting", "Task", "User", "deploy",
    "load", "on", "per_cluster", "pyinfra_hosts", "template",
]  # fmt: skip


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
