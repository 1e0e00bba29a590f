"""A login through ProxyJump, with both servers on this machine."""

import contextlib
import socket
import threading

import paramiko
import pytest

from rackwright.engine import access, connecting, pyinfra_internals, transport
from rackwright.engine.vault import Vault
from tests.support import eventually, new_key, save
from tests.unit.test_connections import Server, route


class JumpHost(Server):
    """It is also the node behind it, until that dies. It then goes on taking the node's data."""

    has_node_died = False

    def check_auth_publickey(self, username, key):
        return paramiko.AUTH_SUCCESSFUL

    def check_channel_direct_tcpip_request(self, *_):
        threading.Thread(target=self._join, daemon=True).start()
        return paramiko.OPEN_SUCCEEDED

    def _join(self):
        near, (far, node) = self.sessions[0].accept(), socket.socketpair()
        self.greet(node)
        threading.Thread(target=self._relay, args=(far, near), daemon=True).start()
        with far:
            self._relay(near, far)

    def _relay(self, source, target):
        with contextlib.suppress(OSError, EOFError):
            while data := source.recv(65536):
                if not self.has_node_died:
                    target.sendall(data)


@pytest.fixture
def jump():
    made = JumpHost()
    threading.Thread(target=made.serve, daemon=True).start()
    yield made
    made.listener.shutdown(socket.SHUT_RDWR)
    for item in (made.listener, *made.sessions):
        item.close()


def test_the_connection_to_a_node_that_dies_behind_a_jump_host_ends(
    lab_inventory, cluster_from, tmp_path, monkeypatch, jump
):
    new_key(key := tmp_path / "key")
    host_key = f"{jump.key.get_name()} {jump.key.get_base64()}"
    trusted = save(tmp_path, f"[127.0.0.1]:{jump.port} {host_key}\n", "trusted")
    routes = f"IdentityFile {key}\n{route('jump', jump)} UserKnownHostsFile {trusted}\n"
    save(tmp_path, f"{routes}Host head\n HostName 127.0.0.1\n ProxyJump jump\n", "ssh_config")
    cluster = cluster_from(lab_inventory | {"ssh": {"config": "ssh_config", "timeout": 120}})
    monkeypatch.setattr(transport, "PING_SECONDS", 0.05)
    state = connecting.new_state(cluster, [cluster.head], Vault(cluster), access.Credentials("ops"))
    (host,) = state.inventory
    connecting.connect(host)

    connection = pyinfra_internals.client_of(host).get_transport()
    assert connection.is_authenticated() and isinstance(connection.sock, paramiko.Channel)
    connection.silence = 0.2
    jump.has_node_died = True
    eventually("the connection to end", lambda: not connection.is_active(), 180)
    assert connection.fell_silent
