"""Joins the stand-ins to rackwright's commands, and saves and restores their state."""

import contextlib
import copy
import functools
import importlib
import io
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

from pyinfra.connectors import ssh as connector

from rackwright.agent import applying, reading, system
from rackwright.cli import parser
from rackwright.common.errors import RackwrightError
from rackwright.engine import batches, connecting, lockout, reboot
from rackwright.engine.vault import Vault
from rackwright.inventory import load
from rackwright.recovery import archive
from rackwright.servicing import holding
from rackwright.verify import runner
from tests.support import save
from tests.unit.simulation import ssh
from tests.unit.simulation.agent import Agent
from tests.unit.simulation.programs import ExitError, Programs
from tests.unit.simulation.world import QUEUE, Machine, World

# The roles whose programs have stand-ins.
ROLES = ("repositories", "accounts", "nvidia", "munge", "slurm", "slurmdbd", "slurmctld", "slurmd")
NODES = ("head", "n1", "n2")
INVENTORY = {
    "name": "sim",
    "os": "debian-13",
    "ssh": {"user": "root", "config": "ssh_config"},
    "nodes": [
        {"names": "head", "roles": ["head"]},
        {"names": "n[1-2]", "roles": ["compute"], "cpus": {"cores_per_socket": 2}, "memory": "2G"},
    ],
    "partitions": {"main": {"nodes": "n[1-2]", "default": True}, "old": {"nodes": "n1"}},
    "site_roles": ["kernel"],
}
KERNEL_ROLE = """
from rackwright.api import Probe, Reboot

def declare(cluster, node):
    yield Probe("kernel", ("uname", "-r"))

def adapt(cluster, node, observed):
    if len(set(observed.output("kernel", "the kernel").split())) > 1:
        yield Reboot("a new kernel is installed")
"""
# In simulated seconds. The longest honest wait is the half hour for a node that is rebooting.
_PATIENCE = 3 * 3600
_NO_FAULT = ssh.Fault("", 0, "")
_parser = functools.cache(parser.build)


def slurm_setting(line):
    return {"slurm": {"settings": dict([line.split("=")])}}


