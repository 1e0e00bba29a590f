"""Hosts that are overlays of the lab's image, each with a real sshd on its own loopback address."""

import socket
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from rackwright.lab.machine import gpu_files
from rackwright.lab.scale import Guest
from rackwright.model import Node

HERE = Path(__file__).parent
STAND_INS = (
    *("systemctl", "systemd-run", "munge", "mariadb"),
    *("slurmctld", "sacctmgr", "scontrol", "sinfo", "squeue"),
)
OWN_NAMESPACES = ("unshare", "--mount", "--uts", "--pid", "--fork", "--kill-child")


@dataclass(frozen=True)
class Fleet:
    addresses: list[str]
    logs: list[Path]

    def commands(self) -> list[int]:
        """How many commands each host's sshd has started so far."""
        return [log.read_text().count("Starting session:") for log in self.logs]


@contextmanager
def running(nodes: Iterable[Node], image: Path, folder: Path, public_key: str) -> Iterator[Fleet]:
    logs = {}
    with ExitStack() as stack:
        for node in nodes:
            home, address = folder / node.name, str(node.address)
            _plant(node, home / "upper", public_key)
            logs[address] = home / "sshd.log"
            argv = [*OWN_NAMESPACES, "sh", str(HERE / "host.sh"), str(image), str(home), address]
            with logs[address].open("a") as log:
                host = stack.enter_context(subprocess.Popen(argv, stderr=log))
            stack.callback(host.kill)
        for address, path in logs.items():
            _wait_until(address, path, listens=True)
        yield Fleet(list(logs), list(logs.values()))
    for address, path in logs.items():
        _wait_until(address, path, listens=False)


def _plant(node: Node, root: Path, public_key: str) -> None:
    models = [gpus.model for gpus in node.gpus for _ in range(gpus.count)]
    files = gpu_files(Guest(node.name, "", "", 0, 0, models))
    files |= {f"usr/local/bin/{name}": (HERE / "stand-in.sh").read_text() for name in STAND_INS}
    files["root/.ssh/authorized_keys"] = public_key
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
        (root / name).chmod(0o755 if "/bin/" in name else 0o644)


def _wait_until(address: str, log: Path, listens: bool) -> None:
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with socket.socket() as probe:
            if (probe.connect_ex((address, 22)) == 0) == listens:
                return
        time.sleep(0.1)
    raise TimeoutError(f"the sshd at {address} did not start or end:\n{log.read_text()}")
