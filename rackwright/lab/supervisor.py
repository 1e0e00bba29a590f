"""Process 1 of the lab's own process and network namespaces.

When it ends, for any reason, the kernel ends every guest and frees the network. The only way in
is a loopback port for each guest's SSH, opened outside and inherited. There is no way out.
"""

import contextlib
import functools
import json
import os
import socket
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NoReturn

from rackwright.lab import bmcs, clock, time_slices
from rackwright.lab.oci import MANIFEST
from rackwright.lab.places import DISK, HOST_ADDRESS, MEMORY, NEXT_DISK, bmc_address

EXITED = "exited"
# Always the same, because a guest that comes back from a snapshot remembers it.
_HOST_MAC = "52:54:00:00:00:fe"


class _Files(SimpleHTTPRequestHandler):
    """Serves the lab's apt repository and container images."""

    def guess_type(self, path: str | os.PathLike[str]) -> str:
        """Gives manifests their media type, so that plain files work as a registry."""
        return MANIFEST if "/manifests/" in self.path else super().guess_type(path)


def main(folder: Path) -> NoReturn:
    """Makes the network, starts its services and the guests, and waits until all guests end."""
    guests = json.loads((folder / "supervisor.json").read_text(encoding="utf-8"))
    network = ["link set lo up", f"link add lab address {_HOST_MAC} type bridge", "link set lab up"]
    network += [f"address add {HOST_ADDRESS}/24 dev lab"]
    for guest in guests:
        network += [f"tuntap add {guest['tap']} mode tap", f"link set {guest['tap']} master lab up"]
    managed = [guest for guest in guests if guest.get("bmc")]
    network += [f"address add {bmc_address(guest['address'])}/24 dev lab" for guest in managed]
    subprocess.run(["ip", "-batch", "-"], input="\n".join(network) + "\n", text=True, check=True)

    handler = functools.partial(_Files, directory=str(folder / "repositories"))
    threading.Thread(target=ThreadingHTTPServer(("", 80), handler).serve_forever).start()
    threading.Thread(target=clock.serve).start()
    for guest in guests:
        listener = socket.socket(fileno=guest["listener"])
        threading.Thread(target=_relay, args=(listener, guest["address"])).start()

    for guest in managed:
        bmcs.start(folder / "guests" / guest["name"], bmc_address(guest["address"]), guest["bmc"])

    # TCG is QEMU's emulator. The threads above keep short slices, since they must answer at once.
    if any(word.startswith("tcg,") for word in guests[0]["command"]):
        time_slices.lengthen()
    running = {}
    for guest in guests:
        home = folder / "guests" / guest["name"]
        saved = ["-S", "-incoming", f"exec:cat {MEMORY}"] if (home / MEMORY).exists() else []
        qemu = subprocess.Popen([*guest["command"], *saved], cwd=home)
        running[qemu.pid] = home, guest["command"], qemu
    while running:
        pid, _ = os.wait()
        if pid not in running:
            continue
        home, command, qemu = running.pop(pid)
        if (home / NEXT_DISK).exists():
            (home / NEXT_DISK).replace(home / DISK)
            qemu = subprocess.Popen(command, cwd=home)
            running[qemu.pid] = home, command, qemu
        else:
            (home / EXITED).touch()
    os._exit(0)


def _relay(listener: socket.socket, address: str) -> None:
    """Forwards each connection on a loopback port to the sshd of the guest at ``address``."""
    while True:
        threading.Thread(target=_connect, args=(listener.accept()[0], address)).start()


def _connect(outside: socket.socket, address: str) -> None:
    with (
        outside,
        contextlib.suppress(OSError),
        socket.create_connection((address, 22), 10) as guest,
    ):
        guest.settimeout(None)
        replies = threading.Thread(target=_copy, args=(guest, outside))
        replies.start()
        _copy(outside, guest)
        replies.join()


def _copy(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(65536):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