class Simulation:
    def __init__(self, folder, patch):
        self.folder, self.site = folder / "live", folder / "live/site"
        self.world, self._patch = World({}), patch
        for name in NODES:
            self.reinstall(name)
        for program in ("systemctl", "systemd-run"):
            script = f'#!/bin/sh\necho {program} "$@" >>"$CALLS"\n'
            save(self.folder / "bin", script, program).chmod(0o755)
        save(self.site, "", "ssh_config")
        save(self.site / "kernel", KERNEL_ROLE, "__init__.py")
        self.edit()
        self.agent, self._saved = Agent(self, patch), 0
        self.steps, self.down, self.fault, self.has_lock = [], set(), None, False
        self.other_admin, self.may_go_unlocked = None, False
        clock = SimpleNamespace(monotonic=lambda: self.world.now, sleep=self.wait)
        for module in (applying, reading, system, lockout, reboot, batches, holding):
            patch.setattr(module, "time", clock)
        patch.setattr(connector, "SSHClient", lambda: ssh.Client(self))
        patch.setattr(connecting, "gevent", SimpleNamespace(Timeout=ssh.Limit))
        patch.setattr(runner, "verify", _verify)
        roles = tuple(role for role in load.builtin_roles() if role.name in ROLES)
        patch.setattr(load, "builtin_roles", lambda: roles)
        check = load.check
        cached = functools.cache(lambda path, text: check(path))
        patch.setattr(load, "check", lambda p: cached(p, _inventory_at(Path(p)).read_bytes()))

    def edit(self, **sections):
        save(self.site, INVENTORY | sections)

    def reinstall(self, name):
        machine = self.world.machines[name] = Machine(name, self.folder / name)
        shutil.rmtree(machine.root, ignore_errors=True)
        machine.write("/etc/os-release", "ID=debian\nVERSION_ID=13\n")
        machine.write("/sys/fs/cgroup/cgroup.controllers", "")
        for folder in ("/run/systemd/system", "/proc", "/var/lib"):
            machine.path(folder).mkdir(parents=True)

    def save(self):
        """Returns the function that brings this moment back."""
        self._saved += 1
        kept, world = self.folder.with_name(f"saved-{self._saved}"), copy.deepcopy(self.world)
        shutil.copytree(self.folder, kept)

        def revert():
            shutil.rmtree(self.folder)
            shutil.copytree(kept, self.folder)
            self.world = copy.deepcopy(world)

        return revert

    def back_up(self):
        """Returns the flags with which `restore` gets the queue of this moment."""
        payload = save(self.folder, self.world.head.text(QUEUE), "payload")
        vault = Vault(load.load(self.site))
        slurm = archive.Scheduler("24.11", list(self.world.jobs))
        made = archive.Archive(2, "today", slurm, None, [], vault, payload)
        self._patch.setattr(archive, "unpack", lambda *_: made)
        return "--from", str(payload)

    def command(self, verb, *flags, fault=None, site=None):
        """Runs a command of rackwright, and returns its report."""
        self.steps, self.fault, self.has_lock = [], fault, False
        self.may_go_unlocked = "--no-lock" in flags
        yes = [] if verb in ("plan", "verify", "history") else ["--yes"]
        parsed = _parser().parse_args([verb, str(site or self.site), "--json", *yes, *flags])
        module, function = parsed.function.split(".")
        run = getattr(importlib.import_module(f"rackwright.cli.{module}"), function)
        try:
            with contextlib.redirect_stdout(io.StringIO()) as output:
                status = run(parsed)
        except RackwrightError as error:
            return {"ok": False, "error": {"cause": error.cause, "fix": error.fix}}
        finally:
            self.down.clear()
        report = json.loads(output.getvalue())
        assert status == (0 if report["ok"] else 1)
        return report

    def fault_in(self, command, node, piece, how):
        """Rehearses the command, to find the node's first command or write with this text."""
        revert = self.save()
        self.command(*command)
        revert()
        steps = enumerate(step for step in self.steps if step.node == node)
        number, part = next((n, part) for n, step in steps for part in step.parts if piece in part)
        return ssh.Fault(node, number, how, part if how in (ssh.FAILS, ssh.TIMES_OUT) else "")

    def begin(self, step):
        """Notes a step, and returns the fault that is due at it."""
        number = sum(earlier.node == step.node for earlier in self.steps)
        self.steps.append(step)
        if not self.fault or (self.fault.node, self.fault.number) != (step.node, number):
            return _NO_FAULT
        if self.fault.how == ssh.DIES:
            self.down.add(step.node)
        return self.fault

    def answer(self, machine, verb, request):
        if verb == "lock":
            self.has_lock = not self.other_admin
            return {"result": self.other_admin}
        if verb == "apply" and not (self.has_lock or self.may_go_unlocked):
            self.world.harm.append(f"{machine.name} was changed without the lock")
        return self.agent.answer(machine, verb, request)

    def wait(self, seconds):
        world = self.world
        world.now += seconds
        assert world.now < _PATIENCE, "the command would wait for ever"
        world.finish_jobs()
        for machine in world.machines.values():
            for name in [name for name, due in machine.timers.items() if due <= world.now]:
                del machine.timers[name]
                if name == "reboot":
                    world.reboot(machine)
                else:
                    with contextlib.suppress(ExitError):
                        Programs(world, machine).undo_access("timer")


def _inventory_at(path):
    return path / "cluster.yaml" if path.is_dir() else path


def _verify(deployer, *_, **__):
    """Only the checks that every role shares: the others need real daemons."""
    return [
        runner.Result(name, "common", "matches", "passed" if is_fine else "failed", "it differs")
        for name, run in deployer.session.runs.items()
        for is_fine in [run.is_sound and not run.planned]
    ]
