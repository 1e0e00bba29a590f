"""Brings the lab up and down, and points commands at it."""

import contextlib
import json
import secrets
import shlex
import shutil
import socket
import subprocess
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from rackwright.blueprints import blueprint
from rackwright.common.atomic import write_atomically
from rackwright.common.errors import RackwrightError
from rackwright.engine import packages
from rackwright.engine.vault import Vault
from rackwright.inventory.load import FILE_NAME, Loaded, load
from rackwright.lab import (
    bmcs,
    ceph,
    downloads,
    image,
    kubernetes,
    machine,
    machines,
    monitor,
    places,
    processes,
    repository,
    tools,
)
from rackwright.lab.scale import Guest, Rehearsal, bmc_of, scale_down
from rackwright.lab.supervisor import EXITED
from rackwright.model import Cluster, per_cluster
from rackwright.model.bmc import PASSWORD_SECRET
from rackwright.model.sources import Packages
from rackwright.model.systems import SYSTEMS, System
from rackwright.model.uids import UIDS_FILE
from rackwright.rolekit.resources import Package

BOOT_SECONDS_PER_GUEST = 240
Progress = Callable[[str], None]


@dataclass(frozen=True)
class Lab:
    """A lab that has been booted. ``ports`` has each guest's SSH port on the host's loopback."""

    folder: Path
    cluster: str
    per_group: int | None
    guests: list[Guest]
    ports: dict[str, int]

    def home_of(self, name: str) -> Path:
        """A guest's folder, with its disks and logs."""
        return self.folder / "guests" / name

    def has_ended(self, name: str) -> bool:
        return (self.home_of(name) / EXITED).exists() or not processes.find(self.folder)

    def last_words(self, name: str) -> str:
        """The ends of the supervisor's log and of a guest's logs, for an error message."""
        logs = [self.folder / "supervisor.log", *self.home_of(name).glob("*.log")]
        return "".join(log.read_text(errors="replace", encoding="utf-8")[-1000:] for log in logs)

    def state_of(self, name: str) -> str:
        """A guest's state: "stopped", "booting", or "up" once its sshd answers."""
        if self.has_ended(name):
            return "stopped"
        port = ("127.0.0.1", self.ports[name])
        with contextlib.suppress(OSError), socket.create_connection(port, 20) as connection:
            if connection.recv(4) == b"SSH-":
                return "up"
        return "booting"

    def ssh_command(self, name: str, command: str, user: str | None = None) -> list[str]:
        """The command line that runs ``command`` on a guest, or with "" opens a shell there.

        It runs as ``user``, or else as root.
        """
        self._require(name)
        if user:
            login = [
                "runuser",
                "--login",
                user,
                *(["--command", command] if command else ["--pty"]),
            ]
            remote = shlex.join(login)
        else:
            remote = command
        options = ["-F", str(self.folder / "ssh_config"), "-l", "root", "-T" if command else "-t"]
        return ["ssh", *options, name, *([remote] if remote else [])]

    def forward(self, port: int, name: str, guests_port: int) -> None:
        """Leads a port of the host's loopback to one of a guest's, while the guest runs."""
        ssh = [
            "ssh",
            "-F",
            str(self.folder / "ssh_config"),
            "-S",
            str(self.folder / "tunnel"),
            name,
        ]
        # The connection goes on in the background, so it must not hold a pipe of ours.
        quiet = subprocess.DEVNULL
        if subprocess.call([*ssh, "-O", "check"], stderr=quiet):
            subprocess.call([*ssh, "-l", "root", "-fNM"], stdin=quiet, stdout=quiet, stderr=quiet)
        try:
            tools.run(*ssh, "-O", "forward", "-L", f"{port}:127.0.0.1:{guests_port}")
        except RackwrightError as error:
            raise RackwrightError(error.cause, f"see whether port {port} is in use") from error

    def offer(self, system: System, names: set[str], progress: Progress) -> None:
        """Adds packages to the repository from which the guests install."""
        folder = self.folder / "repositories" / system.name
        if new := names - repository.requested(folder):
            progress(f"fetching {', '.join(sorted(new))} for the lab's repository")
            repository.add(folder, system, self.folder / "stock-packages", new)

    def set_power(self, name: str, is_on: bool) -> None:
        self._require(name)
        monitor.set_power(self.home_of(name), is_on)

    def set_cable(self, name: str, is_plugged: bool) -> None:
        self._require(name)
        monitor.ask(self.home_of(name), "set_link", {"name": "net", "up": is_plugged})

    def freeze(self, name: str) -> None:
        """Halts a guest while its power stays on."""
        self._require(name)
        monitor.ask(self.home_of(name), "stop")

    def reinstall(self, name: str) -> None:
        self._require(name)
        machine.reinstall(self.home_of(name))
        _wait_for_boot(replace(self, guests=[g for g in self.guests if g.name == name]))

    def _require(self, name: str) -> None:
        if name not in self.ports:
            raise RackwrightError(f"the lab has no node {name}", f"use {', '.join(self.ports)}")


