"""A real Ceph beside the guests. It runs natively, in the lab's namespaces, and ends with them."""

import json
import shutil
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from rackwright.common.errors import RackwrightError
from rackwright.engine.vault import Vault
from rackwright.lab import image, places, processes, tools
from rackwright.model import Cluster

PACKAGES = ("ceph-mon", "ceph-mgr", "ceph-osd", "ceph-mds", "ceph-common", "iproute2")
DEFAULT_FILE_SYSTEM = "cephfs"
_ENTER = """
mount -t proc proc "$0/proc" && mount --rbind /dev "$0/dev" && mount --rbind /sys "$0/sys" &&
mount -t tmpfs tmpfs "$0/tmp" && mount --bind "$1" "$0/mnt" && shift && exec chroot "$0" "$@"
"""


def is_needed(cluster: Cluster) -> bool:
    return any(mount.type == "cephfs" for mount in cluster.mounts.values())


def ensure_root(progress: Callable[[str], None]) -> Path:
    """The root file system that Ceph runs in. It is built once, and cached."""

    def build(folder: Path) -> None:
        progress(f"installing Ceph, once, in {places.image_cache()}")
        image.bootstrap("trixie", folder, PACKAGES)

    return image.cached("ceph", PACKAGES, build)


def provide(cluster: Cluster, progress: Callable[[str], None]) -> None:
    """Makes what the cluster's mounts need, and puts the clients' keys among its secrets."""
    if not is_needed(cluster):
        return
    ensure_root(progress)
    folder = places.lab_folder() / "ceph"
    record = folder / "provided.json"
    if not record.exists():
        progress("starting Ceph")
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        run("create", *places.CEPH_MONITORS)
        record.write_text("[]", encoding="utf-8")
    provided, vault = json.loads(record.read_text(encoding="utf-8")), Vault(cluster)

    def once(*step: str) -> None:
        if list(step) not in provided:
            run(*step)
            # A client's new capabilities take the place of its old ones.
            provided[:] = [*(old for old in provided if old[:3] != list(step[:3])), list(step)]
            record.write_text(json.dumps(provided), encoding="utf-8")

    for client, folders in _folders_by_client(cluster).items():
        for file_system, path in folders:
            once("file-system", file_system)
            once("folder", file_system, path)
        if (secret := f"ceph_key_{client}") not in vault.names:
            vault.set(secret, run("auth", "get-or-create-key", f"client.{client}").strip().encode())
        once("auth", "caps", f"client.{client}", *_capabilities(folders, cluster.head.address))


def _folders_by_client(cluster: Cluster) -> dict[str | None, list[tuple[str, str]]]:
    """The folders that each Ceph client mounts, each as its file system and its path."""
    folders: dict[str | None, list[tuple[str, str]]] = defaultdict(list)
    for mount in cluster.mounts.values():
        if mount.type == "cephfs":
            folder = (mount.filesystem or DEFAULT_FILE_SYSTEM, mount.subpath or "/")
            folders[mount.client].append(folder)
    return folders


def _capabilities(folders: list[tuple[str, str]], head: str | None) -> tuple[str, ...]:
    """The arguments of `ceph auth caps` that give a client what docs/storage.md asks for."""
    names = sorted({file_system for file_system, _ in folders})
    scopes = [f"fsname={file_system} path={path}" for file_system, path in folders]
    return (
        *("mon", ", ".join(f"allow r fsname={name}" for name in names)),
        *("osd", ", ".join(f"allow rw tag cephfs data={name}" for name in names)),
        *("mds", ", ".join(f"allow rw {s}, allow rwp {s} network {head}/32" for s in scopes)),
    )


def run(*arguments: str) -> str:
    """Runs `ceph` with these arguments in the lab. `start` and `stop` act on Ceph's daemons
    instead.
    """
    folder = places.lab_folder()
    if not (folder / "ceph").exists():
        raise RackwrightError("this lab has no Ceph", "boot an inventory with a CephFS mount")
    script = (places.GUEST_FILES / "ceph.sh").read_text(encoding="utf-8")
    inside = ("nsenter", "--target", str(processes.supervisor(folder)), "--net", "--pid")
    enter = ("unshare", "--mount", "sh", "-c", _ENTER, ensure_root(lambda _: None), folder / "ceph")
    return tools.run(
        *inside, *enter, "timeout", "--foreground", "300", "sh", "-c", script, "-", *arguments
    )
