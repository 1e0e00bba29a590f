"""Everything that rackwright needs of pyinfra beyond its documented interface.

When a new release of pyinfra breaks something, look here first. No other module reaches into
pyinfra's connectors, its contexts, or the bookkeeping of its State; a test sees to that.
"""

import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from paramiko import HostKeys
from pyinfra.api import arguments, connectors, inventory
from pyinfra.api.host import Host
from pyinfra.api.state import State
from pyinfra.connectors.sshuserclient.client import get_host_keys, get_ssh_config
from pyinfra.context import ctx_host, ctx_state


@functools.cache
def remember_constant_lookups() -> None:
    """pyinfra works these out anew for every inventory, command and operation, on each host."""
    get_all_connectors = functools.cache(connectors.get_all_connectors)
    for module in (connectors, inventory):
        vars(module).update(get_all_connectors=get_all_connectors)
    vars(arguments).update(all_global_arguments=functools.cache(arguments.all_global_arguments))


def ssh_config(file: str | None) -> Any:
    """The SSH configuration as pyinfra has parsed it, or None. The default is ~/.ssh/config."""
    return get_ssh_config(file)


def cached_host_keys(file: Path) -> HostKeys:
    """pyinfra's copy of a known_hosts file. It is read once, and all connections share it."""
    keys: HostKeys = get_host_keys((str(file),))
    return keys


def client_of(host: Host) -> Any:
    """The paramiko client behind a connected host."""
    return vars(host.connector)["client"]


def forget_connection(host: Host) -> None:
    """Makes the next `host.connect` log in anew. The current connection stays open."""
    host.connected = False


def put_back_client(host: Host, client: Any) -> None:
    """Makes pyinfra use an earlier connection to the host again."""
    vars(host.connector)["client"] = client
    host.connected = True


def for_each_host(state: State, work: Callable[[Host], None]) -> None:
    """Calls ``work`` for all hosts side by side, each as pyinfra's current host."""

    def work_as_current_host(host: Host) -> None:
        with ctx_host.use(host):
            work(host)

    with ctx_state.use(state):
        state.pool.map(work_as_current_host, list(state.inventory))


def activate(state: State, host: Host) -> None:
    """Lets a connected host take part in operations."""
    state.activate_host(host)


def activated_hosts(state: State) -> set[Host]:
    """Every host that was activated, even if it has failed since."""
    return set(state.activated_hosts)


def has_active_hosts(state: State) -> bool:
    return bool(state.active_hosts)


def deactivate_all_but(state: State, host: Host) -> None:
    state.active_hosts &= {host}


def mark_as_failed(state: State, hosts: Iterable[Host]) -> None:
    state.fail_hosts(set(hosts))


def has_failed(state: State, host_name: str) -> bool:
    return any(host.name == host_name for host in state.failed_hosts)


def is_executing(state: State) -> bool:
    """False while pyinfra calls an operation only to find out whether it would change anything."""
    return state.is_executing


def operation_name(state: State, op_hash: Any) -> str:
    (name,) = state.get_op_meta(op_hash).names
    return name
