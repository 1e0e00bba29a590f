"""Opens a backup on the admin's machine, and proves it whole before any node is touched."""

import hmac
import json
import shutil
import tarfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rackwright.errors import RackwrightError
from rackwright.model import Cluster
from rackwright.recovery import agreed
from rackwright.vault import FILE_NAME, Vault


@dataclass(frozen=True)
class Archive:
    made: str
    slurm: str
    running_jobs: list[str]
    secrets: Vault
    key: str
    payload: Path

    def __repr__(self) -> str:
        return f"Archive({self.made})"


def unpack(file: Path, cluster: Cluster, work: Path) -> Archive:
    damaged = RackwrightError(f"{file} is not a whole backup", "use another backup")
    try:
        with tarfile.open(file, "r:") as outer:
            about: dict[str, Any] = json.loads(_extract(outer, "about.json", work).read_bytes())
            if about["format"] != agreed.FORMAT:
                raise RackwrightError(f"{file} is in a newer format", "upgrade rackwright")
            secrets, payload = _extract(outer, FILE_NAME, work), _extract(outer, "payload", work)
        facts = (str(about["made"]), str(about["slurm"]), list(about["running_jobs"]))
        owner, signature = about["cluster"], about["hmac"]
    except (tarfile.TarError, KeyError, TypeError, ValueError):
        raise damaged from None
    if owner != cluster.name:
        cause = f"{file} is a backup of the cluster {owner!r}, not of {cluster.name}"
        raise RackwrightError(cause, "use that cluster's inventory, or another backup")
    try:
        vault = Vault(cluster, secrets)
        key = agreed.key_from(vault.get(agreed.SECRET) or b"")
    except RackwrightError as error:
        fix = damaged.fix if "damaged" in error.cause else error.fix
        raise RackwrightError(error.cause.replace(str(secrets), str(file)), fix) from None
    found = hmac.new(key.encode(), digestmod="sha256")
    with payload.open("rb") as stream:
        while chunk := stream.read(2**20):
            found.update(chunk)
    if found.hexdigest() != signature:
        raise damaged
    return Archive(*facts, vault, key, payload)


def _extract(outer: tarfile.TarFile, name: str, work: Path) -> Path:
    if (source := outer.extractfile(name)) is None:
        raise KeyError(name)
    with source, (work / name).open("wb") as target:
        shutil.copyfileobj(source, target)
    return work / name
