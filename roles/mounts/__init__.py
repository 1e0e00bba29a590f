"""NFS and CephFS as systemd units, tried again until they are there."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from rackwright.errors import Problem, suggest
from rackwright.model import Cluster, Node
from rackwright.model.mounts import Mount
from rackwright.model.people import LOCAL_HOMES
from rackwright.model.values import parse_data_path
from rackwright.observed import Blocker, Observed
from rackwright.resources import File, Listing, Package, Phase, Resource, Secret, Service
from rackwright.templates import template

UNITS = "/etc/systemd/system"
RETRY = "rackwright-mounts"


def unit_for(path: str) -> str:
    """As `systemd-escape --path --suffix=mount` spells it."""
    name = path[1:].replace("-", r"\x2d").replace("+", r"\x2b").replace("/", "-")
    return (rf"\x2e{name[1:]}" if name.startswith(".") else name) + ".mount"


def source_of(cluster: Cluster, node: Node, path: str) -> tuple[str, str, list[str]]:
    """What is mounted, its type, and the options."""
    mount = cluster.mounts[path]
    if mount.type == "cephfs":
        # recover_session: an evicted client would otherwise be denied until it is remounted.
        options = [f"name={mount.client}", f"secretfile={_key_file(mount)}"]
        return f"{','.join(mount.monitors)}:/", "ceph", [*options, "recover_session=clean"]
    server, export = cluster.server_of(mount), mount.export or path
    if server is node:
        return export, "none", ["bind"]
    address = server.address or server.name if server else mount.server
    return f"{address}:{export}", "nfs", ["hard", "retry=0"]


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    mounts = cluster.mounts_on(node)
    for path, mount in mounts.items():
        what, kind, options = source_of(cluster, node, path)
        if kind == "nfs":
            yield Package("nfs-client")
        elif kind == "ceph":
            yield Package("ceph-client")
            key = Secret(f"ceph_key_{mount.client}", generated=False)
            yield File(_key_file(mount), (key,), 0o600)
        if kind != "none":
            # nofail: neither the boot nor a login waits for a server that is down.
            options += ["_netdev", "nofail", "nosuid", "nodev", *mount.options]
        unit = unit_for(path)
        text = template(__file__, "mount.j2", path=path, what=what, type=kind, options=options)
        yield Listing(path)
        yield File(f"{UNITS}/{unit}", text, restarts=(unit,), needs_drain=True)
        yield Service(unit, Phase.MOUNTS)
    if mounts:
        units = [unit_for(path) for path in mounts]
        yield File(f"{UNITS}/{RETRY}.service", template(__file__, "retry.service.j2", units=units))
        yield File(f"{UNITS}/{RETRY}.timer", template(__file__, "retry.timer.j2"))
        yield Service(f"{RETRY}.timer", Phase.MOUNTS)


def validate(cluster: Cluster) -> Iterator[Problem]:
    for path, mount in cluster.mounts.items():
        if PurePosixPath(path).is_relative_to(LOCAL_HOMES):
            yield Problem(("mounts", path), f"{LOCAL_HOMES} holds admins' homes", "mount elsewhere")
        if mount.type != "nfs":
            continue
        if cluster.server_of(mount):
            try:
                parse_data_path(mount.export or path)
            except ValueError:
                cause = f"{mount.export} belongs to the operating system"
                yield Problem(
                    ("mounts", path, "export"), cause, "export a folder such as /srv/data"
                )
        elif "." not in mount.server:
            yield Problem(
                ("mounts", path, "server"),
                f"{mount.server} is not a node of this cluster",
                "give an outside server by its address or full name; for a node, "
                + suggest(mount.server, [node.name for node in cluster.nodes[:1000]]),
                needs_all_nodes=True,
            )


def blockers(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Blocker]:
    # These homes are moved to the local disk before anything is mounted.
    moved = {observed.login, *cluster.inventory.admins}
    moved |= {n for n, account in observed.accounts.items() if account.home.startswith(LOCAL_HOMES)}
    for path in cluster.mounts_on(node):
        if mounted := observed.mounts.get(path):
            is_ours = f"service:{unit_for(path)}" in observed.manifest.get("managed", ())
            if not is_ours and mounted.source != source_of(cluster, node, path)[0]:
                yield Blocker(
                    f"{mounted.source} is already mounted at {path}",
                    "unmount it and take it out of /etc/fstab, or correct the inventory",
                )
        elif hidden := sorted(set(observed.listings.get(path, ())) - moved - {"lost+found"}):
            yield Blocker(
                f"mounting {path} would hide what is in it: {', '.join(map(repr, hidden[:5]))}",
                f"move that to a folder outside {path}, deploy, and copy it back",
            )


def _key_file(mount: Mount) -> str:
    return f"/etc/ceph/rackwright.{mount.client}.secret"
