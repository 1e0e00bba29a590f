"""Stands for paramiko's client. Every login and every request is a step that can be broken."""

import json
from dataclasses import dataclass, field
from types import SimpleNamespace

import gevent
from paramiko import AuthenticationException, SSHException

from rackwright.agent.serving import REPLY
from rackwright.agent.system import TIMED_OUT

FAILS, TIMES_OUT, HANGS = "fails", "times out", "hangs"
LOST_BEFORE, LOST_AFTER, DIES = "is lost on its way", "loses its reply", "takes its node down"


@dataclass
class Step:
    node: str
    verb: str
    # The commands and writes that it was made of.
    parts: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Fault:
    """Breaks a node's step of that number. FAILS and TIMES_OUT break one of its parts."""

    node: str
    number: int
    how: str
    part: str = ""


class Limit(gevent.Timeout):
    """A time limit that a hanging step can reach without waiting for it."""

    running = {}

    def __enter__(self):
        self.running.setdefault(gevent.getcurrent(), []).append(self)
        return self

    def __exit__(self, *_):
        limits = self.running[gevent.getcurrent()]
        limits.pop()
        if not limits:
            del self.running[gevent.getcurrent()]


class Client:
    fell_silent = False

    def __init__(self, simulation):
        self.simulation, self.is_open = simulation, False

    def connect(self, hostname, **options):
        simulation = self.simulation
        self.machine = simulation.world.machines[hostname]
        how = simulation.begin(Step(hostname, "login")).how
        if how in (TIMES_OUT, HANGS):
            assert options["_pyinfra_ssh_paramiko_connect_kwargs"]["timeout"] > 0
            raise TimeoutError("timed out")
        if how == FAILS or self.machine.refuses_logins:
            raise AuthenticationException("Authentication failed.")
        if how or hostname in simulation.down:
            raise ConnectionResetError("Connection reset by peer")
        self.is_open, self._boot = True, self.machine.boots

    def get_transport(self):
        return self

    def is_active(self):
        is_up = self.is_open and self.machine.name not in self.simulation.down
        return is_up and self._boot == self.machine.boots

    def close(self):
        self.is_open = False

    def exec_command(self, command, get_pty=False):
        if not self.is_active():
            raise SSHException("SSH session not active")
        stream = _Stream(self)
        return stream, stream, []

    def exchange(self, verb, request):
        """The lines of the reply."""
        if not self.is_active():
            raise OSError("Socket is closed")
        simulation, step = self.simulation, Step(self.machine.name, verb)
        fault = simulation.begin(step)
        if fault.how in (LOST_BEFORE, DIES):
            self.close()
            return []

        def sabotage(part):
            step.parts.append(part)
            return part == fault.part and {FAILS: 1, TIMES_OUT: TIMED_OUT}[fault.how]

        simulation.agent.sabotage = sabotage
        reply = simulation.answer(self.machine, verb, request)
        if fault.how == HANGS:
            limits = Limit.running.get(gevent.getcurrent())
            assert limits, f"{verb} on {step.node} would hang for ever"
            raise limits[-1]
        if fault.how == LOST_AFTER:
            self.close()
            return []
        return [REPLY + json.dumps(reply)]


class _Stream:
    """Both the input and the output of one agent."""

    channel = SimpleNamespace(recv_exit_status=lambda: 0)

    def __init__(self, client):
        self._client, self._lines = client, []

    def write(self, data):
        for line in (data if isinstance(data, str) else data.decode()).splitlines():
            if line.startswith("["):
                self._lines += self._client.exchange(*json.loads(line))

    def __iter__(self):
        while self._lines:
            yield self._lines.pop(0)

    def flush(self):
        pass

    close = flush
