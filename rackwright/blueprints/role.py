"""Finds the roles and calls their hooks. docs/roles.md says what each hook is for."""

import functools
import importlib
import importlib.util
import sys
import traceback
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from rackwright.common.errors import Problem, RackwrightError
from rackwright.deploys import SITE
from rackwright.model import Cluster, Node, Section
from rackwright.model.inventory import Inventory
from rackwright.rolekit.contributions import Contribution, NodeContribution
from rackwright.rolekit.node_choice import EVERY_NODE, Nodes
from rackwright.rolekit.observed import Blocker, Observed
from rackwright.rolekit.readings import UnreadError
from rackwright.rolekit.resources import Resource

T = TypeVar("T")

# What a role's __init__.py may define. All are optional.
HOOKS = ("declare", "contribute", "validate", "adapt", "blockers", "effects_on_users")
CONSTANTS = ("SECTIONS", "APPLIES_TO", "ALSO_GUARDS")

# No site has ever been able to use these names. These lists never grow: a site may have had any
# other name before we did, and so keeps it.
_RESERVED_ROLES = (
    *("repositories", "base", "accounts", "infiniband", "nfs_server", "mounts", "scratch"),
    *("nvidia", "gpus", "munge", "slurm", "slurmdbd", "slurmctld", "gres", "slurmd"),
    *("containers", "enroot", "registry", "software", "burn_in"),
)
_RESERVED_SECTIONS = ("packages", "time", "scratch", "nvidia", "containers", "registry", "software")


@dataclass(frozen=True)
class Role:
    name: str
    module: ModuleType
    from_site: bool = False

    @property
    def folder(self) -> Path:
        return Path(self.module.__path__[0])

    @property
    def sections(self) -> dict[str, type[Section]]:
        return getattr(self.module, "SECTIONS", {})

    @property
    def guards(self) -> tuple[str, ...]:
        """The roles whose deploy this role's blockers can stop."""
        return (self.name, *getattr(self.module, "ALSO_GUARDS", ()))

    @functools.cached_property
    def nodes(self) -> Nodes:
        # An older role of a site's may use the name for something else.
        stated = getattr(self.module, "APPLIES_TO", None)
        return stated if isinstance(stated, Nodes) else EVERY_NODE

    def applies_to(self, cluster: Cluster, node: Node) -> bool:
        return self._run(self.nodes.include, cluster, node)

    def brings(self, contribution: NodeContribution, cluster: Cluster, node: Node) -> bool:
        """Whether a contribution of this role holds on the node."""
        return self.applies_to(cluster, node) and self._run(contribution.on.include, cluster, node)

    def validate(self, cluster: Cluster) -> Iterable[Problem]:
        return _without_contributions(self.call("validate", cluster))

    def contribute(self, cluster: Cluster) -> Iterable[object]:
        return self.call("contribute", cluster)

    def declare(self, cluster: Cluster, node: Node) -> Iterable[Resource]:
        return _without_contributions(self.call_for_node("declare", cluster, node))

    def adapt(self, cluster: Cluster, node: Node, observed: Observed) -> Iterable[Resource]:
        return self.call_for_node("adapt", cluster, node, observed)

    def blockers(self, cluster: Cluster, node: Node, observed: Observed) -> Iterable[Blocker]:
        return self.call_for_node("blockers", cluster, node, observed)

    def effects(self, cluster: Cluster, node: Node, observed: Observed) -> Iterable[str]:
        return self.call_for_node("effects_on_users", cluster, node, observed)

    def call_for_node(self, hook: str, cluster: Cluster, node: Node, *more: object) -> list[Any]:
        return self.call(hook, cluster, node, *more) if self.applies_to(cluster, node) else []

    def call(self, hook: str, *arguments: object) -> list[Any]:
        function = getattr(self.module, hook, None)
        return self._run(lambda: list(function(*arguments) or ())) if function else []

    def _run(self, code: Callable[..., T], *arguments: object) -> T:
        """A mistake in a site's role is the admin's to mend, so it gets no traceback."""
        try:
            return code(*arguments)
        except Exception as error:
            if not self.from_site or isinstance(error, UnreadError):
                raise
            raise _site_role_error(self.folder, error) from None


def _without_contributions(items: list[Any]) -> list[Any]:
    """They count only if `contribute` yields them, and `check` warns of any other."""
    return [item for item in items if not isinstance(item, Contribution)]


@functools.cache
def builtin_roles() -> tuple[Role, ...]:
    return tuple(Role(name, importlib.import_module(f"rackwright.roles.{name}")) for name in SITE)


def load_site_role(folder: Path, earlier_site_roles: Iterable[Role]) -> Role:
    folder = folder.resolve()
    name = f"rackwright_site_role_{zlib.crc32(bytes(folder)):08x}"
    spec = importlib.util.spec_from_file_location(name, folder / "__init__.py")
    if not (folder / "__init__.py").is_file() or spec is None or spec.loader is None:
        raise RackwrightError(f"{folder} holds no __init__.py", "name a role's folder")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    role = Role(folder.name, module, from_site=True)
    try:
        spec.loader.exec_module(module)
        for kind in role.sections.values():
            kind()  # a section that is left out of the inventory has to work too
    except Exception as error:
        raise _site_role_error(folder, error) from None
    _refuse_taken_names(role, list(earlier_site_roles))
    return role


def _refuse_taken_names(role: Role, others: list[Role]) -> None:
    if role.name in (*_RESERVED_ROLES, *(other.name for other in others)):
        raise RackwrightError(f"there is already a role called {role.name}", "rename the folder")
    taken = {*Inventory.model_fields, *_RESERVED_SECTIONS}
    taken.update(key for other in others for key in other.sections)
    if clash := sorted(taken & role.sections.keys()):
        raise RackwrightError(f"the section {clash[0]} already has an owner", "rename the section")


def _site_role_error(folder: Path, error: Exception) -> RackwrightError:
    """Names the last line of the site's own code that ran, in place of a traceback."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename).is_relative_to(folder)]
    place = f"{own[-1].filename}:{own[-1].lineno}" if own else str(folder)
    return RackwrightError(f"{place}: {type(error).__name__}: {error}", "correct the role")
