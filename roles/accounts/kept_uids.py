"""Stops a lost or stale uids.json from giving one person's files to another.

The controllers keep a copy of the file, which outlives any checkout. If they are lost too, the
owners of the homes still show who had which uid.
"""

from collections.abc import Iterator

from rackwright.model import Cluster, Node
from rackwright.model.mounts import HOME
from rackwright.model.uids import UIDS_FILE, parse_record
from rackwright.rolekit.in_words import first_ten
from rackwright.rolekit.observed import Blocker, Observed
from rackwright.rolekit.resources import File, Probe, Resource
from rackwright.rolekit.storage import place_of

COPY = f"/etc/rackwright/{UIDS_FILE}"
_OWNERS = "owners of the homes"
_LIST_OWNERS = '[ ! -d "$0" ] || find -H "$0" -mindepth 1 -maxdepth 1 -printf \'%U %f\\n\''


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    if cluster.uids.taken and node in cluster.controllers:
        yield File(COPY, cluster.uids.text)
    if cluster.newcomers and (place := place_of(cluster, HOME)).is_kept_by(node):
        yield Probe(_OWNERS, ("sh", "-c", _LIST_OWNERS, place.path))


def blockers(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Blocker]:
    if stale := list(_against_the_copy(cluster, node, observed)):
        yield from stale
    elif cluster.newcomers and place_of(cluster, HOME).is_kept_by(node):
        yield from _against_the_homes(cluster, observed)


def _against_the_copy(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Blocker]:
    state = observed.paths.get(COPY)
    if not state or state.holds(cluster.uids.text):
        return
    try:
        deployed = parse_record(state.text or "")
    except ValueError:
        cause = f"{COPY} is damaged or not readable by all, so {UIDS_FILE} cannot be compared"
        yield Blocker(cause, f"if your {UIDS_FILE} is up to date, delete that copy")
        return
    # A uid that the file has under another name was moved there by hand.
    known = cluster.stored_uids.taken
    unknown = [
        name
        for name, uid in deployed.uids.items()
        if uid not in known and cluster.uids.uids.get(name) != uid
    ]
    unknown += map(str, sorted(deployed.former - known))
    if unknown:
        yield Blocker(
            f"{cluster.local_path(UIDS_FILE)} is lost or out of date: an earlier deploy gave uids "
            f"that it lacks ({first_ten(unknown)})",
            f"fetch the current file from git, or copy {COPY} from {node.name}",
        )


def _against_the_homes(cluster: Cluster, observed: Observed) -> Iterator[Blocker]:
    listing = observed.output(_OWNERS, f"the owners of the folders in {HOME}")
    rows = (line.partition(" ") for line in listing.splitlines())
    # A hidden folder is a home that was never finished.
    owners = {name: int(uid) for uid, _, name in rows if uid.isdecimal() and name[:1] != "."}
    folders = {uid: name for name, uid in owners.items()}
    for name in cluster.newcomers:
        uid = cluster.people[name].uid
        if name in cluster.inventory.users and owners.get(name, uid) != uid:
            yield Blocker(
                f"{HOME}/{name} belongs to uid {owners[name]}, and {name} would get {uid}",
                f"if it is theirs, restore {UIDS_FILE} or give them that uid in the inventory; "
                "otherwise move the folder away",
            )
        elif uid in folders and owners.get(name) != uid:
            yield Blocker(
                f"uid {uid}, chosen for {name}, owns {HOME}/{folders[uid]}",
                f"restore {UIDS_FILE}, or give {name} another uid in the inventory",
            )