def current() -> Lab | None:
    """The lab whose folder is on this host, whether or not it still runs."""
    folder = places.lab_folder()
    if not (folder / "lab.json").exists():
        return None
    stored = json.loads((folder / "lab.json").read_text(encoding="utf-8"))
    return Lab(folder, **stored | {"guests": [Guest(**guest) for guest in stored["guests"]]})


def running() -> Lab:
    """The lab that is running. Raises RackwrightError if there is none."""
    lab = current()
    if lab is None or not processes.find(lab.folder):
        raise RackwrightError("no lab is running", "run `rackwright lab up INV`")
    return lab


def prepare(cluster: Cluster, progress: Progress) -> image.Image:
    """Builds what a scaled-down cluster needs to boot, and returns its image."""
    if ceph.is_needed(cluster):
        ceph.ensure_root(progress)
    return image.ensure(cluster.head.system, _packages(cluster), progress)


def up(loaded: Loaded, per_group: int | None, bare: list[str], progress: Progress) -> Lab:
    """Boots a lab for an inventory. A lab that already runs these guests is not booted again."""
    tools.require()
    rehearsal = scale_down(loaded, per_group)
    bmcs.require(rehearsal.guests)
    names = [guest.name for guest in rehearsal.guests]
    if unknown := [name for name in bare if name not in names]:
        raise RackwrightError(f"the lab has no node {unknown[0]}", f"use {', '.join(names)}")
    if processes.find(places.lab_folder()):
        lab = running()
        _require_guests(lab, loaded.cluster.name, rehearsal.guests, exactly=True)
        rehearse(loaded, progress)
        _wait_for_boot(lab)
        return lab
    down()
    for stand_in in rehearsal.stand_ins:
        progress(stand_in)
    try:
        lab = _boot(rehearsal, per_group, bare, progress)
        _wait_for_boot(lab)
    except BaseException:
        down()
        raise
    return lab


def rehearse(loaded: Loaded, progress: Progress) -> Cluster:
    """The inventory as it stands now, scaled down and aimed at the running lab."""
    lab = running()
    rehearsal = scale_down(loaded, lab.per_group)
    guests = {guest.name: guest for guest in lab.guests}
    _require_guests(lab, loaded.cluster.name, rehearsal.guests, exactly=False)
    for group in rehearsal.inventory["nodes"]:
        guest = guests[group["names"]]
        group["address"] = guest.address
        group["storage_address"] = group["storage_address"] and guest.storage_address
        if "bmc" in group:
            group["bmc"] = bmc_of(guest)
            if not guest.bmc:
                progress(f"the BMC of {guest.name} is left out: the guest has booted without one")
    kubernetes.supply(rehearsal.inventory, progress)
    downloads.serve(rehearsal.downloads, lab.folder / "repositories", progress)
    # The guests of a lab that an older release booted have a repository that cannot grow.
    can_grow = (lab.folder / "stock-packages").exists()
    if can_grow:
        _offer_listed_packages(lab, loaded.cluster, rehearsal, progress)
    cluster = write_inventory(rehearsal, lab.folder)
    ceph.provide(cluster, progress)
    _supply_secrets(cluster)
    if can_grow:
        lab.offer(cluster.head.system, _packages(cluster), progress)
    return cluster


