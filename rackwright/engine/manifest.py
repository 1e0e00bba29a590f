"""Keeps a host's manifest ahead of the changes, so that a crash at any point loses nothing.

A resource is recorded before it is made, and forgotten only after it is gone.
"""

from collections.abc import Iterator
from typing import Any

from rackwright.engine import files, first_deploy
from rackwright.engine.changes import Change, Comparison, Step, note
from rackwright.model import Cluster
from rackwright.rolekit.observed import Blocker
from rackwright.rolekit.resources import Block, File, Group, Phase, Resource, Service, User

FORMAT = 1
PATH = "/var/lib/rackwright/manifest.json"
_START_AFRESH = f"if the change is meant, delete {PATH} on this node"


def steps_before(
    comparison: Comparison, cluster: Cluster, pending: dict[str, str]
) -> Iterator[Change]:
    """Steps that must run before the other changes of their phase."""
    stored = comparison.observed.manifest
    identity = {
        "format": FORMAT,
        "cluster": cluster.name,
        "node": comparison.blueprint.node.name,
        "secrets": comparison.vault.id,
        "rotations": comparison.vault.rotations or None,
    }
    new_identity = {key: value for key, value in identity.items() if stored.get(key) != value}
    # Keep the record until the expiry date has been removed from the account.
    users = {
        key: record
        for key, record in _unrecorded(comparison, ("user",)).items()
        if not comparison.managed.get(key, {}).get("expires")
    }
    if new_identity or users:
        yield _record(Phase.IDS, [note(managed=users, **new_identity)])
    unrecorded = _unrecorded(comparison, ("file", "block", "service"))
    # "Early" files are those that package installation depends on.
    early = {key: record for key, record in unrecorded.items() if record.get("early")}
    others = {key: record for key, record in unrecorded.items() if key not in early}
    if early:
        steps = [*files.originals(comparison, Phase.SOURCES), note(managed=early)]
        yield _record(Phase.SOURCES, steps)
    # In a note, None deletes an entry.
    cleared = dict.fromkeys(stored.get("pending", {}).keys() - pending.keys())
    if others or pending != stored.get("pending", {}):
        steps = [
            *files.originals(comparison, Phase.FILES),
            note(managed=others, pending=pending | cleared),
        ]
        yield _record(Phase.FILES, steps)


def steps_after(comparison: Comparison) -> Iterator[Change]:
    """Steps that must run after the other changes of their phase."""
    accounts = _unrecorded(comparison, ("user", "group"))
    accounts |= _deletions(comparison, ("user", "group"))
    if accounts:
        yield _record(Phase.IDS, [note(managed=accounts)])
    dropped = _deletions(comparison, ("file", "block", "service"))
    dropped |= dict.fromkeys(sorted(comparison.handed_over))
    if dropped:
        yield _record(Phase.FILES, [note(managed=dropped)])


def blockers(comparison: Comparison, cluster: Cluster) -> Iterator[Blocker]:
    stored, name = comparison.observed.manifest, comparison.blueprint.node.name
    if stored.get("cluster", cluster.name) != cluster.name:
        yield Blocker(
            f"this machine belongs to the cluster {stored['cluster']}",
            f"check the inventory's name and this node's address; {_START_AFRESH}",
        )
        return
    if stored.get("node", name) != name and stored["node"] in cluster.by_name:
        yield Blocker(
            f"this machine was deployed as {stored['node']}",
            f"check the addresses in the inventory; {_START_AFRESH}",
        )
    if stored.get("secrets") not in (None, comparison.vault.id):
        yield Blocker(
            f"this node was deployed with other secrets than those in {comparison.vault.file}",
            f"fetch the {comparison.vault.file.name} of that deploy; {_START_AFRESH}",
        )
    elif stored.get("rotations", 0) > comparison.vault.rotations:
        replaced = " or ".join(key.label for key in first_deploy.shared_keys(cluster)) or "key"
        yield Blocker(
            f"{comparison.vault.file} holds a {replaced} that has since been replaced",
            f"fetch the current {comparison.vault.file.name}; {_START_AFRESH}",
        )


def _record(phase: Phase, steps: list[Step]) -> Change:
    reason = f"{PATH} is out of date"
    return Change(phase, "", f"update {PATH}", reason, steps, bookkeeping=True)


def _deletions(comparison: Comparison, kinds: tuple[str, ...]) -> dict[str, None]:
    """The edits that make the manifest forget what is no longer declared."""
    edits: dict[str, None] = {}
    for kind in kinds:
        prefix = "path" if kind in ("file", "block") else kind
        edits |= {f"{prefix}:{name}": None for name, _ in comparison.dropped(kind)}
    return edits


def _unrecorded(comparison: Comparison, kinds: tuple[str, ...]) -> dict[str, Any]:
    """The records of these kinds that the manifest lacks, or has in another form."""
    managed = comparison.managed
    records = {}
    for key, (role, resource) in comparison.blueprint.entries.items():
        entry = _entry(resource) if comparison.covers(role) else None
        if entry and entry["kind"] in kinds:
            record = {"role": role, **entry}
            if managed.get(key) != record:
                records[key] = record
    return records


def _entry(resource: Resource) -> dict[str, Any] | None:
    """What a later deploy needs in order to take the resource away."""
    match resource:
        case File():
            entry = {"notifies": files.notifications(resource), "needs_drain": resource.needs_drain}
            early = {"early": True} if resource.phase is Phase.SOURCES else {}
            listed = {"listed": True} if resource.set_by else {}
            return {"kind": "file", **entry, **early, **listed}
        case Block():
            return {"kind": "block"}
        case Service(site_owned=False):
            return {"kind": "service", "needs_drain": resource.needs_drain}
        case User(system=False):
            return {"kind": "user"} | ({"expires": True} if resource.expires else {})
        case Group():
            return {"kind": "group", "members": sorted(resource.members)}
    return None
