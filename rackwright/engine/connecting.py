"""Logs in to nodes through pyinfra, and says why that failed."""

import logging
from collections.abc import Sequence
from pathlib import Path

from paramiko import SSHException
from pyinfra.api.config import Config
from pyinfra.api.exceptions import ConnectError, PyinfraError
from pyinfra.api.host import Host
from pyinfra.api.inventory import Inventory
from pyinfra.api.state import State

from rackwright.engine import access
from rackwright.errors import RackwrightError
from rackwright.model import Cluster, Node
from rackwright.vault import Vault


class UnreachableError(RackwrightError):
    """An outage, as against a host that answers and cannot be trusted or entered."""


def new_state(
    cluster: Cluster, nodes: Sequence[Node], vault: Vault, credentials: access.Credentials
) -> State:
    # Every failure reaches the user through the session, once.
    for library in ("pyinfra", "paramiko"):
        logging.getLogger(library).setLevel(logging.CRITICAL + 1)
    hosts = access.pyinfra_hosts(cluster, nodes, vault, credentials)
    config = Config(CONNECT_TIMEOUT=access.CONNECT_SECONDS, PARALLEL=min(len(hosts), 64))
    return State(Inventory((hosts, {})), config, check_for_changes=False)


def connect(host: Host, known_hosts: Path) -> None:
    try:
        host.connect(show_errors=False, raise_exceptions=True)
    except (PyinfraError, SSHException) as error:
        outage = UnreachableError(f"{host.data.ssh_hostname}: {error}", "bring the node up")
        raise _refusal(error, known_hosts) or outage from None
    access.tune(host)


def _refusal(error: Exception, known_hosts: Path) -> RackwrightError | None:
    said = str(error)
    if not isinstance(error, ConnectError):
        return RackwrightError(
            f"the SSH key cannot be used: {said}",
            "for a key with a passphrase, ssh-add it and leave ssh.key out",
        )
    if "host key error" in said:
        name = said.partition("Host key for ")[2].partition(" ")[0]
        return RackwrightError(
            f"the host key is not the one in {known_hosts}",
            f"if the node was reinstalled, delete the line for {name} from that file",
        )
    if "No host key" in said:
        return RackwrightError(
            f"the host key is not in {known_hosts}, and ssh.host_keys is strict",
            "add it with ssh-keyscan, and compare its fingerprint at the node's console",
        )
    if "authentication" in said.lower() and "timeout" not in said.lower():
        return RackwrightError(
            "the SSH login was refused",
            "name the account and its key with --ssh-user and --ssh-key, or --ask-password",
        )
    return None
