"""Pushes an image that holds only this node's shell to the site's registry: REGISTRY LOGINS."""

import base64
import gzip
import hashlib
import io
import json
import platform
import re
import subprocess
import sys
import tarfile
import urllib.request
from pathlib import Path

REPOSITORY = "rackwright/check"
MEDIA = "application/vnd.docker"


def layer() -> bytes:
    """The image's only layer: a tar file of /bin/sh, its libraries and a few empty folders."""
    libraries = re.findall(r"/\S+", subprocess.check_output(["ldd", "/bin/sh"], text=True))
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", dereference=True) as archive:
        for folder in ("dev", "etc", "proc", "root", "sys", "tmp", "var", "var/lock", "var/run"):
            archive.add("/usr", folder, recursive=False)
        for path in ["/bin/sh", *libraries]:
            archive.add(path)
    return buffer.getvalue()


def digest(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def push(registry: str, logins: Path) -> None:
    # The file is in netrc's format: machine HOST login USER password PASSWORD.
    _, _, _, user, _, password = logins.read_text().split()[:6]
    login = base64.b64encode(f"{user}:{password}".encode()).decode()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    base = f"https://{registry}/v2/{REPOSITORY}"

    def send(method: str, url: str, data: bytes, kind: str = "application/octet-stream") -> str:
        headers = {"Authorization": f"Basic {login}", "Content-Type": kind}
        request = urllib.request.Request(url, data, headers, method=method)
        with direct.open(request, timeout=60) as reply:
            return str(reply.headers["Location"])

    def upload(data: bytes, kind: str) -> dict[str, object]:
        location = send("POST", f"{base}/blobs/uploads/", b"")
        send("PUT", f"{location}&digest={digest(data)}", data)
        return {"mediaType": f"{MEDIA}.{kind}", "size": len(data), "digest": digest(data)}

    files = layer()
    config = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "os": "linux",
        "config": {"Env": ["PATH=/usr/bin:/bin"], "Cmd": ["sh"]},
        "history": [{"created": "2020-01-01T00:00:00Z"}],
        "rootfs": {"type": "layers", "diff_ids": [digest(files)]},
    }
    kind = f"{MEDIA}.distribution.manifest.v2+json"
    manifest = {
        "schemaVersion": 2,
        "mediaType": kind,
        "config": upload(json.dumps(config).encode(), "container.image.v1+json"),
        "layers": [upload(gzip.compress(files, 1, mtime=0), "image.rootfs.diff.tar.gzip")],
    }
    send("PUT", f"{base}/manifests/latest", json.dumps(manifest).encode(), kind)


if __name__ == "__main__":
    push(sys.argv[1], Path(sys.argv[2]))
