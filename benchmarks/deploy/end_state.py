"""What a deploy leaves on each host, as plain data. Files come ready-made, so no peer renders."""

import shlex
from pathlib import Path
from typing import Any

from rackwright.blueprints import blueprint
from rackwright.blueprints.blueprint import Blueprint
from rackwright.engine import packages
from rackwright.engine.changes import resolve
from rackwright.engine.vault import Vault
from rackwright.model import Cluster
from rackwright.rolekit.readings import Refused
from rackwright.rolekit.resources import (
    Block,
    Directory,
    File,
    Group,
    Phase,
    ProbedTask,
    Service,
    User,
    secrets_in,
    unit_name,
)

RECORD_RULES = Path(__file__).parents[2] / "roles/guide/node/record-rules.sh"

EndState = dict[str, Any]


def describe(cluster: Cluster, folder: Path) -> dict[str, EndState]:
    """Each host's end state, by its name. The files' contents are written under ``folder``."""
    vault = Vault(cluster)
    return {
        node.name: _host(blueprint.build(cluster, node), vault, folder / node.name)
        for node in cluster.nodes
    }


def _host(wanted: Blueprint, vault: Vault, folder: Path) -> EndState:
    files = [file for _, file in wanted.of_type(File)]
    # On fresh hosts a peer goes first, so no deploy has made the secrets yet.
    vault.generate(secret.name for file in files for secret in secrets_in(file.content))
    users = [user for _, user in wanted.of_type(User)]
    teams = [group for _, group in wanted.of_type(Group)]
    services = sorted((service for _, service in wanted.of_type(Service)), key=lambda s: s.phase)
    ((_, hosts_block),) = wanted.of_type(Block)
    return {
        "address": str(wanted.node.address),
        "unix_groups": [{"name": user.name, "gid": user.uid} for user in users]
        + [{"name": team.name, "gid": team.gid} for team in teams],
        "users": [
            vars(user)
            | {
                "groups": [team.name for team in teams if user.name in team.members],
                "create_home": wanted.node.name == "head" and not user.system,
            }
            for user in users
        ],
        "packages": packages.names(wanted),
        "folders": [
            vars(item) | {"mode": f"{item.mode:04o}"} for _, item in wanted.of_type(Directory)
        ],
        "files": [_file(file, vault, folder) for file in files],
        "hosts_block": hosts_block.content,
        "services": [_service(service) for service in services],
        "database": _database(wanted, vault),
    }


def _file(file: File, vault: Vault, folder: Path) -> dict[str, Any]:
    source = folder / file.path[1:]
    source.parent.mkdir(parents=True, exist_ok=True)
    source.write_bytes(resolve(file.content, vault) or b"")
    return {
        "src": str(source),
        "path": file.path,
        "folder": str(Path(file.path).parent),
        "mode": f"{file.mode:04o}",
        "owner": file.owner,
        "group": file.group,
        "validate": shlex.join(file.validate),
        "notifies": [unit_name(name) for name in (*file.restarts, *file.reloads)],
    }


def _service(service: Service) -> dict[str, Any]:
    stage = (service.phase > Phase.DATA) + (service.phase > Phase.CONTROLLER)
    return {
        "unit": service.unit,
        "stage": ("base", "controller", "compute")[stage],
        "site_owned": service.site_owned,
        "ready": service.ready,
    }


def _database(wanted: Blueprint, vault: Vault) -> dict[str, str] | None:
    for _, task in wanted.of_type(ProbedTask):
        if task.name == "database":
            (action,) = task.decide(Refused("no such database"))
            sql = resolve(action.commands[0].stdin, vault) or b""
            return {"probe": shlex.join(task.probe), "sql": sql.decode()}
    return None
