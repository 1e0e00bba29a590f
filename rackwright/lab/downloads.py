"""Files that a site's nodes download by checksum. The lab's host fetches and serves them."""

import shutil
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from rackwright.common.errors import RackwrightError
from rackwright.lab import places, tools
from rackwright.rolekit.installing import sha256_of
from rackwright.rolekit.templates import shipped


@dataclass(frozen=True)
class Download:
    """A file at ``url``, which the guests get from the lab's host at ``served_as``."""

    url: str
    sha256: str
    served_as: str


def serve(downloads: Iterable[Download], folder: Path, progress: Callable[[str], None]) -> None:
    """Puts the files into the folder that the lab's host serves."""
    for download in downloads:
        cached, served = _fetch(download, progress), folder / download.served_as
        served.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(cached, served)


def _fetch(download: Download, progress: Callable[[str], None]) -> Path:
    """The file in the cache. It is fetched unless it is there with the right checksum."""
    cached = places.download_cache() / download.sha256
    if cached.is_file() and sha256_of(cached) == download.sha256:
        return cached
    progress(f"fetching {download.url}, once")
    receive = (sys.executable, "-I", "-c", shipped("receive.py"))
    try:
        tools.run(*receive, cached, download.sha256, download.url)
    except RackwrightError as error:
        raise RackwrightError(
            error.cause.splitlines()[-1],
            f"fetch that file elsewhere and save it as {cached}; "
            "or name a mirror in the inventory that this machine can reach",
        ) from error
    return cached
