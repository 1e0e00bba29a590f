"""Stores a download, or else standard input, if its checksum is right: TARGET SHA256 [URL]."""

import hashlib
import os
import sys
import urllib.request
from pathlib import Path


def receive(target: Path, sha256: str, url: str = "") -> None:
    os.umask(0o022)
    target.parent.mkdir(parents=True, exist_ok=True)
    unfinished, digest = target.with_name(f".{target.name}~"), hashlib.sha256()
    try:
        source = urllib.request.urlopen(url, timeout=60) if url else sys.stdin.buffer
        with source, unfinished.open("wb") as stream:
            while data := source.read(1 << 20):
                digest.update(data)
                stream.write(data)
        if sha256 not in ("", digest.hexdigest()):
            sys.exit(f"{url or 'the file'} has the checksum {digest.hexdigest()}, not {sha256}")
        unfinished.replace(target)
    except OSError as error:
        sys.exit(f"cannot fetch {url or target}: {error}")
    finally:
        unfinished.unlink(missing_ok=True)


if __name__ == "__main__":
    receive(Path(sys.argv[1]), *sys.argv[2:])
