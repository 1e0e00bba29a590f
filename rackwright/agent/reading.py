"""Reads a host's state for every role at once. Changes nothing, and touches no network mount."""

from __future__ import annotations

import contextlib
import grp
import hashlib
import os
import pwd
import re
import stat
import time
from pathlib import Path
from typing import Any

from rackwright.agent.hardware import read_hardware
from rackwright.agent.header import digest_apart_from_header
from rackwright.agent.system import (
    COULD_NOT_RUN,
    NOT_INSTALLED,
    TIMED_OUT,
    AgentError,
    BusyError,
    finish,
    locked,
    read_manifest,
    start,
)

SHADOW = Path("/etc/shadow")
NETWORK_TYPES = ("nfs", "ceph", "fuse", "autofs", "cifs", "smb", "lustre", "beegfs", "gpfs", "weka")
CONTAINERS = "/run/containerd/io.containerd.runtime.v2.task/k8s.io"
UNIT_PROPERTIES = "ActiveState,UnitFileState,NRestarts,ActiveEnterTimestampMonotonic"
BOOT_QUERY = ["systemctl", "is-system-running"]
# A request may give one of these in place of a file's hash. A block is merged into the old text.
ALWAYS_SEND_TEXT, NEVER_SEND_TEXT = "text", "secret"
PACKAGE_QUERIES = {
    "apt": ["dpkg-query", "-W", "-f", "${db:Status-Status} ${Package} ${Version}\n", "--"],
    "dnf": ["rpm", "-q", "--qf", "installed %{NAME} %{VERSION}\n", "--"],
}


def read(request: dict[str, Any]) -> dict[str, Any] | None:
    """The host's state, or None while an earlier deploy's batch is still running."""
    try:
        with locked(exclusive=False, seconds=request["seconds"]):
            return _read(request)
    except BusyError:
        return None


def boot(request: dict[str, Any]) -> dict[str, Any]:
    """Reads only which boot this is, and whether it has finished."""
    return _boot(finish(start(BOOT_QUERY), request["seconds"]))


def _read(request: dict[str, Any]) -> dict[str, Any]:
    manifest = read_manifest()
    managed = [key.split(":", 1) for key in manifest.get("managed", ())]
    paths = {name: None for kind, name in managed if kind == "path"} | request["paths"]
    units = sorted({name for kind, name in managed if kind == "service"} | {*request["units"]})

    # Every command starts now and is collected later, so that they all run side by side.
    probes = {name: start(argv) for name, argv in request["probes"].items()}
    unit_query = start(["systemctl", "show", "-p", UNIT_PROPERTIES, "--", *units])
    boot_query = start(BOOT_QUERY)
    package_query = start(PACKAGE_QUERIES[request["package_manager"]] + request["packages"])
    seconds = request["seconds"]
    deadline = time.monotonic() + seconds

    release = dict(re.findall(r'(?m)^(\w+)="?([^"\n]*)', _text("/etc/os-release")))
    has_systemd = Path("/run/systemd/system").is_dir()
    mounts = _mounts()
    remote = [path for path, (_, kind) in mounts.items() if kind.startswith(NETWORK_TYPES)]
    state = {
        **_boot(finish(boot_query, 2 * seconds)),
        "kernel_modules": re.findall(r"(?m)^\S+", _text("/proc/modules")),
        "hardware": read_hardware(),
        "os_id": release.get("ID", "unknown"),
        "os_version": release.get("VERSION_ID", ""),
        "has_systemd": has_systemd,
        "has_cgroup_v2": Path("/sys/fs/cgroup/cgroup.controllers").exists(),
        "cpus": os.cpu_count(),
        "memory": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2**20,
        "login": os.environ.get("SUDO_USER", "root"),
        "job_ids": _job_ids(),
        "manifest": manifest,
        "accounts": _accounts(),
        "groups": {group.gr_name: [group.gr_gid, group.gr_mem] for group in grp.getgrall()},
        "mounts": mounts,
        "paths": {
            path: found
            for path, wanted in paths.items()
            if (found := _path_state(Path(path), wanted, remote))
        },
        "listings": {
            path: sorted(entry.name for entry in Path(path).iterdir())
            for path in request["listings"]
            if not _is_under(Path(path), remote) and Path(path).is_dir()
        },
        "units": _units(units, finish(unit_query, 4 * seconds)) if has_systemd and units else {},
        "packages": _packages(finish(package_query, 4 * seconds)),
    }
    outputs, failures = {}, {}
    for name, child in probes.items():
        status, output, errors = finish(child, max(1, deadline - time.monotonic()))
        outputs[name] = None if status else output
        if status:
            failures[name] = [
                status,
                f"no answer in {seconds} s" if status == TIMED_OUT else errors,
            ]
    return state | {"probes": outputs, "failures": failures}


def _boot(systemd_state: tuple[int, str, str]) -> dict[str, Any]:
    boot_id = _text("/proc/sys/kernel/random/boot_id").strip()
    return {"boot_id": boot_id, "is_booting": _is_booting(systemd_state)}


