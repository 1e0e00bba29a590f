"""The programs that the lab needs on its host."""

import os
import platform
import shutil
import subprocess
from pathlib import Path

from rackwright.common.errors import RackwrightError

_PACKAGES = {
    "qemu-system-x86_64": "qemu-system-x86",
    "qemu-img": "qemu-utils",
    "mmdebstrap": "mmdebstrap",
    "apt-ftparchive": "apt-utils",
    "mke2fs": "e2fsprogs",
    "mkfs.xfs": "xfsprogs",
    "ip": "iproute2",
    "ssh": "openssh-client",
    "openssl": "openssl",
    "unshare": "util-linux",
}
KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


def require(install: bool = False, also: dict[str, str] | None = None) -> None:
    """Refuses a host that cannot run a lab. With ``install``, missing packages are installed.

    ``also`` gives further programs, each with its package.
    """
    if os.geteuid() != 0:
        raise RackwrightError(
            "the lab needs root, to build images and to make its network namespace", "use sudo"
        )
    if platform.machine() != "x86_64" or not shutil.which("apt-get"):
        raise RackwrightError(
            "the lab runs on Debian or Ubuntu on x86-64", "elsewhere, use the Vagrantfile"
        )
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    wanted = _PACKAGES | (also or {})
    missing = [package for program, package in wanted.items() if not shutil.which(program)]
    if not KEYRING.exists():
        missing.append("debian-archive-keyring")
    if missing and not install:
        raise RackwrightError(
            f"the lab needs the packages {' '.join(missing)}", "run `rackwright lab prepare INV`"
        )
    if missing:
        run("apt-get", "update")
        run("apt-get", "install", "--yes", "--no-install-recommends", *missing)


def apt_proxies() -> str:
    """The host's apt proxies, as lines of apt.conf."""
    return run("apt-config", "dump", "Acquire::http::Proxy", "Acquire::https::Proxy")


def run(*argv: str | Path, stdin: str = "", cwd: Path | None = None, **variables: str) -> str:
    """Runs a program and returns its output. ``variables`` are added to its environment."""
    environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive", "LC_ALL": "C", **variables}
    done = subprocess.run(
        argv,
        input=stdin,
        cwd=cwd,
        env=environment,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if done.returncode:
        said = "\n".join((done.stdout + done.stderr).strip().splitlines()[-15:])
        raise RackwrightError(f"{argv[0]} failed:\n{said}", "mend that, and try again")
    return done.stdout
