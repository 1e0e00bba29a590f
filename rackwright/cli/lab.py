"""`rackwright lab`: boots, saves, enters and removes the virtual cluster."""

import shlex
import subprocess
import sys
import tempfile
from argparse import Namespace
from pathlib import Path

from rackwright.cli.output import print_json, progress
from rackwright.common import hostlist
from rackwright.common.errors import RackwrightError
from rackwright.inventory import load
from rackwright.lab import bmcs, cache, ceph, lifecycle, snapshots, tools
from rackwright.lab.scale import scale_down
from rackwright.lab.vagrant import describe


def prepare(arguments: Namespace) -> int:
    rehearsal = scale_down(load.check(arguments.inventory))
    tools.require(install=True)
    bmcs.require(rehearsal.guests, install=True)
    with tempfile.TemporaryDirectory() as folder:
        image = lifecycle.prepare(lifecycle.write_inventory(rehearsal, Path(folder)), progress)
    print(f"the image is in {image.folder}")
    return 0


def up(arguments: Namespace) -> int:
    bare = hostlist.expand(arguments.bare) if arguments.bare else []
    if arguments.deployed:
        return _up_and_deployed(arguments, bare)
    lab = lifecycle.up(load.check(arguments.inventory), arguments.per_group, bare, progress)
    deploy = shlex.join(["rackwright", "deploy", str(arguments.inventory), "--lab"])
    print(f"{hostlist.compress(lab.ports)} up; next: {deploy}")
    return 0


def snapshot(arguments: Namespace) -> int:
    snapshots.save(lifecycle.running(), snapshots.named(arguments.name))
    print(f"saved; `rackwright lab revert {arguments.name}` returns to it")
    return 0


def revert(arguments: Namespace) -> int:
    saved = snapshots.named(arguments.name) if arguments.name else snapshots.latest()
    lab = snapshots.revert(saved or snapshots.named("saved"))
    print(f"{hostlist.compress(lab.ports)} back as saved")
    return 0


def down(arguments: Namespace) -> int:
    print("the lab is removed" if lifecycle.down() else "there is no lab")
    return 0


def status(arguments: Namespace) -> int:
    lab = lifecycle.current()
    guests = []
    if lab:
        guests = [
            {"name": guest.name, "address": guest.address, "state": lab.state_of(guest.name)}
            for guest in lab.guests
        ]
    if arguments.json:
        where = {"cluster": lab and lab.cluster, "folder": lab and str(lab.folder)}
        print_json({"ok": True, **where, "guests": guests, "snapshots": snapshots.names()})
        return 0
    if lab:
        print(f"{lab.cluster}, in {lab.folder}")
        for guest in guests:
            print("  {name:16} {address:14} {state}".format(**guest))
    else:
        print("there is no lab")
    if names := snapshots.names():
        print(f"snapshots: {', '.join(names)}")
    return 0


def ssh(arguments: Namespace) -> int:
    words = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    argv = lifecycle.running().ssh_command(arguments.node, " ".join(words), arguments.user)
    return subprocess.run(argv, check=False).returncode


def cable(arguments: Namespace) -> int:
    lifecycle.running().set_cable(arguments.node, arguments.state == "plug")
    return 0


def freeze(arguments: Namespace) -> int:
    lifecycle.running().freeze(arguments.node)
    return 0


def reinstall(arguments: Namespace) -> int:
    lifecycle.running().reinstall(arguments.node)
    return 0


def power(arguments: Namespace) -> int:
    lifecycle.running().set_power(arguments.node, is_on=arguments.state == "on")
    print(f"{arguments.node} is {arguments.state}")
    return 0


def run_ceph(arguments: Namespace) -> int:
    lifecycle.running()  # raises if no lab runs
    print(ceph.run(*(arguments.arguments or ["status"])), end="")
    return 0


def vagrant(arguments: Namespace) -> int:
    print_json(describe(load.check(arguments.inventory), arguments.out))
    return 0


def _up_and_deployed(arguments: Namespace, bare: list[str]) -> int:
    """`lab up --deployed`: returns to a cached deployed lab, or deploys and caches one."""
    loaded = load.check(arguments.inventory)

    def deploy() -> None:
        lifecycle.up(loaded, arguments.per_group, bare, progress)
        command = ("deploy", str(arguments.inventory), "--lab", "--yes")
        argv = [sys.executable, "-P", "-m", "rackwright", *command]
        if subprocess.run(argv, check=False).returncode:
            raise RackwrightError("the deploy failed", "look around with `rackwright lab ssh`")

    lab = cache.provide(cache.place_of(loaded, arguments.per_group, bare), deploy)
    # The snapshot may come from a copy of this inventory in another folder.
    lifecycle.rehearse(loaded, progress)
    print(f"{hostlist.compress(lab.ports)} up and deployed; `rackwright lab revert` returns here")
    return 0