def _is_booting(result: tuple[int, str, str]) -> bool:
    status, output, errors = result
    if status < 0 or status in (TIMED_OUT, COULD_NOT_RUN):
        raise AgentError(f"the state of systemd cannot be read: {errors or status}")
    return output.strip() in ("initializing", "starting")


def _packages(result: tuple[int, str, str]) -> dict[str, str]:
    """The installed versions by name. Both tools fail too if a package is merely missing."""
    status, output, errors = result
    # A node with the other package manager runs another system, which is a blocker of its own.
    is_broken = status not in (0, NOT_INSTALLED) and re.search(r"(?m)^(dpkg-query: )?error", errors)
    if is_broken or status < 0 or status in (TIMED_OUT, COULD_NOT_RUN):
        said = errors.strip() or f"exit status {status}"
        raise AgentError(f"the list of installed packages cannot be read: {said}")
    return dict(re.findall(r"(?m)^installed (\S+) (\S+)", output))


def _text(path: str | Path) -> str:
    """A file's text, which is empty if the file or its process is gone. Other errors count."""
    try:
        return Path(path).read_bytes().decode(errors="surrogateescape")
    except (FileNotFoundError, ProcessLookupError):
        return ""


def _is_under(path: Path, folders: list[str]) -> bool:
    # As text: pathlib's own test is too slow for a key file for each of thousands of users.
    return f"{path}/".startswith(tuple(f"{folder}/" for folder in folders if folder != "/"))


def _mounts() -> dict[str, tuple[str, str]]:
    rows = [line.split(" ") for line in _text("/proc/self/mounts").split("\n") if line]
    return {row[1]: (row[0], row[2]) for row in rows}


def _job_ids() -> list[str]:
    """The jobs and users' pods that run here, found without asking a scheduler."""
    ids = set()
    for process in Path("/proc").iterdir():
        if process.name.isdigit() and _text(process / "comm") == "slurmstepd\n":
            ids.update(re.findall(r"^slurmstepd: \[(\w+)\.", _text(process / "cmdline")))
    for container in Path(CONTAINERS).glob("*/config.json"):
        names = dict(re.findall(r'cri\.sandbox-(name|namespace)": ?"([^"]*)"', _text(container)))
        if names.get("namespace", "").startswith("user-"):
            ids.add(f"{names['namespace']}/{names['name']}")
    return sorted(ids)


def _accounts() -> dict[str, list[Any]]:
    """Each account, as the fields of `Account` in rolekit/observed.py."""
    shadow = [line.split(":") for line in SHADOW.read_text(errors="replace").split("\n")]
    expiry_days = {row[0]: int(row[7]) for row in shadow if len(row) > 7 and row[7].isdigit()}
    accounts = {}
    for user in pwd.getpwall():
        expires = expiry_days.get(user.pw_name)
        is_locked = expires == 1  # as `usermod --expiredate 1` leaves it
        fields = [user.pw_uid, user.pw_gid, user.pw_gecos, user.pw_dir, user.pw_shell]
        accounts[user.pw_name] = [*fields, is_locked, expires]
    return accounts


def _path_state(path: Path, wanted_hash: str | None, remote: list[str]) -> list[Any] | None:
    """The fields of `PathState` in rolekit/observed.py, or None if nothing is there."""
    if _is_under(path, remote):
        return ["remote", 0, "", "", None, None]
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    owner, group = str(status.st_uid), str(status.st_gid)
    with contextlib.suppress(KeyError):
        owner = pwd.getpwuid(status.st_uid).pw_name
    with contextlib.suppress(KeyError):
        group = grp.getgrgid(status.st_gid).gr_name
    mode = stat.S_IMODE(status.st_mode)
    if not stat.S_ISREG(status.st_mode):
        kind = "directory" if stat.S_ISDIR(status.st_mode) else "other"
        return [kind, mode, owner, group, None, None]
    data = path.read_bytes()
    digest, digest_of_rest = hashlib.sha256(data).hexdigest(), digest_apart_from_header(data)
    is_public = mode & stat.S_IROTH and wanted_hash != NEVER_SEND_TEXT
    text = None
    if wanted_hash == ALWAYS_SEND_TEXT or (is_public and wanted_hash != digest_of_rest):
        text = data.decode(errors="surrogateescape")
    return ["file", mode, owner, group, digest, text, digest_of_rest]


def _keeps_crashing(properties: str) -> bool:
    """Whether systemd has restarted the unit several times, the last within a minute."""
    numbers = {name: int(value) for name, value in re.findall(r"(?m)^(\w+)=(\d+)$", properties)}
    up_for = time.monotonic() - numbers.get("ActiveEnterTimestampMonotonic", 0) / 1e6
    return numbers.get("NRestarts", 0) > 1 and up_for < 60


def _units(names: list[str], result: tuple[int, str, str]) -> dict[str, list[bool]]:
    status, output, errors = result
    blocks = output.split("\n\n")
    if status or len(blocks) != len(names):
        raise AgentError(f"systemctl show failed: {errors.strip()}")
    return {
        name: [
            bool(re.search(r"(?m)^ActiveState=(active|reloading)$", block)),
            bool(re.search(r"(?m)^UnitFileState=(enabled|static|alias|indirect)$", block)),
            _keeps_crashing(block),
        ]
        for name, block in zip(names, blocks)
    }
