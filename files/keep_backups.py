#!/usr/bin/python3 -IS
"""Managed by rackwright. Makes a backup, or loads one. The request is JSON on standard input.

A backup is a tar file. Its `payload.age` is a gzipped tar file of the head's state, encrypted by
age. Anybody who knows the recipient can make such a file, so about.json lists the SHA-256 of the
other members, and about.hmac proves that about.json is ours.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import hmac
import json
import os
import pwd
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

Request = dict[str, Any]

FORMAT = 2
ROOT = Path("/")
STATE = ROOT / "var/lib/rackwright"
SLURM_USER = "slurm"
DATABASE = "slurm_acct_db"
# The controller writes its state within five seconds of any change.
SETTLE_SECONDS = 6
ETCD = ROOT / "var/lib/etcd/member"
MANIFESTS = ROOT / "etc/kubernetes/manifests"
KUBEADM_DONE = STATE / "kubeadm"
# The static pods of the control plane.
CONTROL_PLANE = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
STOP_SECONDS = 300
# The list of users who have had their welcome mail.
WELCOMED = "var/lib/rackwright/welcomed"
_NO_SUCH_UNIT = 5
_SQLITE_START = b"SQLite format 3\0"
_SQLITE_JOURNALS = ("-journal", "-wal", "-shm")


class FailedError(Exception):
    """A step cannot go on. The message is for the admin."""


def run(
    *argv: str | Path,
    stdin: IO[bytes] | None = None,
    stdout: IO[bytes] | None = None,
    seconds: int | None = None,
    accept: tuple[int, ...] = (0,),
) -> str:
    """Runs a program and returns its output. ``accept`` lists the exit statuses that are fine."""
    if not shutil.which(argv[0]):
        raise FailedError(f"{argv[0]} is not installed: deploy first")
    try:
        done = subprocess.run(
            argv,
            stdin=stdin or subprocess.DEVNULL,
            stdout=stdout or subprocess.PIPE,
            stderr=subprocess.PIPE,
            timeout=seconds,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise FailedError(f"{argv[0]} gave no answer in {seconds} s") from None
    if done.returncode not in accept:
        raise FailedError(f"{argv[0]} failed: {done.stderr.decode(errors='replace').strip()}")
    return (done.stdout or b"").decode(errors="replace")


@contextlib.contextmanager
def acting_as(uid: int, gid: int) -> Iterator[None]:
    """Takes on another effective uid and gid for a while, since shared storage squashes root."""
    own_uid, own_gid = os.geteuid(), os.getegid()
    os.setegid(gid)
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(own_uid)
        os.setegid(own_gid)


def as_slurm() -> contextlib.AbstractContextManager[None]:
    account = pwd.getpwnam(SLURM_USER)
    return acting_as(account.pw_uid, account.pw_gid)


def digest(file: Path) -> str:
    found = hashlib.sha256()
    with file.open("rb") as stream:
        while chunk := stream.read(2**20):
            found.update(chunk)
    return found.hexdigest()


def save_queue(folder: Path, file: Path) -> list[str]:
    """Writes a tar file of the controller's folder, and returns the names in it."""

    def add(path: Path) -> None:
        name = f"./{path.relative_to(folder)}"
        # The running controller deletes the files of a job that ends. Any other error is raised.
        with contextlib.suppress(FileNotFoundError):
            if path.is_file():
                # Open the file before reading its size. The controller replaces a file in one step
                # and never rewrites it, so the open file stays whole.
                with path.open("rb") as source:
                    archive.addfile(archive.gettarinfo(arcname=name, fileobj=source), source)
                return
            archive.add(path, name, recursive=False)
            if not path.is_symlink():
                add_children(path)

    def add_children(parent: Path) -> None:
        for child in sorted(parent.iterdir()):
            if child.name != "lost+found":
                add(child)

    with tarfile.open(file, "w") as archive, as_slurm():
        add_children(folder)
        return archive.getnames()


def save_accounting(file: Path) -> None:
    with file.open("wb") as dump:
        run("mariadb-dump", "--single-transaction", DATABASE, stdout=dump)


def job_ids(states: str) -> list[str] | None:
    """The ids of the jobs in these states, or None if the controller does not answer.

    A controller that is down is no reason to go without a backup.
    """
    try:
        return run("squeue", "-ah", "-t", states, "-o", "%A", seconds=20).split()
    except FailedError:
        return None


