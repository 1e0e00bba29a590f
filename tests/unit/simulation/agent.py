"""Runs the real agent in this process, as if one machine's folder were the root."""

import shlex
from pathlib import Path
from types import SimpleNamespace

from gevent import monkey

from rackwright.agent import applying, history, reading, serving, system
from rackwright.model.slurm import SLURM_CONF
from tests.unit.hosts import hardware
from tests.unit.simulation.programs import ExitError, Programs


class Agent:
    """A request runs to its end before the next begins, so one agent serves every machine."""

    def __init__(self, simulation, patch):
        self.simulation, self._patch = simulation, patch
        self.machine, self._probes = None, {}
        # Says whether a command or a write is to fail, and how.
        self.sabotage = lambda what: None
        for module in (applying, reading, serving):
            patch.setattr(module, "start", lambda argv, env=None: argv)
            patch.setattr(module, "finish", self._finish)
        for module in (reading, serving):
            patch.setattr(module, "Path", lambda path: self.machine.path(self._inside(path)))
        patch.setattr(reading, "_accounts", lambda: self.machine.accounts)
        patch.setattr(reading, "grp", SimpleNamespace(getgrall=list, getgrgid={}.__getitem__))
        patch.setattr(reading, "read_hardware", lambda: hardware()._asdict())
        patch.setattr(applying, "_own", self._own)
        patch.setattr(system, "SELINUX", Path("/nonexistent"))
        patch.setattr(system.os, "fsync", lambda _: None)
        # gevent puts off closing a folder, which would keep the agent's lock. A node has no gevent.
        patch.setattr(system.os, "close", monkey.get_original("os", "close"))
        patch.setitem(applying.STEPS, "write", self._write)

    def answer(self, machine, verb, request):
        self.machine, state = machine, machine.path("/var/lib/rackwright")
        for module, name, path in (
            (system, "STATE", state),
            (history, "STATE", state),
            (system, "MANIFEST", state / "manifest.json"),
            (applying, "MANIFEST", state / "manifest.json"),
            (applying, "ORIGINALS", state / "originals"),
            (applying, "PREVIOUS", state / "previous"),
        ):
            self._patch.setattr(module, name, path)
        handlers = {"read": self._read, "boot": self._boot, "apply": self._apply}
        try:
            return {"result": (handlers.get(verb) or getattr(serving, verb))(request)}
        except (system.AgentError, OSError) as error:
            return {"error": str(error)}

    def _read(self, request):
        machine = self.machine
        self._probes = {tuple(argv): name for name, argv in request["probes"].items()}
        state = reading.read(request)
        for path, found in state["paths"].items():
            found[2:4] = machine.owners.get(path, ["root", "root"])
        jobs = self.simulation.world.jobs_on(machine.name)
        facts = {"cpus": 2, "memory": 8192, "login": "root", "boot_id": str(machine.boots)}
        return state | facts | {"groups": machine.groups, "job_ids": jobs}

    def _boot(self, request):
        return reading.boot(request) | {"boot_id": str(self.machine.boots)}

    def _apply(self, request):
        for _, arguments in (step for steps in request["changes"] for step in steps):
            if "path" in arguments:
                arguments["path"] = str(self.machine.path(arguments["path"]))
            if "paths" in arguments:
                arguments["paths"] = [str(self.machine.path(path)) for path in arguments["paths"]]
        return applying.apply(request)

    def _write(self, path, validate, **arguments):
        if self.sabotage(f"write {self._inside(path)}"):
            raise OSError(28, "No space left on device")
        machine, world = self.machine, self.simulation.world
        before = machine.config
        applying.write(path, validate=[], **arguments)
        if self._inside(path) == SLURM_CONF and before and machine.config not in world.proved:
            world.harm.append(f"{machine.name} got a slurm.conf that had passed no trial")

    def _own(self, path, mode, owner, group):
        """Only root could hand a file over, and only to the accounts of the real machine."""
        name = path.name[1:].removesuffix(".rackwright~") if path.is_file() else path.name
        self.machine.owners[self._inside(path.with_name(name))] = [owner, group]
        path.chmod(mode)

    def _inside(self, path):
        return str(path).removeprefix(str(self.machine.root))

    def _finish(self, argv, timeout, stdin=b""):
        if argv[:2] == ["sh", "-c"] and argv[2].startswith("exec "):
            argv = shlex.split(argv[2])[1:]
        programs, probe = Programs(self.simulation.world, self.machine), self._probes.get((*argv,))
        broken = self.sabotage(f"probe {probe}" if probe else " ".join(argv))
        result = 1, "", "error: the test has broken this command"
        # A command that fails has done nothing. One that times out has done all its work.
        if broken != 1:
            try:
                text = programs.probe(probe, argv) if probe else programs.run(argv, stdin.decode())
                result = 0, text, ""
            except ExitError as error:
                result = 1, "", str(error)
        return (broken, "", "no answer") if broken == system.TIMED_OUT else result
