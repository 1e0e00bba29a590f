"""The apt repository that the lab's host serves. It is filled from the host's own Debian mirror."""

import shutil
import tempfile
from collections.abc import Collection
from pathlib import Path

from rackwright.lab import tools
from rackwright.model.systems import System

_DEFAULT_MIRROR = "http://deb.debian.org/debian"
# The file in a repository that lists the packages which were asked for.
_REQUESTED = "requested"
# The file that lists those which the mirror turned out not to have.
_UNKNOWN = "unknown"


def mirror() -> list[str]:
    """The Debian mirror that this host uses, as an argument list for mmdebstrap.

    The list is empty if the host has none, and mmdebstrap then picks its own default.
    """
    query = ("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian")
    urls = tools.run(*query).split()
    if not urls:
        # apt knows a source's label only once it has fetched the source's index.
        tools.run("apt-get", "update")
        urls = tools.run(*query).split()
    return urls[:1]


def requested(folder: Path) -> set[str]:
    """The packages that a repository was asked for, without their dependencies."""
    record = folder / _REQUESTED
    return set(record.read_text(encoding="utf-8").split()) if record.exists() else set()


def unknown(folder: Path, system: System, installed: Path, names: Collection[str]) -> set[str]:
    """Those of the names that the mirror has no package of. Each is looked up only once."""
    record = folder / _UNKNOWN
    lacking = set(record.read_text(encoding="utf-8").split()) if record.exists() else set()
    if new := set(names) - requested(folder) - lacking:
        with tempfile.TemporaryDirectory() as work:
            config = str(apt_config(Path(work), system, installed, folder))
            tools.run("apt-get", "update", "--error-on=any", APT_CONFIG=config)
            offers = tools.run("apt-cache", "madison", "--", *new, APT_CONFIG=config)
        lacking |= new - {line.partition("|")[0].strip() for line in offers.splitlines()}
        record.write_text("\n".join(sorted(lacking)), encoding="utf-8")
    return lacking & set(names)


def add(folder: Path, system: System, installed: Path, names: Collection[str]) -> None:
    """Downloads packages, and all that they need on a guest whose dpkg status is ``installed``."""
    with tempfile.TemporaryDirectory() as work:
        config = str(apt_config(Path(work), system, installed, folder))
        tools.run("apt-get", "update", "--error-on=any", APT_CONFIG=config)
        download = ("install", "--yes", "--download-only", "--no-install-recommends")
        tools.run("apt-get", *download, "--", *names, APT_CONFIG=config)
    index = tools.run("apt-ftparchive", "packages", ".", cwd=folder)
    (folder / "Packages").write_text(index, encoding="utf-8")
    everything = sorted(requested(folder).union(names))
    (folder / _REQUESTED).write_text("\n".join(everything), encoding="utf-8")


def copy(source: Path, target: Path) -> None:
    """Gives a lab a repository of its own to add to. The packages are only linked."""
    target.mkdir()
    for package in source.glob("*.deb"):
        (target / package.name).symlink_to(package)
    for name in ("Packages", _REQUESTED):
        shutil.copy(source / name, target)


def apt_config(work: Path, system: System, installed: Path, archives: Path) -> Path:
    """Writes an apt.conf for the guests' system, which takes only the proxy from the host's."""
    for name in ("apt.conf.d", "preferences.d", "sources.list.d", "lists/partial"):
        (work / name).mkdir(parents=True)
    (archives / "partial").mkdir(exist_ok=True)
    url = next(iter(mirror()), _DEFAULT_MIRROR)
    # apt takes from backports only what the release itself lacks.
    suites = (system.codename, f"{system.codename}-backports")
    sources = "".join(f"deb [signed-by={tools.KEYRING}] {url} {suite} main\n" for suite in suites)
    (work / "sources.list").write_text(sources, encoding="utf-8")
    settings = {
        "Dir::Etc": work,
        "Dir::State": work,
        "Dir::State::status": installed,
        "Dir::Cache": work,
        "Dir::Cache::archives": archives,
        "Acquire::Languages": "none",
        "APT::Sandbox::User": "root",
    }
    text = "".join(f'{key} "{value}";\n' for key, value in settings.items()) + tools.apt_proxies()
    (work / "apt.conf").write_text(text, encoding="utf-8")
    return work / "apt.conf"
