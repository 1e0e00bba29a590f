"""Opens a backup on the admin's machine, and proves it whole before any node is touched."""

import hmac
import json
import shutil
import tarfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyrage

from rackwright.common.errors import RackwrightError
from rackwright.engine.vault import Vault
from rackwright.files import keep_backups
from rackwright.model import Cluster
from rackwright.model.cluster import SECRETS_FILE
from rackwright.recovery import format_one
from rackwright.roles.backup import keys, protocol


@dataclass(frozen=True)
class Scheduler:
    """What Slurm or Kubernetes was like at the backup."""

    release: str
    # None if it did not answer.
    running: list[str] | None


@dataclass(frozen=True, repr=False)
class Archive:
    format: int
    made: str
    slurm: Scheduler | None
    kubernetes: Scheduler | None
    # The head's records that it holds besides the schedulers' state.
    files: list[str]
    secrets: Vault
    # A gzipped tar file, no longer encrypted.
    payload: Path


def unpack(file: Path, cluster: Cluster, work: Path) -> Archive:
    """``work`` has to be a private folder."""
    payload = work / "payload.tar.gz"
    try:
        with tarfile.open(file, "r:") as outer:
            about: dict[str, Any] = json.loads(_extract(outer, "about.json", work).read_bytes())
            _require_ours(file, about, cluster)
            name = about.get("secret", protocol.SLURMS_SECRET)
            vault, secret = _open_secrets(file, _extract(outer, SECRETS_FILE, work), cluster, name)
            if about["format"] == 1:
                format_one.decrypt(_extract(outer, "payload", work), about["hmac"], secret, payload)
            else:
                _authenticate(outer, about, secret, work)
                identity = pyrage.ssh.Identity.from_buffer(keys.identity(secret))
                pyrage.decrypt_file(str(work / "payload.age"), str(payload), [identity])
        return Archive(
            format=about["format"],
            made=str(about["made"]),
            slurm=_scheduler(about, "slurm", "running_jobs"),
            kubernetes=_scheduler(about, "kubernetes", "running_pods"),
            files=about["files"] if about["format"] > 1 else [f"/{keep_backups.WELCOMED}"],
            secrets=vault,
            payload=payload,
        )
    except (tarfile.TarError, KeyError, TypeError, ValueError, pyrage.DecryptError):
        raise RackwrightError(f"{file} is not a whole backup", "use another backup") from None


def _scheduler(about: dict[str, Any], name: str, jobs: str) -> Scheduler | None:
    if name not in about:
        return None
    return Scheduler(str(about[name]), None if about[jobs] is None else list(about[jobs]))


def _require_ours(file: Path, about: dict[str, Any], cluster: Cluster) -> None:
    if about["format"] > keep_backups.FORMAT:
        raise RackwrightError(f"{file} is in a newer format", "upgrade rackwright")
    if about["cluster"] != cluster.name:
        cause = f"{file} is a backup of the cluster {about['cluster']!r}, not of {cluster.name}"
        raise RackwrightError(cause, "use that cluster's inventory, or another backup")


def _open_secrets(file: Path, secrets: Path, cluster: Cluster, name: str) -> tuple[Vault, bytes]:
    # Every node knows the munge key, and could sign with it.
    if name not in (protocol.SLURMS_SECRET, protocol.KUBERNETES_SECRET):
        raise KeyError(name)
    try:
        vault = Vault(cluster, secrets)
        secret = vault.get(name)
    except RackwrightError as error:
        fix = "use another backup" if "damaged" in error.cause else error.fix
        raise RackwrightError(error.cause.replace(str(secrets), str(file)), fix) from None
    # Anybody could sign with the keys that come from no secret.
    if not secret:
        raise KeyError(name)
    return vault, secret


def _authenticate(outer: tarfile.TarFile, about: dict[str, Any], secret: bytes, work: Path) -> None:
    signed = (work / "about.json").read_bytes()
    expected = hmac.new(keys.hmac_key(secret).encode(), signed, "sha256").hexdigest()
    if not hmac.compare_digest(_extract(outer, "about.hmac", work).read_bytes(), expected.encode()):
        raise ValueError("about.json was changed")
    _extract(outer, "payload.age", work)
    for name in (SECRETS_FILE, "payload.age"):
        if keep_backups.digest(work / name) != about["sha256"][name]:
            raise ValueError(f"{name} was changed")


def _extract(outer: tarfile.TarFile, name: str, work: Path) -> Path:
    if (source := outer.extractfile(name)) is None:
        raise KeyError(name)
    with source, (work / name).open("wb") as target:
        shutil.copyfileobj(source, target)
    return work / name