def write_inventory(rehearsal: Rehearsal, folder: Path) -> Cluster:
    """Writes the scaled-down inventory into a folder, and loads it from there."""
    text = yaml.safe_dump(rehearsal.inventory, sort_keys=False, allow_unicode=True, width=1000)
    write_atomically(folder / FILE_NAME, f"# Derived for the lab; edits are overwritten.\n{text}")
    if rehearsal.uids.taken and not (folder / UIDS_FILE).exists():
        write_atomically(folder / UIDS_FILE, rehearsal.uids.text)
    return load(folder)


def start(lab: Lab, commands: list[list[str]]) -> Lab:
    """Runs a QEMU command for each guest, and gives each a new port for SSH."""
    with contextlib.ExitStack() as stack:
        launches: list[dict[str, Any]] = []
        ports = {}
        for number, (guest, command) in enumerate(zip(lab.guests, commands, strict=True)):
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            ports[guest.name] = listener.getsockname()[1]
            launch = {"tap": f"tap{number}", "listener": listener.fileno(), "command": command}
            launches.append(asdict(guest) | launch)
        lab = replace(lab, ports=ports)
        stored = {key: value for key, value in asdict(lab).items() if key != "folder"}
        write_atomically(lab.folder / "lab.json", json.dumps(stored))
        (lab.folder / "ssh_config").write_text(_ssh_config(lab), encoding="utf-8")
        (lab.folder / "supervisor.json").write_text(json.dumps(launches), encoding="utf-8")
        processes.start(lab.folder, [launch["listener"] for launch in launches])
    return lab


def down() -> bool:
    """Ends the lab and deletes its folder. Returns whether there was anything to remove."""
    folder = places.lab_folder()
    existed = folder.exists() or bool(processes.find(folder))
    processes.stop(folder)
    if folder.exists():
        shutil.rmtree(folder)
    with contextlib.suppress(OSError):
        folder.parent.rmdir()
    return existed


def _require_guests(lab: Lab, cluster: str, wanted: list[Guest], exactly: bool) -> None:
    """Refuses a running lab that lacks a wanted guest, or with ``exactly``, has others too."""
    names, have = {guest.name for guest in wanted}, set(lab.ports)
    if lab.cluster != cluster or (names != have if exactly else not names <= have):
        raise RackwrightError(
            f"the running lab is {lab.cluster}, with the nodes {', '.join(lab.ports)}",
            "run `rackwright lab down`, and then `rackwright lab up` with this inventory",
        )


@per_cluster
def _blueprints(cluster: Cluster) -> list[blueprint.Blueprint]:
    return [blueprint.build(cluster, node) for node in blueprint.distinct_nodes(cluster)]


def _packages(cluster: Cluster) -> set[str]:
    """The roles' packages. The site's own are in no image, so that the deploy installs them."""
    return {
        name
        for declared in _blueprints(cluster)
        for _, package in declared.of_type(Package)
        if not package.is_literal
        for name in packages.names_of(package, declared.node.system)
    }


def _offer_listed_packages(
    lab: Lab, site: Cluster, rehearsal: Rehearsal, progress: Progress
) -> None:
    """Fetches the site's own packages for the lab's repository.

    One that Debian lacks is left for the deploy to refuse, unless the site has other sources.
    """
    system, names = SYSTEMS[lab.guests[0].system], machines.listed_packages(rehearsal.inventory)
    folder = lab.folder / "repositories" / system.name
    unknown = repository.unknown(folder, system, lab.folder / "stock-packages", names)
    lab.offer(system, names - unknown, progress)
    is_like_the_lab = all(node.system.name == system.name for node in site.group_leaders)
    if unknown and (site.section(Packages).repositories or not is_like_the_lab):
        progress(f"left out, since {system.name} does not have it: {', '.join(sorted(unknown))}")
        machines.leave_out_packages(rehearsal.inventory, unknown)


