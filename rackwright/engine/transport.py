"""paramiko's SSH transport, as we need it for nodes."""

import contextlib
import socket
import threading
from collections.abc import Callable
from typing import Any

from paramiko import Channel, ChannelFile, PKey, SSHException, Transport
from paramiko.channel import ChannelStderrFile

# What paramiko raises when a connection breaks.
BROKEN = (OSError, EOFError, SSHException)
PING_SECONDS = 15


class NodeTransport(Transport):
    """Ends the connection once the node has been silent for ``silence`` seconds."""

    def __init__(
        self, sock: Any, on_key: Callable[[PKey], None], silence: float, **options: Any
    ) -> None:
        # Small packets go at once, or the handshake would wait for delayed acknowledgements.
        if isinstance(sock, socket.socket):
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        super().__init__(sock, **options)
        self.silence, self.fell_silent = silence, False
        self._on_key, self._ended = on_key, threading.Event()

    def start_client(self, event: Any = None, timeout: float | None = None) -> None:
        super().start_client(event, timeout)
        # paramiko returns without a word when the time is up.
        if not self.initial_kex_done:
            self.close()
            raise TimeoutError("timed out")
        self._on_key(self.get_remote_server_key())
        threading.Thread(target=self._ping, daemon=True).start()

    def open_session(self, *arguments: Any, **options: Any) -> Channel:
        """Opens a channel whose output may be in any encoding, as a login script's can be."""
        channel = super().open_session(*arguments, **options)
        vars(channel).update(
            makefile=lambda *_: _Output(channel, "rb"),
            makefile_stderr=lambda *_: _Errors(channel, "rb"),
        )
        return channel

    def close(self) -> None:
        """Closes the jump hosts first, since a goodbye sent through a dead one could block."""
        self._ended.set()
        hops, sock = [], self.sock
        while isinstance(sock, Channel):
            hops.append(sock.get_transport())
            sock = hops[-1].sock
        for close in (*(hop.close for hop in reversed(hops)), super().close):
            with contextlib.suppress(*BROKEN):
                close()

    def _ping(self) -> None:
        """Keeps asking the node for a reply. A relay would answer a plain keepalive for it."""
        while not self._ended.wait(PING_SECONDS) and self.is_active():
            if not self.is_authenticated():
                continue
            deadline = threading.Timer(self.silence, self._give_up)
            deadline.daemon = True
            deadline.start()
            try:
                self.global_request("keepalive@openssh.com", wait=True)
            except BROKEN:
                self.close()
            deadline.cancel()

    def _give_up(self) -> None:
        self.fell_silent = True
        self.close()


class _Output(ChannelFile):
    def readline(self, size: int | None = None) -> Any:
        line: Any = super().readline(size)
        return line.decode(errors="replace")


class _Errors(_Output, ChannelStderrFile):
    pass
