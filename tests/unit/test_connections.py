"""Real SSH, against a server and a relay that the test runs on this machine."""

import contextlib
import socket
import threading

import paramiko
import pytest

from rackwright.common.errors import RackwrightError
from rackwright.engine import access, connecting, pyinfra_internals, transport
from rackwright.engine.vault import Vault
from tests.support import save


class Server(paramiko.ServerInterface):
    """Takes any password."""

    def __init__(self):
        self.key, self.listener = (
            paramiko.ECDSAKey.generate(),
            socket.create_server(("127.0.0.1", 0)),
        )
        self.port, self.sessions = self.listener.getsockname()[1], []

    def check_auth_password(self, username, password):
        return paramiko.AUTH_SUCCESSFUL

    def greet(self, connection):
        session = paramiko.Transport(connection)
        self.sessions.append(session)
        session.add_server_key(self.key)
        session.start_server(threading.Event(), self)

    def serve(self):
        with contextlib.suppress(OSError):
            while True:
                self.greet(self.listener.accept()[0])


@pytest.fixture
def server():
    """It listens, but says nothing until `serve` runs."""
    made = Server()
    yield made
    made.listener.shutdown(socket.SHUT_RDWR)
    for item in (made.listener, *made.sessions):
        item.close()


@pytest.fixture
def log_in(lab_inventory, cluster_from, tmp_path):
    def connect(routes, **settings):
        save(tmp_path, routes, "ssh_config")
        cluster = cluster_from(lab_inventory | {"ssh": {"config": "ssh_config", **settings}})
        credentials = access.Credentials("admin", password="any")
        (host,) = connecting.new_state(
            cluster, [cluster.head], Vault(cluster), credentials
        ).inventory
        connecting.connect(host)
        pyinfra_internals.client_of(host).close()

    return connect


def route(name, server):
    return f"Host {name}\n HostName 127.0.0.1\n Port {server.port}\n"


def test_a_host_key_is_written_once_and_every_login_compares_it(server, log_in, tmp_path):
    threading.Thread(target=server.serve, daemon=True).start()
    for _ in range(3):
        log_in(route("head", server), timeout=120)
    first_seen = (tmp_path / "known_hosts").read_text()
    assert first_seen.count("\n") == 1 and server.key.get_base64() in first_seen

    server.key = paramiko.ECDSAKey.generate()
    with pytest.raises(RackwrightError, match="the host key is not the one in") as caught:
        log_in(route("head", server), timeout=120)
    assert f"ssh-keygen -R '[127.0.0.1]:{server.port}'" in caught.value.fix
    assert (tmp_path / "known_hosts").read_text() == first_seen


@pytest.mark.parametrize("silent", ["head", "relay"])
def test_a_silent_server_is_said_to_time_out(server, log_in, silent):
    jump = "Host head\n HostName 127.0.0.1\n ProxyJump relay\n" if silent == "relay" else ""
    with pytest.raises(connecting.UnreachableError) as caught:
        log_in(route(silent, server) + jump, timeout=1)
    assert "SSH timed out after 1 s; to allow longer, raise ssh.timeout" in caught.value.cause


def test_a_node_that_dies_behind_a_relay_is_given_up(server, monkeypatch):
    ours = socket.create_connection(("127.0.0.1", server.port))
    near, (far, theirs) = server.listener.accept()[0], socket.socketpair()
    has_died, has_ended = threading.Event(), threading.Event()

    def relay(source, target):
        """It goes on taking data for a dead node, so TCP notices nothing."""
        with source, contextlib.suppress(OSError):
            while data := source.recv(65536):
                if not has_died.is_set():
                    target.sendall(data)
        has_ended.set()

    for ends in ((near, far), (far, near)):
        threading.Thread(target=relay, args=ends, daemon=True).start()
    server.greet(theirs)
    monkeypatch.setattr(transport, "PING_SECONDS", 0.05)
    with transport.NodeTransport(ours, on_key=lambda key: None, silence=120) as connection:
        connection.start_client(timeout=120)
        connection.auth_password("admin", "any")
        connection.silence = 0.2
        has_died.set()
        assert has_ended.wait(180), "the connection would hang for ever"
        assert connection.fell_silent