def _supply_secrets(cluster: Cluster) -> None:
    """Random values stand in for the site's own secrets, which never enter the lab."""
    used = {secret for declared in _blueprints(cluster) for secret in declared.secrets()}
    Vault(cluster).generate(secret.name for secret in used if not secret.generated)


def _boot(rehearsal: Rehearsal, per_group: int | None, bare: list[str], progress: Progress) -> Lab:
    folder = places.lab_folder()
    folder.mkdir(mode=0o700, parents=True)
    kubernetes.supply(rehearsal.inventory, progress)
    cluster = write_inventory(rehearsal, folder)
    for name in ("guests", "repositories"):
        (folder / name).mkdir()
    downloads.serve(rehearsal.downloads, folder / "repositories", progress)
    disks = prepare(cluster, progress)
    repository.copy(disks.repository, folder / "repositories" / cluster.head.system.name)
    shutil.copy(disks.stock_packages, folder / "stock-packages")
    if cluster.pod_nodes:
        kubernetes.serve(folder / "repositories")

    tools.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", folder / "key")
    password = secrets.token_hex(12)
    Vault(cluster).set("sudo_password", password.encode())
    password_hash = tools.run("openssl", "passwd", "-6", "-stdin", stdin=password).strip()
    public_key = (folder / "key.pub").read_text(encoding="utf-8")

    # The simulator takes at most 16 characters.
    bmc_password = secrets.token_hex(8)
    if cluster.nodes_with_a_bmc:
        Vault(cluster).set(PASSWORD_SECRET, bmc_password.encode())

    lab = Lab(folder, cluster.name, per_group, rehearsal.guests, {})
    commands = []
    for number, guest in enumerate(lab.guests):
        is_bare = guest.name in bare
        machine.create(lab.home_of(guest.name), guest, disks, is_bare, public_key, password_hash)
        if guest.bmc:
            bmcs.create(lab.home_of(guest.name), places.bmc_address(guest.address), bmc_password)
        commands.append(machine.qemu_command(guest, disks, f"tap{number}"))
    names = ", ".join(guest.name for guest in lab.guests)
    progress(f"booting {names} with {'KVM' if machine.has_kvm() else 'emulation'}")
    return start(lab, commands)


def _ssh_config(lab: Lab) -> str:
    text = "".join(f"Host {name}\n  Port {port}\n" for name, port in lab.ports.items())
    # A busy guest is slow to answer, and an emulated control plane keeps its guest busiest.
    patience = 240 if any(guest.has_kubelet for guest in lab.guests) else 45
    # Every name leads to loopback, so a lab inventory can never reach a real machine.
    return text + (
        "Host *\n  HostName 127.0.0.1\n  Port 1\n"
        f"  ConnectTimeout {patience}\n"
        f"  User {places.INSTALLER}\n"
        f'  IdentityFile "{lab.folder}/key"\n  IdentitiesOnly yes\n  IdentityAgent none\n'
        f'  UserKnownHostsFile "{lab.folder}/known_hosts"\n  StrictHostKeyChecking accept-new\n'
        "  KexAlgorithms curve25519-sha256\n  LogLevel ERROR\n"
    )


def _wait_for_boot(lab: Lab) -> None:
    # One share more, because a lone guest cannot spread its work over the host's cores.
    deadline = time.monotonic() + BOOT_SECONDS_PER_GUEST * (len(lab.guests) + 1)
    for guest in lab.guests:
        while (state := lab.state_of(guest.name)) != "up":
            if state == "stopped" or time.monotonic() > deadline:
                raise RackwrightError(
                    f"the guest {guest.name} did not boot:\n{lab.last_words(guest.name)}",
                    f"check free memory and disk; to rebuild images, delete {places.image_cache()}",
                )
            time.sleep(1)
