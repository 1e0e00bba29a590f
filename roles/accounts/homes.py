"""Users' homes are made once, where they are stored. Admins' homes stay off shared storage."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from rackwright.model import Cluster, Node
from rackwright.model.mounts import HOME
from rackwright.model.people import LOCAL_HOMES
from rackwright.rolekit.in_words import first_ten
from rackwright.rolekit.observed import Observed
from rackwright.rolekit.readings import Answer, Refused, lines_in
from rackwright.rolekit.resources import Action, Command, Phase, ProbedTask, Resource, Task
from rackwright.rolekit.storage import change_folders, place_of
from rackwright.rolekit.templates import node_program


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    users = cluster.inventory.users
    place = place_of(cluster, HOME)
    if not users or not place.is_kept_by(node):
        return

    def make_missing(listing: Answer) -> Iterator[Action]:
        present = set(lines_in(listing))
        if missing := [name for name in users if name not in present]:
            # Each step calls private(folder, uid, with_skeleton) in keep_folders.py.
            steps = [("private", f"{place.path}/{name}", users[name].uid, True) for name in missing]
            summary = f"make the homes of {first_ten(missing)}"
            if isinstance(listing, Refused):
                summary += f", if need be ({HOME} could not be read)"
            yield Action(summary, (change_folders(node, place, steps),))

    yield ProbedTask("homes", Phase.DATA, ("ls", "-A", place.path), make_missing)


def adapt(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Resource]:
    """Moves the admins' homes to the local disk.

    The home of the account that rackwright logs in with moves too, if a mount would hide it and the
    SSH key in it.
    """
    actions = []
    ours = cluster.own_mounts_on(node)
    for name in sorted({observed.login, *cluster.inventory.admins} & observed.accounts.keys()):
        old, new = observed.accounts[name].home, f"{LOCAL_HOMES}/{name}"
        is_hidden = any(PurePosixPath(old).is_relative_to(path) for path in ours)
        if old != new and (is_hidden or name in cluster.inventory.admins):
            command = Command(
                ("sh", "-c", node_program(__file__, "move-home.sh"), "-", name, old, new)
            )
            actions.append(Action(f"move the home of {name} to {new}", (command,), disrupts=True))
    yield Task("local homes", Phase.IDS, (), lambda _: actions)
