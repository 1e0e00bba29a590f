"""A guest's initramfs, which holds only the driver of its system disk.

Debian's cloud kernel could boot from NVMe with none, but QEMU cannot save a guest that has an
NVMe disk. Debian's own initramfs would start udev, which takes long under emulation.
"""

import shutil
import tempfile
from pathlib import Path

from rackwright.lab import places, repository, tools
from rackwright.model.systems import System

INIT = "init.sh"


def build(system: System, root: Path, target: Path) -> None:
    """``root`` is the guests' system, with its kernel installed."""
    with tempfile.TemporaryDirectory() as name:
        work, tree = Path(name), Path(name) / "tree"
        for folder in ("dev", "root", "modules"):
            (tree / folder).mkdir(parents=True)
        shutil.copy(_fetch_busybox(system, root, work), tree / "busybox")
        shutil.copy(places.GUEST_FILES / INIT, tree / "init")
        (tree / "init").chmod(0o755)
        for number, module in enumerate(_disk_modules(root)):
            shutil.copy(module, tree / "modules" / f"{number:02}-{module.name}")
        pack = 'find . | ./busybox cpio -o -H newc >"$0"'
        tools.run("sh", "-c", pack, target, cwd=tree)


def _fetch_busybox(system: System, root: Path, work: Path) -> Path:
    repository.add(work, system, root / "var/lib/dpkg/status", ["busybox-static"])
    tools.run("dpkg-deb", "--extract", *work.glob("busybox-static_*.deb"), work / "unpacked")
    return next((work / "unpacked").glob("**/bin/busybox"))


def _disk_modules(root: Path) -> list[Path]:
    """In the order in which they have to be loaded."""
    kernel = max((root / "lib/modules").iterdir()).name
    query = ("modprobe", "--set-version", kernel, "--show-depends", "--all")
    lines = tools.run("chroot", root, *query, "virtio_pci", "virtio_blk").splitlines()
    paths = [line.split()[1] for line in lines if line.startswith("insmod ")]
    return [root / path.lstrip("/") for path in dict.fromkeys(paths)]
