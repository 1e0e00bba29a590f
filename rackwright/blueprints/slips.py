"""Warns of what a site's role says in vain: code that loads and runs, and has no effect."""

import re
import stat
from collections.abc import Iterator

from rackwright import roles
from rackwright.blueprints.conflicts import distinct_blueprints
from rackwright.blueprints.role import CONSTANTS, HOOKS, Role
from rackwright.common.errors import Problem, closest
from rackwright.model import Cluster
from rackwright.rolekit.contributions import BackupPath, Contribution, Daemon
from rackwright.rolekit.node_choice import Nodes
from rackwright.rolekit.resources import File, Resource, Service, unit_name

# A cause, and its fix.
Slip = tuple[str, str]
# Names that somebody may well try, though they are not close to the hook's own.
_OTHER_WORDS = {"effects": "effects_on_users", "contributions": "contribute"}
_BUILT_IN = roles.__path__[0]


def warnings(cluster: Cluster) -> Iterator[Problem]:
    site_roles = [role for role in cluster.roles if role.from_site]
    for position, role in enumerate(site_roles):
        slips = [
            *_misspelt(role),
            *_from_the_wrong_hook(cluster, role),
            *_miswritten_files(cluster, role),
            *_idle_restarts(cluster, role),
            *_idle_contributions(cluster, role),
        ]
        for cause, fix in dict.fromkeys(slips):
            yield Problem(("site_roles", position), cause, fix, warning=True)


def _misspelt(role: Role) -> Iterator[Slip]:
    names, file = vars(role.module), role.folder / "__init__.py"
    for name, value in names.items():
        is_own_function = callable(value) and getattr(value, "__module__", "").startswith(
            role.module.__name__
        )
        if (
            name.startswith("_")
            or isinstance(value, type)
            or not (is_own_function or name.isupper())
        ):
            continue
        meant = closest(name, [*HOOKS, *CONSTANTS, *_OTHER_WORDS])
        meant = _OTHER_WORDS.get(meant or "", meant)
        if meant and meant not in names:
            fix = f"did you mean {meant}? If not, start the name with _"
            yield f"{file}: rackwright takes no notice of {name}", fix
    if "APPLIES_TO" in names and not isinstance(names["APPLIES_TO"], Nodes):
        cause = f"{file}: APPLIES_TO is not a Nodes, so the role applies to every node"
        yield cause, 'write it like APPLIES_TO = Nodes("login")'


def _from_the_wrong_hook(cluster: Cluster, role: Role) -> Iterator[Slip]:
    for item in role.call("contribute", cluster):
        if isinstance(item, Resource):
            yield _ignored(role, item, "contribute"), "yield it from declare(cluster, node)"
        elif not isinstance(item, Contribution):
            yield _ignored(role, item, "contribute"), "use `yield from` for several contributions"
    misplaced = [("validate", item) for item in role.call("validate", cluster)]
    for node in cluster.nodes:
        declared = role.call_for_node("declare", cluster, node)
        misplaced += [("declare", item) for item in declared if isinstance(item, Contribution)]
    for hook, item in misplaced:
        if isinstance(item, Contribution):
            yield _ignored(role, item, hook), "yield it from contribute(cluster)"


def _ignored(role: Role, item: object, hook: str) -> str:
    place = getattr(item, "origin", role.folder / "__init__.py")
    return f"{place}: a {type(item).__name__} from {hook} has no effect"


def _miswritten_files(cluster: Cluster, role: Role) -> Iterator[Slip]:
    for node in cluster.nodes:
        for file in role.declare(cluster, node):
            if not isinstance(file, File):
                continue
            if _names_a_unit_without_a_tuple(file):
                cause = f"{file.origin}: restarts and reloads take a tuple of names"
                yield cause, 'write it like restarts=("NAME",)'
            # Nobody wants the sticky bit on a file, and a mode such as 644 has it.
            if file.mode & stat.S_ISVTX and re.fullmatch("[0-7]{3}", str(file.mode)):
                cause = f"{file.origin}: mode={file.mode} means {stat.filemode(file.mode)[1:]}"
                yield cause, f"write mode=0o{file.mode}"


def _names_a_unit_without_a_tuple(file: File) -> bool:
    given: tuple[object, ...] = (file.restarts, file.reloads)
    return any(isinstance(names, str) for names in given)


def _idle_contributions(cluster: Cluster, role: Role) -> Iterator[Slip]:
    for item in role.call("contribute", cluster):
        if isinstance(item, BackupPath) and not role.applies_to(cluster, cluster.head):
            cause = f"{item.origin}: a backup reads only the head, where this role does not apply"
            yield cause, "keep that data on the head, or back it up by other means"
        if isinstance(item, Daemon) and not hasattr(role.module, "adapt"):
            units = (
                service.unit
                for blueprint in distinct_blueprints(cluster)
                for _, service in blueprint.of_type(Service)
            )
            if unit_name(item.name) not in units:
                yield (
                    f"{item.origin}: no role declares the service {item.name}",
                    f"correct the name, or yield Service({item.name!r}, site_owned=True)",
                )


def _idle_restarts(cluster: Cluster, role: Role) -> Iterator[Slip]:
    """A file restarts only a unit that some role declares on the same node."""
    if hasattr(role.module, "adapt"):
        return  # That hook may declare the unit, and only a reading of the node would tell.
    asked: dict[tuple[str, str], File] = {}
    effective = set()
    for blueprint in distinct_blueprints(cluster):
        units = {service.unit for _, service in blueprint.of_type(Service)}
        for owner, file in blueprint.of_type(File):
            if not _is_of(role, owner, file) or _names_a_unit_without_a_tuple(file):
                continue
            for name in (*file.restarts, *file.reloads):
                asked[file.path, name] = file
                if unit_name(name) in units:
                    effective.add((file.path, name))
    for (path, name), file in asked.items():
        if (path, name) not in effective:
            yield (
                f"{file.origin}: {path} is to restart or reload {name}, "
                "which no role declares on the nodes that get the file",
                f"correct the name, or yield Service({name!r}, site_owned=True)",
            )


def _is_of(role: Role, owner: str, file: File) -> bool:
    """A built-in role may have the same name."""
    return owner == role.name and not file.origin.file.startswith(_BUILT_IN)
