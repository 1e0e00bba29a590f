"""Logs in to nodes through pyinfra, and says why that failed."""

import contextlib
import logging
import re
from collections.abc import Iterator, Sequence

import gevent
from paramiko import SSHException
from pyinfra.api.config import Config
from pyinfra.api.exceptions import ConnectError, PyinfraError
from pyinfra.api.host import Host
from pyinfra.api.inventory import Inventory
from pyinfra.api.state import State

from rackwright.common.errors import RackwrightError
from rackwright.engine import access, pyinfra_internals
from rackwright.engine.host_keys import KnownHost
from rackwright.engine.transport import BROKEN
from rackwright.engine.vault import Vault
from rackwright.engine.wire import NoReplyError
from rackwright.model import Cluster, Node

# A jump host's handshake that runs out of time ends in "No existing session".
_TIMED_OUT = re.compile(r"(?i)timed out|timeout|no existing session")


class UnreachableError(RackwrightError):
    """The host is down or silent. One that answers and refuses the login raises another error."""


def new_state(
    cluster: Cluster, nodes: Sequence[Node], vault: Vault, credentials: access.Credentials
) -> State:
    # Every failure reaches the user through the session, once.
    for library in ("pyinfra", "paramiko"):
        logging.getLogger(library).setLevel(logging.CRITICAL + 1)
    pyinfra_internals.remember_constant_lookups()
    hosts = access.pyinfra_hosts(cluster, nodes, vault, credentials)
    inventory = Inventory((hosts, {}))
    config = Config(PARALLEL=min(len(hosts), 64))
    state = State(inventory, config, check_for_changes=False)
    # This timeout applies only to jump hosts: each node has its own.
    config.CONNECT_TIMEOUT = max(map(access.timeout_of, inventory))
    return state


def connect(host: Host) -> None:
    """Logs in anew. An earlier connection stays open."""
    known: KnownHost = host.data.rackwright_known_host
    pyinfra_internals.forget_connection(host)
    try:
        with known.one_at_a_time():
            host.connect(show_errors=False, raise_exceptions=True)
    except (PyinfraError, SSHException) as error:
        raise _refusal(error, known) or _outage(error, host) from None


@contextlib.contextmanager
def limited(host: Host, seconds: int) -> Iterator[None]:
    """Limits an exchange with a node. Raises UnreachableError if it breaks off or overruns."""
    limit = gevent.Timeout(seconds)
    try:
        with limit:
            yield
    except gevent.Timeout as expired:
        if expired is not limit:
            raise
        raise UnreachableError(
            f"{host.name} timed out: its command has not finished in {seconds} s",
            "see whether the node is overloaded or a disk hangs, and run the command again",
        ) from None
    except BROKEN as error:
        raise _lost(host, str(error) or type(error).__name__) from None
    except NoReplyError:
        transport = pyinfra_internals.client_of(host).get_transport()
        if transport and transport.is_active():
            raise
        raise _lost(host, "it was closed") from None


def _lost(host: Host, why: str) -> UnreachableError:
    transport = pyinfra_internals.client_of(host).get_transport()
    if transport and transport.fell_silent:
        why = f"no sign of life for {transport.silence} s"
    cause = f"the connection to {host.name} was lost: {why}"
    return UnreachableError(cause, "see that the node is up, and run the command again")


def _outage(error: Exception, host: Host) -> UnreachableError:
    address = host.data.ssh_hostname
    if _TIMED_OUT.search(str(error)):
        # The summary shows only the cause of an unreachable host.
        return UnreachableError(
            f"{address}: SSH timed out after {access.timeout_of(host)} s; "
            "to allow longer, raise ssh.timeout",
            "see whether the node is down, or only slow",
        )
    return UnreachableError(f"{address}: {error}", "bring the node up")


def _refusal(error: Exception, known: KnownHost) -> RackwrightError | None:
    said = str(error)
    if not isinstance(error, ConnectError):
        return RackwrightError(
            f"the SSH key cannot be used: {said}",
            "for a key with a passphrase, ssh-add it and leave ssh.key out",
        )
    if "host key error" in said:
        return RackwrightError(
            f"the host key is not the one in {known.file}",
            f"if the node was reinstalled, run `{known.removal_command}`",
        )
    if "No host key" in said:
        return RackwrightError(
            f"the host key is not in {known.file}, and ssh.host_keys is strict",
            "add it with ssh-keyscan, and compare its fingerprint at the node's console",
        )
    if "authentication" in said.lower() and "timeout" not in said.lower():
        return RackwrightError(
            "the SSH login was refused",
            "name the account and its key with --ssh-user and --ssh-key, or --ask-password",
        )
    return None
