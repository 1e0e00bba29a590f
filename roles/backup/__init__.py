"""Backs up the secrets, the schedulers' state and the head's records, on a timer."""

import json
from collections.abc import Iterator

from rackwright.common.errors import Problem
from rackwright.model import Cluster, Node
from rackwright.model.backup import Backup
from rackwright.model.cluster import SECRETS_FILE
from rackwright.model.units import MINUTE, UNLIMITED
from rackwright.rolekit.contributions import BackupPath
from rackwright.rolekit.node_choice import ALL_BUT_GATEWAYS
from rackwright.rolekit.resources import File, Package, Phase, Resource, Secret, Service
from rackwright.rolekit.storage import mount_point_of, server_holding, slurms_folder
from rackwright.rolekit.templates import LIBRARY, shipped, template
from rackwright.roles.backup import protocol

APPLIES_TO = ALL_BUT_GATEWAYS
SECTIONS = {"backup": Backup}
UNIT = "rackwright-backup"
PROGRAM = f"{LIBRARY}/keep-backups"
REQUEST = "/etc/rackwright/backup.json"


def contribute(cluster: Cluster) -> Iterator[BackupPath]:
    # rackwright's own commands keep the booked window and the deploys here, and no role has them.
    yield BackupPath("/var/lib/rackwright/maintenance.json")
    yield BackupPath("/var/lib/rackwright/history.sqlite")


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    backup = cluster.section(Backup)
    if not backup.to:
        return
    if backup.is_on_a_mount:
        yield from slurms_folder(cluster, node, backup.to)
    if node is not cluster.head:
        return

    def request(secret: bytes) -> bytes:
        # This import is slow, and `check` never gets here.
        from rackwright.roles.backup import keys

        secrets = cluster.local_path(SECRETS_FILE).read_text(encoding="utf-8")
        return json.dumps(protocol.request(cluster) | keys.for_making(secret, secrets)).encode()

    yield Package("age")
    if backup.is_remote:
        yield Package("openssh-client")
    yield File(PROGRAM, shipped("keep_backups.py"), 0o755)
    yield File(REQUEST, (Secret(protocol.secret_of(cluster), derive=request),), 0o600)
    service = template(__file__, "service.j2", program=PROGRAM, request=REQUEST)
    yield File(f"/etc/systemd/system/{UNIT}.service", service)
    timer = template(__file__, "timer.j2", seconds=backup.every)
    yield File(f"/etc/systemd/system/{UNIT}.timer", timer, restarts=(f"{UNIT}.timer",))
    yield Service(f"{UNIT}.timer", Phase.NOTICES)


def validate(cluster: Cluster) -> Iterator[Problem]:
    backup = cluster.section(Backup)
    if backup.model_fields_set and not backup.to:
        yield Problem(("backup",), "backups need a place", "add to:")
    if not MINUTE <= backup.every < UNLIMITED:
        yield Problem(("backup", "every"), "backups cannot run at that pace", "write it like 1d")
    if not backup.to:
        return
    point, head = mount_point_of(cluster, backup.to), cluster.head
    if backup.is_remote:
        host = backup.to.partition("@")[2].partition(":")[0]
        if host in (head.name, head.address, "localhost", "127.0.0.1"):
            cause = f"{host} is the head, so the backups would be lost with it"
            yield Problem(("backup", "to"), cause, "name another machine")
    elif backup.disk:
        if point:
            cause = f"{backup.to} is on the shared mount {point}"
            yield Problem(("backup", "disk"), cause, "delete disk:")
        elif not backup.to.startswith(f"{backup.disk}/"):
            cause = f"{backup.to} is not a folder on {backup.disk}"
            yield Problem(("backup", "to"), cause, f"use {backup.disk}/backups")
    elif not point or server_holding(cluster, backup.to) is head:
        cause = f"{backup.to} is stored on the head, and would be lost with it"
        fix = "use a mount that another machine serves, or USER@HOST:FOLDER, or add disk:"
        yield Problem(("backup", "to"), cause, fix, unmounted="" if point else backup.to)
    elif point == backup.to:
        cause = "backups need a folder of their own, which no user can read"
        yield Problem(("backup", "to"), cause, f"use {point}/backups")
