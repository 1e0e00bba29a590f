"""What every node has of Slurm: the account, the commands, and one slurm.conf."""

from collections.abc import Iterator

from rackwright.common.errors import KeyPath, Problem
from rackwright.model import Cluster, Node
from rackwright.model.slurm import RELEASES, SLURM_CONF, oldest_peer
from rackwright.rolekit.contributions import Contribution
from rackwright.rolekit.node_choice import SLURM_NODES
from rackwright.rolekit.observed import Blocker, Observed, Outdated
from rackwright.rolekit.resources import Directory, File, Resource, User
from rackwright.rolekit.slurm_conf import SlurmConfText
from rackwright.roles.slurm import guide, packages, reconfigure, settings
from rackwright.roles.slurm.conf import slurm_conf

APPLIES_TO = SLURM_NODES


def contribute(cluster: Cluster) -> Iterator[Contribution]:
    yield SlurmConfText(lambda: slurm_conf(cluster))
    yield from settings.contribute(cluster)
    yield from guide.contribute(cluster)


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    # The account is made before any package can pick an id of its own.
    yield User("slurm", cluster.inventory.slurm.uid, "/nonexistent", system=True)
    yield from packages.declare(cluster, node)
    yield Directory("/var/log/slurm", owner="slurm", group="slurm")
    # A restart keeps jobs, and unlike a reconfigure it is right for every kind of change.
    yield File(
        SLURM_CONF,
        slurm_conf(cluster),
        restarts=("slurmctld", "slurmd"),
        reload_suffices=reconfigure.reloads,
    )


def validate(cluster: Cluster) -> Iterator[Problem]:
    controller = cluster.head.slurm_release
    for node in cluster.group_leaders:
        if not node.has_slurm:
            continue
        release, place = node.slurm_release, _where_release_is_set(node)
        if not release:
            cause = f"the Slurm packages of {node.name} can be of any release"
            yield Problem(place, cause, "set slurm.version to the one that you mean")
        elif release not in RELEASES:
            yield Problem(
                place,
                f"{node.system.name} ships Slurm {release}, and the oldest supported is "
                + RELEASES[0],
                "build SchedMD's slurm-smd packages, list their repository under "
                "packages.repositories, and set `slurm.packages: schedmd` and slurm.version",
            )
        elif controller in RELEASES and not oldest_peer(controller) <= release <= controller:
            yield Problem(
                place,
                f"{node.name} has Slurm {release}, which cannot talk to the head's {controller}",
                f"a {controller} head serves {oldest_peer(controller)} to {controller}: "
                "change os or slurm_version of one of them",
                needs_all_nodes=True,
            )
    yield from packages.validate(cluster)
    yield from settings.validate(cluster)


def blockers(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Blocker]:
    yield from packages.blockers(node, observed)
    installed = observed.slurm_release(node.system)
    if installed and installed != node.slurm_release:
        yield Outdated(
            f"Slurm {installed} is installed, but the inventory means {node.slurm_release}",
            f"set slurm.version, or this group's slurm_version, to {installed}; "
            "or run `rackwright upgrade --slurm`",
        )


def _where_release_is_set(node: Node) -> KeyPath:
    key = "slurm_version" if node.group.slurm_version else "os"
    return ("nodes", node.group_index, key)
