"""Finds roles. A role is a package whose functions are all optional; docs/roles.md lists them."""

import functools
import importlib
import importlib.util
import sys
import traceback
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from rackwright.common.errors import Problem, RackwrightError
from rackwright.deploys import KUBERNETES, MONITORING, ON_A_GATEWAY, SITE, WITH_SLURM
from rackwright.model import Cluster, Node, Section
from rackwright.model.inventory import Inventory
from rackwright.rolekit.observed import Blocker, Observed
from rackwright.rolekit.readings import UnreadError
from rackwright.rolekit.resources import Resource

# Sites may have had roles and sections with these names first. Theirs keep working.
_YIELDING = {
    *("folders", "health", "ldap", "gateway", "logins", "firewall", "policy", "guide", "mail"),
    *(*MONITORING, *KUBERNETES, "file_browser", "backup", "selinux"),
}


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
        return (self.name, *(() if self.from_site else getattr(self.module, "GUARDS", ())))

    def applies_to(self, node: Node) -> bool:
        if self.from_site or self.name in ON_A_GATEWAY:
            return True
        return node.has_slurm if self.name in WITH_SLURM else not node.is_only_gateway

    def validate(self, cluster: Cluster) -> Iterable[Problem]:
        return self._call("validate", cluster)

    def contribute(self, cluster: Cluster) -> Iterable[object]:
        return self._call("contribute", cluster)

    def declare(self, cluster: Cluster, node: Node) -> Iterable[Resource]:
        return self._call("declare", cluster, node) if self.applies_to(node) else []

    def adapt(self, cluster: Cluster, node: Node, observed: Observed) -> Iterable[Resource]:
        return self._call("adapt", cluster, node, observed) if self.applies_to(node) else []

    def blockers(self, cluster: Cluster, node: Node, observed: Observed) -> Iterable[Blocker]:
        return self._call("blockers", cluster, node, observed) if self.applies_to(node) else []

    def effects(self, cluster: Cluster, node: Node, observed: Observed) -> Iterable[str]:
        # A site's role may have had a function of this name first.
        is_asked = self.applies_to(node) and not self.from_site
        return self._call("effects", cluster, node, observed) if is_asked else []

    def _call(self, hook: str, *arguments: object) -> list[Any]:
        function = getattr(self.module, hook, None)
        try:
            return list(function(*arguments) or ()) if function else []
        except Exception as error:
            if not self.from_site or isinstance(error, UnreadError):
                raise
            raise _site_role_error(self.folder, error) from None


@functools.cache
def builtin_roles() -> tuple[Role, ...]:
    return tuple(Role(name, importlib.import_module(f"rackwright.roles.{name}")) for name in SITE)


def load_site_role(folder: Path, others: tuple[Role, ...]) -> Role:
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
    others = tuple(other for other in others if other.from_site or other.name not in _YIELDING)
    if any(other.name == role.name for other in others):
        raise RackwrightError(f"there is already a role called {role.name}", "rename the folder")
    taken = set(Inventory.model_fields).union(*(other.sections for other in others))
    if clash := sorted(taken & role.sections.keys()):
        raise RackwrightError(f"the section {clash[0]} already has an owner", "rename the section")
    return role


def _site_role_error(folder: Path, error: Exception) -> RackwrightError:
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename).is_relative_to(folder)]
    place = f"{own[-1].filename}:{own[-1].lineno}" if own else str(folder)
    return RackwrightError(f"{place}: {type(error).__name__}: {error}", "correct the role")
