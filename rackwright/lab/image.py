"""Builds a system's disks once, natively, and caches them.

One build gives a bare disk with a stock Debian, a second disk that also has the inventory's
packages, and a repository from which a bare guest can install them.
"""

import fcntl
import hashlib
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from rackwright.lab import initramfs, places, repository, tools
from rackwright.model.systems import System

BASE_PACKAGES = (
    *("linux-image-cloud-amd64", "systemd-sysv", "udev", "dbus", "kmod", "iproute2", "procps"),
    *("openssh-server", "sudo", "python3", "netbase"),
    # Debian's installer or its cloud image leaves these running, so a first deploy meets them.
    *("systemd-timesyncd", "cloud-init", "needrestart", "unattended-upgrades", "apparmor"),
    "libpam-systemd",
)
# Installing these would replace the stock time daemon, or edit nsswitch.conf and PAM's files.
LEFT_TO_THE_DEPLOY = ("chrony", "sssd")
# Every image has these, so that most inventories can share one image.
STANDARD_PACKAGES = (
    *("chrony", "mariadb", "munge", "nfs-client", "nfs-server", "sudo"),
    *("slurm-client", "slurmctld", "slurmd", "slurmdbd"),
    *("acl", "e2fsprogs", "xfsprogs", "logrotate", "less", "rsync", "tar", "python-venv"),
)
_RECIPE = ("prepare-root.sh", "preinstall.sh", "lab-guest.service", "lab-guest.sh", "user-data")


@dataclass(frozen=True)
class Image:
    """The files of one built image, in their folder."""

    folder: Path

    @property
    def kernel(self) -> Path:
        return self.folder / "vmlinuz"

    @property
    def initramfs(self) -> Path:
        return self.folder / "initramfs"

    @property
    def repository(self) -> Path:
        return self.folder / "repository"

    @property
    def stock_packages(self) -> Path:
        """dpkg's status file, as it is on the bare disk."""
        return self.folder / "status"

    def disk(self, bare: bool) -> Path:
        return self.folder / ("bare.raw" if bare else "preinstalled.raw")


def ensure(system: System, extra_packages: set[str], progress: Callable[[str], None]) -> Image:
    """The image of a system with these packages. It is built if the cache does not have it."""
    standard = [system.package_names(name) for name in STANDARD_PACKAGES]
    packages = sorted(extra_packages.union(*standard))
    recipe = [(places.GUEST_FILES / name).read_text(encoding="utf-8") for name in _RECIPE]
    recipe.append((places.GUEST_FILES / initramfs.INIT).read_text(encoding="utf-8"))

    def build(folder: Path) -> None:
        progress(f"building the {system.name} image, once, in {folder.parent}")
        _build(system, packages, Image(folder))

    return Image(cached(system.name, (BASE_PACKAGES, LEFT_TO_THE_DEPLOY, packages, recipe), build))


def cached(name: str, ingredients: object, build: Callable[[Path], None]) -> Path:
    """The cache's folder for these ingredients. If it is missing, ``build`` makes it."""
    digest = hashlib.sha256(repr(ingredients).encode()).hexdigest()
    folder = places.image_cache() / f"{name}-{digest[:12]}"
    if folder.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (folder.parent / "lock").open("w", encoding="utf-8") as lock:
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
    """Installs a minimal Debian with these packages into the folder ``root``."""
    _isolated(
        # Guests boot with the lab's own initramfs.
        *("env", "INITRD=No", "mmdebstrap", "--mode=root", "--variant=minbase"),
        f"--keyring={tools.KEYRING}",
        f"--include={','.join(packages)}",
        *(f"--aptopt={line}" for line in tools.apt_proxies().splitlines()),
        "--dpkgopt=force-unsafe-io",
        *(f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("doc", "locale", "info")),
        *(*options, codename, str(root), *repository.mirror()),
    )


def _build(system: System, packages: list[str], image: Image) -> None:
    root = image.folder / "root"
    image.repository.mkdir(parents=True)
    bootstrap(system.codename, root, BASE_PACKAGES)
    shutil.copy(max((root / "boot").glob("vmlinuz-*")), image.kernel)
    shutil.copy(root / "var/lib/dpkg/status", image.stock_packages)
    initramfs.build(system, root, image.initramfs)
    repository.add(image.repository, system, image.stock_packages, packages)

    source = f"deb [trusted=yes] http://{places.HOST_ADDRESS}/{system.name} ./"
    identity = (places.INSTALLER, source, places.HOST_ADDRESS)
    _isolated("sh", places.GUEST_FILES / "prepare-root.sh", root, *identity)
    _make_disk(root, image.disk(bare=True))
    withheld = {name for left in LEFT_TO_THE_DEPLOY for name in system.package_names(left)}
    early = [name for name in packages if name not in withheld]
    _isolated("--net", "sh", places.GUEST_FILES / "preinstall.sh", root, image.repository, *early)
    _make_disk(root, image.disk(bare=False))
    shutil.rmtree(root)


def _isolated(*argv: str | Path) -> None:
    """Runs a command in its own namespaces, so no mount or daemon outlives it, even in a crash."""
    tools.run(
        "unshare", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc", *argv
    )


def _make_disk(root: Path, disk: Path) -> None:
    tools.run("mke2fs", "-q", "-t", "ext4", "-E", "lazy_itable_init=0", "-d", root, disk, "8G")
