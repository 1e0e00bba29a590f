"""Finds what would stop `render` or a deploy on any node, without building every node."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from rackwright.blueprints.blueprint import Blueprint, TakenPathError, build, kinds_of_nodes
from rackwright.common.errors import Problem, RackwrightError
from rackwright.model import Cluster, Node
from rackwright.rolekit.resources import Block, File, Probe


def problems(cluster: Cluster) -> Iterator[Problem]:
    try:
        for blueprint in distinct_blueprints(cluster):
            _refuse_a_file_as_a_folder(blueprint)
    except TakenPathError as error:
        yield Problem(error.place, error.cause, error.fix)
    except RackwrightError as error:
        yield Problem(("site_roles",), error.cause, error.fix)


def distinct_blueprints(cluster: Cluster) -> Iterator[Blueprint]:
    """A site's role may treat each node differently, so it is asked about every one."""
    seen = set()
    for node, kind in kinds_of_nodes(cluster).items():
        likeness = kind, _claims_of_site_roles(cluster, node)
        if likeness not in seen:
            seen.add(likeness)
            yield build(cluster, node)


def _claims_of_site_roles(cluster: Cluster, node: Node) -> frozenset[tuple[str, str]]:
    """All that decides whether their resources clash with those of the built-in roles."""
    own = Blueprint(node)
    for role in cluster.roles:
        if role.from_site:
            own.add(role.name, role.declare(cluster, node))
    return frozenset(
        # Two roles may share a probe, but only with the same command.
        (key, repr(resource) if isinstance(resource, Probe) else type(resource).__name__)
        for key, (_, resource) in own.entries.items()
    )


def _refuse_a_file_as_a_folder(blueprint: Blueprint) -> None:
    paths = blueprint.paths
    folders = {path.rpartition("/")[0]: path for path in paths}
    for folder, inner_path in folders.items():
        inner_role, inner = paths[inner_path]
        for above in map(str, (PurePosixPath(folder), *PurePosixPath(folder).parents)):
            role, resource = paths.get(above, ("", None))
            if isinstance(resource, File | Block):
                for listed in (resource, inner):
                    if isinstance(listed, File) and listed.set_by:
                        cause = f"{above} cannot be both a file and the folder of {inner_path}"
                        raise TakenPathError(listed.set_by, cause)
                raise RackwrightError(
                    f"the role {role} declares {above} as a file on {blueprint.node.name}, "
                    f"and the role {inner_role} puts something inside it",
                    "give one of them another path",
                )
