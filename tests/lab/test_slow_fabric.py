"""An NVLink 5 node takes its driver from a signed site mirror of NVIDIA's repository.

apt and the role are real. The packages are empty stand-ins, and so is modinfo.
"""

import functools
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.lab.chroot import chroot
from tests.support import run, save

pytestmark = [pytest.mark.lab, pytest.mark.slow]

DRIVER = "595.91.07"
NAMES = "nvidia-driver-pinning-595 nvidia-driver-cuda nvidia-persistenced nvidia-modprobe nvlsm"
BUILT = f"""set -e
folder=/lib/modules/$(uname -r)/updates/dkms
mkdir -p $folder && touch $folder/nvidia.ko
printf '#!/bin/sh\\n[ $2 = version ] && echo {DRIVER} || echo Dual MIT/GPL' >/usr/local/sbin/modinfo
chmod +x /usr/local/sbin/modinfo
"""


@pytest.fixture
def mirror(tmp_path):
    folder = tmp_path / "mirror/debian13/x86_64"
    folder.mkdir(parents=True)
    packages = [(name, DRIVER) for name in [*NAMES.split(), "nvidia-kernel-open-dkms"]]
    packages += [("nvidia-fabricmanager", version) for version in (DRIVER, "595.99.01")]
    for name, version in packages:
        control = f"Package: {name}\nVersion: {version}-1\nArchitecture: all\n"
        save(tmp_path / "deb/DEBIAN", f"{control}Maintainer: none\nDescription: empty\n", "control")
        run("dpkg-deb", "--build", tmp_path / "deb", folder)
    for index, arguments in (("Packages", "packages"), ("Release", "release")):
        (folder / index).write_text(run("apt-ftparchive", arguments, ".", cwd=folder).stdout)
    gpg = ("gpg", "--batch", "--homedir", tmp_path)
    run(*gpg, "--passphrase", "", "--quick-generate-key", "mirror", "ed25519")
    run(*gpg, "--clearsign", "--output", folder / "InRelease", folder / "Release")
    run(*gpg, "--export", "--output", tmp_path / "mirror.gpg")
    run("gpgconf", "--homedir", tmp_path, "--kill", "all")

    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path / "mirror")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield {"url": f"http://127.0.0.1:{server.server_port}", "key": str(tmp_path / "mirror.gpg")}
        server.shutdown()


def test_fabric_manager_is_installed_and_held_at_the_drivers_version(tmp_path_factory, mirror):
    with chroot(tmp_path_factory.mktemp("fabric"), "debian-13", bare=True) as node:
        node.describe({"model": "b200", "count": 8}, nvidia={"mirror": mirror})
        node.run(BUILT)
        version = "dpkg-query -W -f '${Version}' nvidia-fabricmanager"
        node.rackwright("deploy", "--yes")
        assert node.run(version).stdout == f"{DRIVER}-1"
        node.run("dpkg -s nvlsm infiniband-diags")
        assert "Inst nvidia" not in node.run("apt-get --simulate upgrade").stdout
        assert node.rackwright("deploy", "--yes")["changes"] == 0

        node.run(
            "apt-get -qq --allow-change-held-packages install nvidia-fabricmanager=595.99.01-1"
        )
        node.rackwright("deploy", "--yes")
        assert node.run(version).stdout == f"{DRIVER}-1"
        assert "nvidia-fabricmanager" in node.run("apt-mark showhold").stdout

        # Within the branch, the held packages move on together, and the next deploy holds them.
        node.upgrade_packages("driver", "595", "open")
        assert node.run(version).stdout == "595.99.01-1"
        node.rackwright("deploy", "--yes")
        assert "nvidia-fabricmanager" in node.run("apt-mark showhold").stdout