def save_slurm(work: Path, folder: Path) -> dict[str, Any]:
    """Writes queue.tar and accounting.sql, and returns what about.json says of them."""
    # List the jobs before saving the queue, so that the saved queue has every listed job.
    running = job_ids("R,S,CG")
    has_jobs = job_ids("all") != []  # also true if the controller does not answer
    for _ in range(3):
        time.sleep(SETTLE_SECONDS)
        # A controller that has never had a job may not have written job_state yet.
        if "./job_state" in save_queue(folder, work / "queue.tar") or not has_jobs:
            break
    else:
        raise FailedError(f"{folder} has no job_state, so the queue cannot be saved")
    save_accounting(work / "accounting.sql")
    if not (release := re.search(r"\d\d\.\d\d", run("sinfo", "--version", seconds=20))):
        raise FailedError("`sinfo --version` names no release of Slurm")
    return {"slurm": release[0], "running_jobs": running}


def processes(*programs: str) -> list[int]:
    """The pids of the processes that have these names and our own uid.

    Other accounts are left out, since any user may give a process such a name.
    """
    # The kernel cuts a name off after 15 characters.
    names = tuple(f"Name:\t{program[:15]}\n" for program in programs)
    found = []
    for folder in ROOT.glob("proc/[0-9]*"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            status = (folder / "status").read_text(errors="replace")
            if status.startswith(names) and f"\nUid:\t{os.getuid()}\t" in status:
                found.append(int(folder.name))
    return found


@contextlib.contextmanager
def etcd_paused() -> Iterator[None]:
    """Pauses etcd with SIGSTOP. The API server's requests wait until it continues.

    Our own signals are blocked meanwhile, so that an interruption cannot leave etcd paused.
    """
    with contextlib.ExitStack() as stack:
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        for pid in processes("etcd"):
            os.kill(pid, signal.SIGSTOP)
            stack.callback(os.kill, pid, signal.SIGCONT)
        # Give a write that has already begun the time to finish.
        time.sleep(0.2)
        yield


def save_kubernetes(work: Path) -> dict[str, Any]:
    """Copies etcd's files as a power cut would leave them, which needs none of etcd's tools."""
    manifest = (MANIFESTS / "kube-apiserver.yaml").read_text()
    if not (release := re.search(r"image: .*:v(\d+\.\d+)", manifest)):
        raise FailedError("kube-apiserver.yaml names no release of Kubernetes")
    try:
        # Each line holds a pod and its node. Only the pods are kept.
        running = run("rackwright-kube", "jobs", seconds=60).split()[::2]
    except FailedError:
        running = None

    def modification_times() -> dict[Path, int]:
        return {path: path.stat().st_mtime_ns for path in ETCD.rglob("*")}

    with etcd_paused():
        before = modification_times()
        shutil.copytree(ETCD, work / "etcd", ignore=shutil.ignore_patterns("*.tmp"))
        if modification_times() != before:
            raise FailedError("etcd wrote to its files while they were copied: try again")
    return {"kubernetes": release[1], "running_pods": running}


def records_below(root: Path, patterns: dict[str, str]) -> dict[str, str]:
    """Finds the records: the files that roles have asked to have backed up.

    ``patterns`` maps a glob to the unit that uses those files, and a folder stands for every file
    in it. The result maps each file's path, relative to ``root``, to its unit.
    """
    found = {}
    for pattern, unit in patterns.items():
        for match in sorted(root.glob(pattern.lstrip("/"))):
            for path in sorted(match.rglob("*")) if match.is_dir() else [match]:
                if path.is_file():
                    found[str(path.relative_to(root))] = unit
    return found


def record_folders(patterns: dict[str, str]) -> list[Path]:
    """The folders that roles have asked to have backed up, and the folders inside them."""
    matches = [match for pattern in patterns for match in ROOT.glob(pattern.lstrip("/"))]
    inside = [path for match in matches if match.is_dir() for path in match.rglob("*")]
    return sorted({path for path in (*matches, *inside) if path.is_dir()})


def is_sqlite(file: Path) -> bool:
    """Whether the file is a SQLite database, or is named like one and so has to open as one."""
    if file.suffix in (".sqlite", ".sqlite3"):
        return True
    with file.open("rb") as stream:
        return stream.read(len(_SQLITE_START)) == _SQLITE_START


def without_journals(records: list[str]) -> list[str]:
    """Leaves out SQLite's side files, because our copy of a database already holds their rows."""
    databases = [name for name in records if is_sqlite(ROOT / name)]
    journals = {name + ending for name in databases for ending in _SQLITE_JOURNALS}
    return [name for name in records if name not in journals]


def add_record(archive: tarfile.TarFile, name: str, work: Path) -> None:
    """Adds one file to the archive, under files/."""
    source = copy = ROOT / name
    if is_sqlite(source):
        # A plain copy of a database that is being written may not open.
        copy = work / "database-copy"
        copy.unlink(missing_ok=True)
        with contextlib.ExitStack() as stack:
            live = stack.enter_context(contextlib.closing(sqlite3.connect(source, timeout=60)))
            live.backup(stack.enter_context(contextlib.closing(sqlite3.connect(copy))))
    entry = archive.gettarinfo(source.resolve(), f"files/{name}")
    with copy.open("rb") as stream:
        entry.size = os.fstat(stream.fileno()).st_size
        archive.addfile(entry, stream)


def gather(work: Path, request: Request) -> dict[str, Any]:
    """Writes payload.tar.gz, and returns what about.json says of it."""
    if (STATE / "restoring").exists():
        raise FailedError("a restore was cut short here: run `rackwright restore` again first")
    saved, facts = work / "saved", {}
    saved.mkdir()
    if request["state"]:
        facts.update(save_slurm(saved, Path(request["state"])))
    # A control plane that was never set up is no reason to go without Slurm's backup.
    if request["kubernetes"] and (ETCD.exists() or KUBEADM_DONE.exists() or not request["state"]):
        facts.update(save_kubernetes(saved))

    records = without_journals(list(records_below(ROOT, {WELCOMED: "", **request["records"]})))
    with tarfile.open(work / "payload.tar.gz", "w:gz", compresslevel=6) as archive:
        for path in sorted(saved.iterdir()):
            archive.add(path, path.name)
        shutil.rmtree(saved)
        for folder in record_folders(request["records"]):
            archive.add(folder.resolve(), f"files/{folder.relative_to(ROOT)}", recursive=False)
        for name in records:
            add_record(archive, name, work)
        for key in sorted(ROOT.glob("etc/ssh/ssh_host_*_key*")):
            archive.add(key.resolve(), f"ssh-host-keys/{key.name}")
    return {
        "cluster": request["cluster"],
        "made": time.strftime("%Y-%m-%dT%H%M%SZ", time.gmtime()),
        "secret": request["secret"],
        **facts,
        "files": [f"/{name}" for name in records],
    }


def seal(work: Path, facts: dict[str, Any], request: Request) -> Path:
    """Makes the backup from payload.age. For `backup --out`, the admin's machine calls this."""
    (work / "secrets.json").write_bytes(request["secrets"].encode())
    digests = {name: digest(work / name) for name in ("secrets.json", "payload.age")}
    about = json.dumps({"format": FORMAT, **facts, "sha256": digests}).encode()
    (work / "about.json").write_bytes(about)
    (work / "about.hmac").write_text(hmac.new(request["key"].encode(), about, "sha256").hexdigest())
    sealed = work / f"{facts['cluster']}-{facts['made']}.backup"
    with tarfile.open(sealed, "w") as archive:
        for name in ("about.json", "about.hmac", *digests):
            archive.add(work / name, name)
    return sealed


class Folder:
    """Where the backups are kept, on shared storage."""

    def __init__(self, path: str, mount: str, owner: int = 0) -> None:
        self.path, self.mount, self.owner = Path(path), mount, owner

    def as_owner(self) -> contextlib.AbstractContextManager[None]:
        return acting_as(self.owner, self.owner)

    def __str__(self) -> str:
        return str(self.path)

    def prepare(self) -> None:
        """Requires the mount. Without it, backups would go to the disk that they must outlive."""
        mounts = Path("/proc/mounts").read_text(errors="replace").splitlines()
        if self.mount not in (line.split()[1] for line in mounts):
            raise FailedError(f"nothing is mounted at {self.mount}")

    def names(self) -> list[str]:
        with self.as_owner():
            return [path.name for path in self.path.iterdir()]

    def put(self, file: Path) -> None:
        with file.open("rb") as source, self.as_owner():
            with (self.path / ".unfinished").open("wb") as copy:
                shutil.copyfileobj(source, copy)
                copy.flush()
                os.fsync(copy.fileno())
            (self.path / ".unfinished").replace(self.path / file.name)

    def get(self, name: str, file: Path) -> None:
        with file.open("wb") as copy, self.as_owner(), (self.path / name).open("rb") as source:
            shutil.copyfileobj(source, copy)

    def remove(self, name: str) -> None:
        with self.as_owner():
            (self.path / name).unlink()


class Disk(Folder):
    """A folder on a separate disk of the head. Root owns it, so a reinstalled head can read it."""

    def as_owner(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def prepare(self) -> None:
        super().prepare()
        if Path(self.mount).stat().st_dev == STATE.stat().st_dev:
            raise FailedError(f"{self.mount} is on the head's own file system")
        self.path.mkdir(parents=True, exist_ok=True)

    def names(self) -> list[str]:
        super().prepare()
        return super().names() if self.path.exists() else []


class SshHost:
    """A folder on another machine. It takes only SFTP, so the account there needs no shell."""

    def __init__(self, work: Path, request: Request) -> None:
        self.work, self.request = work, request
        self.account, _, self.folder = request["to"].partition(":")
        (work / "identity").write_text(request["ssh_identity"])
        (work / "known_hosts").write_text(f"backups {request['ssh']['host_key']}\n")

    def __str__(self) -> str:
        return str(self.request["to"])

    def sftp(self, *commands: str, seconds: int | None = None) -> str:
        # @ keeps a command out of the output, and - lets it fail.
        batch = (f"-mkdir {self.folder}", f"cd {self.folder}", *commands)
        (self.work / "batch").write_text("".join(f"@{command}\n" for command in batch))
        options = {
            "Port": self.request["ssh"]["port"],
            "IdentityFile": self.work / "identity",
            "IdentitiesOnly": "yes",
            "HostKeyAlias": "backups",
            "UserKnownHostsFile": self.work / "known_hosts",
            "GlobalKnownHostsFile": "/dev/null",
            "StrictHostKeyChecking": "yes",
            "ConnectTimeout": 30,
            "ServerAliveInterval": 20,
            "LogLevel": "ERROR",
        }
        flags = [f"-o{name}={value}" for name, value in options.items()]
        try:
            return run(
                "sftp", "-Fnone", *flags, "-b", self.work / "batch", self.account, seconds=seconds
            )
        except FailedError as error:
            if "Permission denied (" in str(error):
                line = self.request["ssh_login"]
                fix = f"add this line to its authorized_keys: {line}"
                raise FailedError(f"{self.account} refuses the head's key; {fix}") from None
            if "Host key verification failed" in str(error):
                raise FailedError(f"the key of {self.account} is not backup.host_key") from None
            raise

    def prepare(self) -> None:
        self.sftp(seconds=120)

    def names(self) -> list[str]:
        return self.sftp("ls -1", seconds=120).splitlines()

    def put(self, file: Path) -> None:
        unfinished = f".{self.request['cluster']}.unfinished"
        self.sftp(f'put -f "{file}" {unfinished}', f"rename {unfinished} {file.name}")

    def get(self, name: str, file: Path) -> None:
        self.sftp(f'get {name} "{file}"')

    def remove(self, name: str) -> None:
        self.sftp(f"rm {name}", seconds=120)


def store_for(work: Path, request: Request) -> Folder | SshHost:
    """The place that keeps the backups: an SSH host, a separate disk or shared storage."""
    if request["ssh"]:
        return SshHost(work, request)
    if request["disk"]:
        return Disk(request["to"], request["disk"])
    return Folder(request["to"], request["mount"], request["owner"])


def backups_in(store: Folder | SshHost, request: Request) -> list[str]:
    """The names of this cluster's backups, the oldest first."""
    pattern = rf"{re.escape(request['cluster'])}-\d{{4}}-\d\d-\d\dT\d{{6}}Z\.backup"
    return sorted(name for name in store.names() if re.fullmatch(pattern, name))


def make(work: Path, request: Request) -> str:
    """Makes a backup, stores it, and deletes the oldest ones. Returns where the new one is."""
    store = store_for(work, request)
    store.prepare()
    facts = gather(work, request)
    run("age", "-r", request["recipient"], "-o", work / "payload.age", work / "payload.tar.gz")
    sealed = seal(work, facts, request)
    store.put(sealed)
    # The new backup always stays, even if the clock was once wrong and others seem newer.
    others = [name for name in backups_in(store, request) if name != sealed.name]
    newest_first = others[::-1]
    for name in newest_first[request["keep"] - 1 :]:
        store.remove(name)
    return f"{store}/{sealed.name}"


def hand_over(work: Path, request: Request) -> str:
    """Leaves the unencrypted payload for `backup --out` to download, and returns its facts.

    The admin's machine encrypts it, so that the head needs no age.
    """
    facts = gather(work, request)
    (work / "payload.tar.gz").replace(STATE / "outgoing.backup")
    return json.dumps(facts)


def listing(work: Path, request: Request) -> str:
    return "\n".join(backups_in(store_for(work, request), request))


def newest(work: Path, request: Request) -> str:
    """Copies the newest backup to where the admin's machine downloads it. Returns its name."""
    store = store_for(work, request)
    if not (names := backups_in(store, request)):
        raise FailedError(f"there is none in {store}")
    store.get(names[-1], STATE / "outgoing.backup")
    return names[-1]


def extract(archive: tarfile.TarFile, folder: Path, members: list[tarfile.TarInfo]) -> None:
    """Unpacks members with the owners and modes that they were saved with.

    No filter is needed, because the admin's machine has proved that the backup is ours.
    """
    archive.extraction_filter = lambda member, _: member
    archive.extractall(folder, members)


def load_accounting(work: Path, aside: Path) -> None:
    """Replaces the accounting database, after dumping the present one into ``aside``."""
    save_accounting(aside / "accounting.sql")
    os.sync()
    run("mariadb", "-e", f"DROP DATABASE {DATABASE}; CREATE DATABASE {DATABASE}")
    with (work / "accounting.sql").open("rb") as dump:
        run("mariadb", DATABASE, stdin=dump)


def load_queue(work: Path, aside: Path, folder: Path) -> None:
    """Unpacks the controller's saved state, after saving the present state into ``aside``."""
    save_queue(folder, aside / "queue.tar")
    os.sync()
    with tarfile.open(work / "queue.tar") as archive, as_slurm():
        # Delete these first: the backup of a controller that never had a job may not overwrite
        # them.
        for name in ("job_state", "job_state.old"):
            (folder / name).unlink(missing_ok=True)
        extract(archive, folder, [member for member in archive if member.name != "."])


def load_kubernetes(work: Path, aside: Path) -> None:
    """Stops the control plane, and replaces etcd's data with the backup's.

    The deploy that ends a restore runs kubeadm, which builds a control plane on this data.
    """
    # Without this mark, kubeadm's checks would object to the data.
    KUBEADM_DONE.with_suffix(".begun").touch()
    for mark in (KUBEADM_DONE, KUBEADM_DONE.with_suffix(".ready")):
        mark.unlink(missing_ok=True)
    for name in CONTROL_PLANE:
        if (manifest := MANIFESTS / f"{name}.yaml").exists():
            shutil.move(manifest, aside / manifest.name)
    deadline = time.monotonic() + STOP_SECONDS
    while processes(*CONTROL_PLANE):
        if time.monotonic() > deadline:
            raise FailedError("the control plane has not stopped: see `journalctl -u kubelet`")
        time.sleep(1)
    # The data is put in place by a rename, so that etcd never finds a part of it.
    ETCD.parent.mkdir(exist_ok=True)
    arriving, leaving = ETCD.with_name("arriving"), ETCD.with_name("leaving")
    shutil.rmtree(arriving, ignore_errors=True)
    shutil.move(work / "etcd", arriving)
    if ETCD.exists():
        shutil.copytree(ETCD, aside / "etcd")
        shutil.rmtree(leaving, ignore_errors=True)
        ETCD.rename(leaving)
    os.sync()
    arriving.rename(ETCD)
    shutil.rmtree(leaving, ignore_errors=True)


def brings_records(parts: list[str], request: Request) -> bool:
    """Whether a restore of these parts also restores the records.

    The records lie on the head's own disk, as the database and etcd do, and are lost with them.
    """
    part_on_own_disk = "accounting" if request["state"] else "kubernetes"
    return part_on_own_disk in parts


def make_public_folder(folder: Path) -> None:
    """Makes a folder and its parents with the usual mode, where our umask would close them."""
    if not folder.is_dir():
        make_public_folder(folder.parent)
        folder.mkdir()
        folder.chmod(0o755)


def load_record_folders(members: list[tarfile.TarInfo], work: Path) -> None:
    """Makes the saved folders, with their owners and modes, so that their daemons can use them."""
    for member in members:
        if member.isdir() and member.name.startswith("files/"):
            saved, live = (work / member.name).stat(), ROOT / member.name.removeprefix("files/")
            make_public_folder(live)
            os.chown(live, saved.st_uid, saved.st_gid)
            live.chmod(saved.st_mode & 0o7777)


def load_records(work: Path, aside: Path, patterns: dict[str, str]) -> None:
    """Puts the saved records back, and stops the units that use them.

    The deploy that ends a restore starts the units again.
    """
    # The pattern * also restores the files of a role that the inventory no longer lists.
    records = records_below(work / "files", {"*": "", **patterns})
    records.pop(WELCOMED, None)
    for name, unit in records.items():
        saved, live = work / "files" / name, ROOT / name
        if unit:
            run("systemctl", "stop", unit, accept=(0, _NO_SUCH_UNIT))
        make_public_folder(live.parent)
        # SQLite would apply the old database's journal to the new one.
        for ending in ("", *_SQLITE_JOURNALS):
            if (old := live.with_name(live.name + ending)).exists():
                kept = aside / "files" / old.relative_to(ROOT)
                kept.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(old, kept)
        # A copy, unlike a moved file, gets the SELinux label of its new folder.
        with saved.open("rb") as source, live.open("xb") as copy:
            shutil.copyfileobj(source, copy)
            os.fchown(copy.fileno(), saved.stat().st_uid, saved.stat().st_gid)
            os.fchmod(copy.fileno(), saved.stat().st_mode & 0o777)
    if (keys := work / "ssh-host-keys").exists():
        shutil.move(keys, aside / keys.name)


def load(work: Path, request: Request) -> str:
    """Restores the requested parts. Returns the folder in which it saved what it replaced."""
    with tarfile.open(STATE / "incoming.payload", "r:gz") as archive:
        members = archive.getmembers()
        extract(archive, work, members)
    (ROOT / "var/backups/rackwright").mkdir(parents=True, exist_ok=True)
    prefix = time.strftime("before-restore-%Y%m%d-%H%M%S-")
    aside = Path(tempfile.mkdtemp(prefix=prefix, dir=ROOT / "var/backups/rackwright"))
    # This marker is removed only at the end, so that an interrupted restore is done again.
    (work / "restoring").write_text(json.dumps(request["parts"]))
    os.sync()
    (work / "restoring").replace(STATE / "restoring")
    if {"accounting", "queue"} & {*request["parts"]}:
        for unit in ("slurmctld", "slurmdbd"):
            run("systemctl", "stop", unit)
    if "accounting" in request["parts"]:
        load_accounting(work, aside)
    if brings_records(request["parts"], request):
        load_record_folders(members, work)
        load_records(work, aside, request["records"])
    if "queue" in request["parts"]:
        load_queue(work, aside, Path(request["state"]))
    if "kubernetes" in request["parts"]:
        load_kubernetes(work, aside)
    # Append to the present list, so that nobody is welcomed twice. A backup of format 1 has the
    # list at its top level.
    for saved in (work / "files" / WELCOMED, work / "welcomed"):
        if saved.exists():
            with (ROOT / WELCOMED).open("ab") as welcomed:
                welcomed.write(saved.read_bytes())
    os.sync()
    (STATE / "incoming.payload").unlink()
    (STATE / "restoring").unlink()
    return str(aside)


def missing(work: Path, request: Request) -> str:
    """The parts that the head lacks, as JSON."""
    if (STATE / "restoring").exists():
        return (STATE / "restoring").read_text()
    lost = []
    if request["state"]:
        if not run("mariadb", "-Ne", "SHOW TABLES", DATABASE).strip():
            lost.append("accounting")
        with as_slurm():
            if "job_state" not in (path.name for path in Path(request["state"]).iterdir()):
                lost.append("queue")
    if request["kubernetes"] and not ETCD.exists():
        lost.append("kubernetes")
    return json.dumps(lost)


STEPS = {step.__name__: step for step in (make, hand_over, listing, newest, load, missing)}


def main() -> None:
    os.umask(0o077)
    step, request = STEPS[sys.argv[1]], json.load(sys.stdin)
    try:
        STATE.mkdir(exist_ok=True)
        with contextlib.ExitStack() as stack:
            # The timer and an admin take turns. `verify` only lists, and must not wait for them.
            if step is not listing:
                fcntl.flock(stack.enter_context((STATE / "backup.lock").open("w")), fcntl.LOCK_EX)
                for abandoned in STATE.glob("backup-work.*"):
                    shutil.rmtree(abandoned)
            prefix = "backup-list." if step is listing else "backup-work."
            work = stack.enter_context(tempfile.TemporaryDirectory(prefix=prefix, dir=STATE))
            print(step(Path(work), request))
    except (FailedError, OSError, sqlite3.Error, tarfile.TarError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
