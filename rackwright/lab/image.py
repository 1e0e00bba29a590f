"""Builds a system's disks once, natively, and caches them.

One build gives a bare disk, a disk with the packages already installed, and a repository from
which a bare guest can install them.
"""

import fcntl
import hashlib
import shlex
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from rackwright.lab import places, tools
from rackwright.model.systems import System

BASE_PACKAGES = (
    *("linux-image-cloud-amd64", "systemd-sysv", "udev", "dbus", "kmod", "iproute2", "procps"),
    *("openssh-server", "sudo", "python3", "netbase"),
)
# Always there, so that most inventories share one image.
STANDARD_PACKAGES = (
    *("chrony", "mariadb", "munge", "nfs-client", "nfs-server", "sudo"),
    *("slurm-client", "slurmctld", "slurmd", "slurmdbd"),
    *("acl", "e2fsprogs", "xfsprogs"),
)
_RECIPE = ("prepare-root.sh", "preinstall.sh", "lab-guest.service", "lab-guest.sh")


@dataclass(frozen=True)
class Image:
    folder: Path

    @property
    def kernel(self) -> Path:
        return self.folder / "vmlinuz"

    @property
    def repository(self) -> Path:
        return self.folder / "repository"

    def disk(self, bare: bool) -> Path:
        return self.folder / ("bare.raw" if bare else "preinstalled.raw")


def ensure(system: System, extra_packages: set[str], progress: Callable[[str], None]) -> Image:
    standard = [system.package_names(name) for name in STANDARD_PACKAGES]
    packages = sorted(extra_packages.union(*standard))
    recipe = [(places.GUEST_FILES / name).read_text() for name in _RECIPE]

    def build(folder: Path) -> None:
        progress(f"building the {system.name} image, once, in {folder.parent}")
        _build(system, packages, Image(folder))

    return Image(cached(system.name, (BASE_PACKAGES, packages, recipe), build))


def cached(name: str, ingredients: object, build: Callable[[Path], None]) -> Path:
    digest = hashlib.sha256(repr(ingredients).encode()).hexdigest()
    folder = places.image_cache() / f"{name}-{digest[:12]}"
    if folder.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (folder.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            unfinished = folder.with_name("unfinished")
            shutil.rmtree(unfinished, ignore_errors=True)
            try:
                build(unfinished)
                unfinished.rename(folder)
            finally:
                shutil.rmtree(unfinished, ignore_errors=True)
    return folder


def bootstrap(codename: str, root: Path, packages: Iterable[str], *options: str) -> None:
    proxies = tools.run("apt-config", "dump", "Acquire::http::Proxy", "Acquire::https::Proxy")
    _isolated(
        # The guest's kernel finds its NVMe disk without an initramfs.
        *("env", "INITRD=No", "mmdebstrap", "--mode=root", "--variant=minbase"),
        f"--keyring={tools.KEYRING}",
        f"--include={','.join(packages)}",
        *(f"--aptopt={line}" for line in proxies.splitlines()),
        "--dpkgopt=force-unsafe-io",
        *(f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("doc", "locale", "info")),
        *(*options, codename, str(root), *mirror()),
    )


def _build(system: System, packages: list[str], image: Image) -> None:
    (image.repository / "partial").mkdir(parents=True)
    root = image.folder / "root"
    download = ["apt-get", "--yes", "--download-only", "install", *packages]
    download += ["-o", f"Dir::Cache::archives={image.repository}", "-o", "APT::Sandbox::User=root"]
    hook = f"--customize-hook=APT_CONFIG=$MMDEBSTRAP_APT_CONFIG {shlex.join(download)}"
    bootstrap(system.codename, root, BASE_PACKAGES, *_backports(system, packages), hook)
    index = tools.run("apt-ftparchive", "packages", ".", cwd=image.repository)
    (image.repository / "Packages").write_text(index)
    shutil.copy(max((root / "boot").glob("vmlinuz-*")), image.kernel)

    source = f"deb [trusted=yes] http://{places.HOST_ADDRESS}/{system.name} ./"
    _isolated("sh", places.GUEST_FILES / "prepare-root.sh", root, places.INSTALLER, source)
    _make_disk(root, image.disk(bare=True))
    _isolated("--net", "sh", places.GUEST_FILES / "preinstall.sh", root, image.repository)
    _make_disk(root, image.disk(bare=False))
    shutil.rmtree(root)


def _backports(system: System, packages: list[str]) -> list[str]:
    """apt takes from there only what the release itself lacks."""
    if "cockpit-files" not in packages:
        return []
    copy = (
        f"sed -n '1s/ {system.codename} / {system.codename}-backports /p' $1/etc/apt/sources.list"
    )
    return [f"--setup-hook={copy} >$1/etc/apt/sources.list.d/backports.list"]


def _isolated(*argv: str | Path) -> None:
    """In namespaces of its own, so no mount or daemon outlives it, even after a crash."""
    tools.run(
        "unshare", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc", *argv
    )


def _make_disk(root: Path, disk: Path) -> None:
    tools.run("mke2fs", "-q", "-t", "ext4", "-E", "lazy_itable_init=0", "-d", root, disk, "8G")


def mirror() -> list[str]:
    """The Debian mirror that this host uses. With none, mmdebstrap picks its own default."""
    query = ("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian")
    if not tools.run(*query):
        tools.run("apt-get", "update")
    return tools.run(*query).split()[:1]
