"""Gathers an inventory with its rosters and files, as they are on the admin's machine."""

import hashlib
import os
import socket
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from stat import S_IROTH

from pydantic import BaseModel

from rackwright.common import admin
from rackwright.common.errors import RackwrightError
from rackwright.history import git
from rackwright.history.deploys import Contents, Deploy, KeptFile
from rackwright.history.secrecy import Secrecy
from rackwright.inventory.findings import UnreadableError
from rackwright.inventory.text import read_text
from rackwright.model import Cluster
from rackwright.model.directory import Ldap
from rackwright.model.machines import Files
from rackwright.model.portal import Portal
from rackwright.model.sources import Mirror, PackageSource, Program

# Of a larger file, such as a package, only the checksum is kept.
MAX_BYTES = 2_000_000


@dataclass(frozen=True, repr=False)
class Snapshot:
    folder: Path
    # The deploy that this checkout would make.
    deploy: Deploy
    contents: Contents
    secrecy: Secrecy


def take(cluster: Cluster, command: str, secrets: Collection[str]) -> Snapshot:
    try:
        return _take(cluster, command, secrets)
    except (OSError, UnreadableError) as error:
        cause = f"{cluster.file} or one of its files can no longer be read: {error}"
        raise RackwrightError(cause, "finish editing, and run the command again") from None


def _take(cluster: Cluster, command: str, secrets: Collection[str]) -> Snapshot:
    folder = cluster.file.parent
    private = [entry for entry in cluster.section(Files).root.values() if not entry.mode & S_IROTH]
    secrecy = Secrecy(secrets, [entry.text for entry in private if entry.text])
    stored: dict[str, bytes | None] = {cluster.file.name: _inventory(cluster.file, secrecy)}
    for path in _named_files(cluster):
        stored[_name_of(path, folder)] = _unless_secret(path, secrecy, is_code=False)
    for path in _site_roles_files(cluster):
        stored.setdefault(_name_of(path, folder), _unless_secret(path, secrecy, is_code=True))
    for source in filter(None, (entry.source for entry in private)):
        stored[_name_of(cluster.local_path(source), folder)] = None

    commit = git.commit(folder)
    # A folder that is no repository yet may become one, with these very files in it.
    git_ids = git.content_ids(folder, list(stored))
    files, contents = {}, {}
    for (name, data), git_id in zip(stored.items(), git_ids or [""] * len(stored), strict=True):
        digest = "" if data is None else hashlib.sha256(data).hexdigest()
        files[name] = KeptFile(sha256_of(folder / name), digest, git_id)
        if data is not None:
            contents[digest] = data
    deploy = Deploy(
        who=admin.name_and_machine(),
        command=command,
        checkout=f"{socket.gethostname()}:{folder.resolve()}",
        commit=commit,
        has_uncommitted_edits=bool(commit) and not {*git_ids} <= git.committed_ids(folder),
        files=files,
    )
    return Snapshot(folder, deploy, contents, secrecy)


def sha256_of(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _inventory(file: Path, secrecy: Secrecy) -> bytes:
    """The file byte for byte, unless a secret has to be cut out of it."""
    text = read_text(file)
    cut = secrecy.cut_from_inventory(text)
    return file.read_bytes() if cut == text else cut.encode()


def _unless_secret(path: Path, secrecy: Secrecy, is_code: bool) -> bytes | None:
    if path.stat().st_size > MAX_BYTES:
        return None
    data = path.read_bytes()
    # Without its NULs, a file in UTF-16 shows the same words as any other.
    text = data.replace(b"\0", b"").decode(errors="replace")
    return None if (secrecy.is_in_code if is_code else secrecy.is_in_file)(text) else data


def _named_files(cluster: Cluster) -> list[Path]:
    """The files that the inventory names, but for the admin's own SSH settings and keys."""
    names: list[str | None] = [roster.file for roster in cluster.inventory.roster]
    names += [entry.source for entry in cluster.section(Files).root.values()]
    names += [cluster.section(Ldap).ca_file, cluster.section(Portal).certificate]
    names += _software_files(cluster.inventory)
    paths = [cluster.local_path(name) for name in names if name]
    return [path for path in paths if path.is_file()]


def _software_files(value: object) -> Iterator[str | None]:
    """The local packages and repository keys, in whichever section they are named."""
    if isinstance(value, Program | PackageSource):
        yield value.file
    elif isinstance(value, Mirror):
        yield value.key
    elif isinstance(value, BaseModel):
        yield from _software_files(vars(value))
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _software_files(item)


def _site_roles_files(cluster: Cluster) -> Iterator[Path]:
    for folder in map(cluster.local_path, cluster.inventory.site_roles):
        for path in sorted(folder.rglob("*")):
            parts = path.relative_to(folder).parts
            is_hidden = any(part.startswith((".", "__pycache__")) for part in parts)
            if path.is_file() and os.access(path, os.R_OK) and not is_hidden:
                yield path


def _name_of(path: Path, folder: Path) -> str:
    """The path as the inventory gives it, which is the same in every admin's checkout."""
    is_relative = path.is_relative_to(folder)
    return os.path.normpath(path.relative_to(folder) if is_relative else path)
