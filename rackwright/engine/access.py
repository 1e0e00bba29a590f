"""Turns the inventory's `ssh:` section into pyinfra's host data."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyinfra.api.host import Host

from rackwright.common.errors import RackwrightError
from rackwright.engine import host_keys, pyinfra_internals
from rackwright.engine.transport import NodeTransport
from rackwright.engine.vault import Vault
from rackwright.engine.wire import Hidden
from rackwright.model import Cluster, Node
from rackwright.model.ssh import SshSection

KNOWN_HOSTS = "known_hosts"
CONNECT_SECONDS = 10
# How long a node that is logged in to may leave a ping unanswered.
SILENCE_SECONDS = 120


@dataclass(frozen=True, repr=False)
class Credentials:
    """The login given on the command line. It outranks the inventory and the stored secrets."""

    user: str | None = None
    key: Path | None = None
    password: str | None = None
    sudo_password: str | None = None


def stored_text(vault: Vault, name: str) -> str | None:
    value = vault.get(name)
    return value.decode(errors="replace") if value else None


def sudo_password(vault: Vault, given: str | None) -> str | None:
    """The password from the command line, or else the stored one."""
    return given or stored_text(vault, "sudo_password")


def pyinfra_hosts(
    cluster: Cluster, nodes: Iterable[Node], vault: Vault, credentials: Credentials
) -> list[tuple[str, dict[str, Any]]]:
    """Each node's name and host data, as a pyinfra inventory takes them."""
    ssh = cluster.inventory.ssh
    key = credentials.key or (cluster.local_path(ssh.key) if ssh.key else None)
    config = cluster.local_path(ssh.config) if ssh.config else None
    for name, path in (("key", key), ("config", config)):
        if path and not path.is_file():
            raise RackwrightError(f"the SSH {name} {path} does not exist", f"correct ssh.{name}")
    password = credentials.password or stored_text(vault, "ssh_password")
    known_hosts = cluster.local_path(KNOWN_HOSTS).resolve()
    host_keys.prepare(known_hosts)
    shared = {
        "rackwright_inventory": str(cluster.file.resolve()),
        "ssh_user": credentials.user or ssh.user,
        "ssh_port": ssh.port,
        "ssh_key": str(key.resolve()) if key else None,
        "ssh_password": Hidden(password) if password else None,
        "ssh_config_file": str(config.resolve()) if config else None,
        "ssh_known_hosts_file": str(known_hosts),
        "ssh_strict_host_key_checking": "accept-new" if ssh.host_keys == "enrol" else "yes",
    }
    shared = {name: value for name, value in shared.items() if value}
    ssh_config = pyinfra_internals.ssh_config(str(config.resolve()) if config else None)
    return [
        (node.name, shared | _settings_of(node, ssh_config, ssh, known_hosts)) for node in nodes
    ]


def _settings_of(node: Node, ssh_config: Any, ssh: SshSection, known_hosts: Path) -> dict[str, Any]:
    target = _target(node, ssh_config)
    route = ssh_config.lookup(target) if ssh_config else {}
    # pyinfra's own timeout would override the one in the SSH configuration.
    configured = route.get("connecttimeout", "")
    configured_seconds = int(configured) if configured.isdigit() else None
    seconds = ssh.timeout or configured_seconds or CONNECT_SECONDS
    address, port = route.get("hostname", target), ssh.port or int(route.get("port", 22))
    known = host_keys.KnownHost(known_hosts, address, port, ssh.host_keys == "enrol")
    options = {
        "timeout": seconds,
        # Longer than the whole handshake may take, so that a silent node is said to time out.
        "banner_timeout": seconds + 5,
        "auth_timeout": max(45, seconds),
        "transport_factory": functools.partial(
            NodeTransport, on_key=known.remember, silence=max(SILENCE_SECONDS, seconds)
        ),
    }
    return {
        "ssh_hostname": target,
        "ssh_paramiko_connect_kwargs": options,
        "rackwright_known_host": known,
    }


def timeout_of(host: Host) -> int:
    """The seconds that this host may take to answer."""
    return int(host.data.ssh_paramiko_connect_kwargs["timeout"])


def _target(node: Node, ssh_config: Any) -> str:
    """The node's name where the SSH configuration gives a way to it, or else its address."""
    if node.address is None:
        return node.name
    if ssh_config:
        by_name, by_address = ssh_config.lookup(node.name), ssh_config.lookup(node.address)
        only_by_name = by_name.keys() - by_address.keys()
        has_proxy = "proxyjump" in only_by_name or "proxycommand" in only_by_name
        if has_proxy or by_name["hostname"] != node.name:
            return node.name
    return node.address
