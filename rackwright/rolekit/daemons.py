"""For roles that run a daemon with a command line of their own."""

from collections.abc import Iterator

from rackwright.rolekit.resources import File, Resource, Service
from rackwright.rolekit.templates import HEADER

_RESTART = ("Restart=always", "RestartSec=10")


def packaged(unit: str, *words: str, ready: str = "") -> Iterator[Resource]:
    """Runs the distribution's unit, with its own user and sandbox, on our command line.

    ``ready`` is the HOST:PORT on which the daemon has to listen once it has started.
    """
    command = " \\\n    ".join(words)
    lines = ["[Service]", "ExecStart=", f"ExecStart={command}", *_RESTART]
    path = f"/etc/systemd/system/{unit}.service.d/rackwright.conf"
    yield File(path, HEADER + "\n".join(lines) + "\n", restarts=(unit,))
    yield Service(unit, ready=listens(ready) if ready else ())


def own(unit: str, description: str, command: str, *settings: str) -> Iterator[Resource]:
    """Writes and runs a unit for a program that has none. ``settings`` go under [Service]."""
    lines = ["[Unit]", f"Description={description}", "", "[Service]", f"ExecStart={command}"]
    lines += [*_RESTART, *settings, "", "[Install]", "WantedBy=multi-user.target"]
    path = f"/etc/systemd/system/{unit}.service"
    yield File(path, HEADER + "\n".join(lines) + "\n", restarts=(unit,))
    yield Service(unit)


def listens(address: str) -> tuple[str, ...]:
    """A command that succeeds if something listens on HOST:PORT."""
    return ("bash", "-c", f": </dev/tcp/{address.replace(':', '/')}")
