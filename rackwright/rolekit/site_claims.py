"""Files that a built-in role leaves to a site's role, which may have had them first."""

import contextlib
from collections.abc import Iterator
from pathlib import PurePosixPath

from rackwright.common.errors import Problem, RackwrightError
from rackwright.model import Cluster, Node
from rackwright.rolekit.observed import Observed
from rackwright.rolekit.resources import Block, File, Provisional


def claims(cluster: Cluster, node: Node, observed: Observed | None = None) -> dict[str, str]:
    """The site's role that has each path. What a role adapts is known only from a reading."""
    found = {}
    for role in cluster.roles:
        if role.from_site:
            adapted = role.adapt(cluster, node, observed) if observed else ()
            for item in (*role.declare(cluster, node), *adapted):
                if isinstance(item, File | Block):
                    found[str(PurePosixPath(item.path))] = role.name
    return found


def unclaimed(
    cluster: Cluster, node: Node, blocks: list[Block], observed: Observed | None = None
) -> list[Block]:
    taken = claims(cluster, node, observed) if blocks else {}
    return [block for block in blocks if block.path not in taken]


def offer(
    name: str, cluster: Cluster, node: Node, blocks: list[Block], may_create: bool = True
) -> Provisional:
    """Declares those of the blocks whose files no role of the site's has claimed."""

    def settle(observed: Observed) -> list[Block]:
        free = unclaimed(cluster, node, blocks, observed)
        return [block for block in free if may_create or block.path in observed.paths]

    return Provisional(name, tuple(unclaimed(cluster, node, blocks)), settle)


def losses(
    cluster: Cluster, node: Node, blocks: list[Block], loss: str, observed: Observed | None = None
) -> Iterator[str]:
    """Says which of these blocks are lost to a site's role, and what that costs.

    Given a reading, it leaves out those that `check` has warned of already.
    """
    if not blocks:
        return
    taken = claims(cluster, node, observed)
    for block in unclaimed(cluster, node, blocks) if observed else blocks:
        if block.path in taken:
            yield f"the role {taken[block.path]} has {block.path}, so {loss}"


def warnings(cluster: Cluster, blocks: dict[Node, list[Block]], loss: str) -> Iterator[Problem]:
    causes: set[str] = set()
    # A site's role that fails is reported when the blueprints are built.
    with contextlib.suppress(RackwrightError):
        for node, own in blocks.items():
            causes.update(losses(cluster, node, own, loss))
    fix = "leave that file to rackwright, or have the role write the lines in docs/people.md"
    for cause in sorted(causes):
        yield Problem(("site_roles",), cause, fix, warning=True)
