"""Kubernetes for a lab with no way out: conda-forge's programs, and images made of them here."""

import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rackwright.common.errors import RackwrightError
from rackwright.lab import image, oci, places, tools
from rackwright.model import Cluster
from rackwright.model.kubernetes import Binaries, Kubernetes
from rackwright.rolekit.installing import sha256_of

_VERSION = "1.34"
_FROM_CONDA = (f"kubernetes={_VERSION}", "coredns")
_FROM_DEBIAN = ("busybox-static", "etcd-server", "nftables", "python3-grpcio", "netbase")
_REGISTRIES = ("registry.k8s.io", "nvcr.io", "docker.io")
_HOST = f"http://{places.HOST_ADDRESS}"
_PAUSE = ["sh", "-c", "trap exit TERM; sleep inf & wait"]
_PLUGIN = Kubernetes().device_plugin
# kubeadm writes the flags of etcd 3.6, and Debian has 3.5.
_ETCD = """#!/bin/sh
for flag; do
    shift
    case $flag in --feature-gates=* | --watch-progress-*) ;; *) set -- "$@" "$flag" ;; esac
done
exec /usr/bin/etcd "$@"
"""
# Likewise, conda-forge's CoreDNS is older than one line of kubeadm's configuration.
_COREDNS = """#!/bin/sh
grep -v '^ *disable ' "$2" >/dev/shm/Corefile && exec coredns -conf /dev/shm/Corefile
"""


def scale(cluster: Cluster, inventory: dict[str, Any]) -> Iterator[str]:
    """Edits the inventory, and yields a line for each stand-in."""
    if not cluster.pod_nodes:
        inventory.pop("kubernetes", None)
        return
    inventory["kubernetes"] = {
        "version": _VERSION,
        "image_mirrors": dict.fromkeys(_REGISTRIES, _HOST),
        "reissued": cluster.section(Kubernetes).reissued,
    }
    inventory["containers"] = (inventory.get("containers") or {}) | {"toolkit": "external"}
    yield f"Kubernetes {_VERSION} is conda-forge's; of public images, there is only busybox"
    yield "NVIDIA's device plugin and runtime are simulated"


def supply(inventory: dict[str, Any], progress: Callable[[str], None]) -> None:
    """Adds the programs to a scaled-down inventory. They have to exist, for their checksums."""
    if any("scheduler" in group for group in inventory["nodes"]):
        programs = ensure(progress) / "programs"
        inventory["kubernetes"]["binaries"] = {
            name: {"url": f"{_HOST}/programs/{name}", "sha256": sha256_of(programs / name)}
            for name in Binaries.model_fields
        }


def serve(folder: Path) -> None:
    """Links them into the folder that the lab's host serves."""
    built = ensure(lambda _: None)
    (folder / "programs").symlink_to(built / "programs")
    (folder / "v2").mkdir()
    for name in (built / "v2").iterdir():
        (folder / "v2" / name.name).symlink_to(name)


def ensure(progress: Callable[[str], None]) -> Path:
    plugin = (places.GUEST_FILES / "device-plugin").read_text(encoding="utf-8")

    recipe = [Path(file).read_text(encoding="utf-8") for file in (__file__, oci.__file__)]

    def build(folder: Path) -> None:
        if not (installer := next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)):
            cause = "a lab takes Kubernetes from conda-forge, and has nothing to fetch it with"
            raise RackwrightError(cause, "install micromamba, and put it on root's PATH")
        progress(f"building Kubernetes's images, once, in {folder.parent}")
        conda, root = folder / "conda", folder / "root"
        channel = ("--override-channels", "--channel", "conda-forge")
        tools.run(installer, "create", "--yes", "--prefix", conda, *channel, *_FROM_CONDA)
        image.bootstrap("trixie", root, _FROM_DEBIAN)
        (folder / "programs").mkdir()
        for name in Binaries.model_fields:
            shutil.copy(conda / "bin" / name, folder / "programs")
        _publish_all(folder, conda / "bin", root, plugin)
        for used in (conda, root):
            shutil.rmtree(used)

    return image.cached("kubernetes", (recipe, _PLUGIN, plugin), build)


def _publish_all(folder: Path, conda: Path, root: Path, plugin: str) -> None:
    applets = tools.run("chroot", root, "busybox", "--list").split()
    links = {f"bin/{name}": "busybox" for name in applets if name != "busybox"}
    shell = oci.layer({"bin/busybox": root / "usr/bin/busybox"}, links)
    loader = oci.layer(_with_libraries(root, "/usr/bin/true"))
    python = [f"/{path.relative_to(root)}" for path in root.glob("usr/lib/python3*")]
    extras: dict[str, dict[str, Path | str]] = {
        "etcd": _with_libraries(root, "/usr/bin/etcd") | {"usr/local/bin/etcd": _ETCD},
        "coredns": {"start": _COREDNS},
        "kube-proxy": _with_libraries(root, "/usr/sbin/nft", "/etc/protocols"),
    }
    version = tools.run(conda / "kubeadm", "version", "-o", "short").strip()
    listing = ("config", "images", "list", "--kubernetes-version", version)
    for name in tools.run(conda / "kubeadm", *listing).split():
        program = name.rpartition("/")[2].partition(":")[0]
        files = extras.get(program, {})
        if (conda / program).exists():
            files[f"usr/local/bin/{program}"] = conda / program
        entry = {"pause": _PAUSE, "coredns": ["/start"]}.get(program, [])
        oci.publish(folder, name, [shell, loader, oci.layer(files)], entry)
    files = _with_libraries(root, "/usr/bin/python3", *python) | {"plugin": plugin}
    oci.publish(folder, _PLUGIN, [oci.layer(files)], ["/plugin"])
    oci.publish(folder, "docker.io/library/busybox:latest", [shell])


def _with_libraries(root: Path, *paths: str) -> dict[str, Path | str]:
    """Files and folders of a Debian, and every library that they load."""
    tools.run("find", root / "usr/lib", "-xtype", "l", "-delete")
    each = 'find -L "$@" -type f \\( -name "*.so" -o -perm -100 \\) -exec ldd {} + 2>&-; true'
    loaded = re.findall(r"(/\S+) \(0x", tools.run("chroot", root, "sh", "-c", each, "-", *paths))
    return {path[1:]: root / path[1:] for path in sorted({*paths, *loaded})}
