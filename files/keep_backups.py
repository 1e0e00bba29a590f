#!/usr/bin/python3 -IS
"""Managed by rackwright. Makes a backup, or loads one. The request is JSON on standard input.

A backup is a tar file of about.json, secrets.json (as encrypted as ever) and payload: a gzipped
tar file, encrypted by openssl. about.json has its HMAC.
"""

from __future__ import annotations

import contextlib
import hmac
import json
import os
import pwd
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

STATE = Path("/var/lib/rackwright")
DATABASE = "slurm_acct_db"
CIPHER = "openssl enc -aes-256-ctr -pbkdf2 -iter 10000 -md sha256 -pass env:KEY"
AS_SLURM = "runuser -u slurm --"


def shell(script: str, folder: Path, request: dict[str, Any]) -> str:
    variables = {"KEY": request.get("key", ""), "QUEUE": request["state"]}
    argv = ["bash", "-eo", "pipefail", "-c", script]
    done = subprocess.run(
        argv, cwd=folder, env=os.environ | variables, stdout=subprocess.PIPE, text=True, check=False
    )
    if done.returncode:
        sys.exit(f"this failed: {script.strip().splitlines()[-1]}")
    return done.stdout


@contextlib.contextmanager
def as_slurm() -> Iterator[None]:
    """Shared storage squashes root."""
    account = pwd.getpwnam("slurm")
    os.setegid(account.pw_gid)
    os.seteuid(account.pw_uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)


def pack(work: Path, request: dict[str, Any]) -> Path:
    # Asked first: the controller writes its state within five seconds of any change.
    jobs = shell("timeout 20 squeue -ah -t R,S,CG -o %A || true; sleep 6", work, request).split()
    # tar's status 1 means that a file changed; the controller replaces each in one step.
    queue = f'{AS_SLURM} tar -C "$QUEUE" --ignore-failed-read -c . >queue.tar || [ $? = 1 ]'
    shell(f"{queue}\ntar -tf queue.tar ./job_state >/dev/null", work, request)
    shell(f"mariadb-dump --single-transaction {DATABASE} >accounting.sql", work, request)
    shell(f"cat {STATE}/welcomed >welcomed 2>&- || true", work, request)
    shell(f"tar -cz queue.tar accounting.sql welcomed | {CIPHER} >payload", work, request)

    signature = hmac.new(request["key"].encode(), digestmod="sha256")
    with (work / "payload").open("rb") as payload:
        while chunk := payload.read(2**20):
            signature.update(chunk)
    made = time.strftime("%Y-%m-%dT%H%M%SZ", time.gmtime())
    release = re.search(r"\d\d\.\d\d", shell("sinfo --version", work, request))
    about = {"format": 1, "cluster": request["cluster"], "made": made, "running_jobs": jobs}
    about |= {"slurm": release and release[0], "hmac": signature.hexdigest()}
    (work / "about.json").write_text(json.dumps(about))
    (work / "secrets.json").write_text(request["secrets"])
    packed = work / f"{request['cluster']}-{made}.backup"
    with tarfile.open(packed, "w") as archive:
        for name in ("about.json", "secrets.json", "payload"):
            archive.add(work / name, name)
    return packed


def make(work: Path, request: dict[str, Any]) -> None:
    packed = pack(work, request)
    if not request["to"]:
        print(packed.replace(STATE / "outgoing.backup"))
        return
    target = Path(request["to"], packed.name)
    with packed.open("rb") as source, as_slurm():
        with target.with_name(".unfinished").open("wb") as copy:
            shutil.copyfileobj(source, copy)
            copy.flush()
            os.fsync(copy.fileno())
        target.with_name(".unfinished").replace(target)
        ours = sorted(target.parent.glob(f"{request['cluster']}-????-??-??T??????Z.backup"))
        for old in ours[: -request["keep"]]:
            old.unlink()
    print(target)


def load(work: Path, request: dict[str, Any]) -> None:
    """Whatever it replaces is saved first."""
    shell(f"{CIPHER} -d <{STATE}/incoming.payload | tar -xz", work, request)
    aside = Path(time.strftime("/var/backups/rackwright/before-restore-%Y%m%d-%H%M%S"))
    aside.mkdir(parents=True)
    # Cleared only at the end, so that a restore which was cut short is done again.
    (STATE / "restoring").write_text(json.dumps(request["parts"]))
    shell("systemctl stop slurmctld; systemctl stop slurmdbd", work, request)
    if "accounting" in request["parts"]:
        shell(f"mariadb-dump --single-transaction {DATABASE} >accounting.sql", aside, request)
        shell(f"mariadb -e 'DROP DATABASE {DATABASE}; CREATE DATABASE {DATABASE}'", work, request)
        shell(f"mariadb {DATABASE} <accounting.sql", work, request)
    if "queue" in request["parts"]:
        shell(f'{AS_SLURM} tar -C "$QUEUE" -c . >queue.tar', aside, request)
        shell(f'{AS_SLURM} tar -C "$QUEUE" --no-overwrite-dir -x <queue.tar', work, request)
    shell(f"cat welcomed >>{STATE}/welcomed", work, request)
    (STATE / "incoming.payload").unlink()
    (STATE / "restoring").unlink()


def missing(work: Path, request: dict[str, Any]) -> None:
    if (STATE / "restoring").exists():
        print((STATE / "restoring").read_text())
        return
    tables = shell(f"mariadb -Ne 'SHOW TABLES' {DATABASE}", work, request)
    queue = shell(f'{AS_SLURM} find "$QUEUE" -maxdepth 1 -name job_state', Path("/"), request)
    print(json.dumps(["accounting"] * (not tables) + ["queue"] * (not queue)))


def main() -> None:
    os.umask(0o077)
    step = {"make": make, "load": load, "missing": missing}[sys.argv[1]]
    try:
        with tempfile.TemporaryDirectory(prefix="backup.", dir=STATE) as work:
            step(Path(work), json.load(sys.stdin))
    except OSError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
