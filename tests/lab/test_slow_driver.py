"""The role installs Debian's real DKMS driver, through pyinfra, into a native chroot of the image.

Stand-ins: `uname -r` names the guest's kernel, systemctl only keeps notes, and sysfs shows a T4.
The module is built, and cannot be loaded.
"""

import re
import socket
import subprocess
from pathlib import Path

import pytest

from rackwright.lab import image, tools
from rackwright.model.systems import SYSTEMS
from tests.lab.driver import summaries
from tests.support import eventually, new_key, rackwright_json, run, save

pytestmark = [pytest.mark.lab, pytest.mark.slow]


class Chroot:
    def __init__(self, work, port):
        self.work = work
        (work / "ssh_config").write_text(
            f"Host *\n HostName 127.0.0.1\n Port {port}\n User root\n IdentityFile {work}/key\n"
            f" UserKnownHostsFile {work}/known_hosts\n StrictHostKeyChecking accept-new\n"
        )
        node = {"names": "gpu01", "roles": ["head", "compute"], "gpus": {"model": "t4"}}
        site = {"name": "a", "nodes": [node], "ssh": {"config": "ssh_config"}}
        save(work, site | {"nvidia": {"module": "open"}})

    def run(self, command, status=0):
        return run("ssh", "-F", self.work / "ssh_config", "gpu01", command, status=status)

    def rackwright(self, *command, status=0):
        return rackwright_json(*command, self.work, "--only", "nvidia", status=status)

    def module_facts(self, kernel):
        return self.run(
            f"modinfo /lib/modules/{kernel}/updates/dkms/nvidia-current-open.ko*"
        ).stdout


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    work = tmp_path_factory.mktemp("driver")
    disk = image.ensure(SYSTEMS["debian-13"], set(), print).disk(bare=True)
    (work / "key.pub").write_text(new_key(work / "key"))
    (work / "proxy.conf").write_text(tools.run("apt-config", "dump", "Acquire::http::Proxy"))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    private = ["unshare", "--mount", "--uts", "--ipc", "--pid", "--fork", "--kill-child"]
    script = Path(__file__).with_name("sshd_in_chroot.sh")
    with subprocess.Popen([*private, "sh", script, disk, work, str(port), *image.mirror()]) as sshd:
        try:
            chroot = Chroot(work, port)
            eventually("sshd", lambda: chroot.run("true", None).returncode == 0, 60)
            yield chroot
        finally:
            sshd.kill()
    run("rm", "-rf", work / "upper")


def test_the_driver_is_built_for_the_guests_kernel_and_held(node):
    kernel = node.run("uname -r").stdout.strip()
    node.rackwright("deploy", "--yes")
    facts = node.module_facts(kernel)
    assert re.search(r"(?m)^version: +550\.", facts)
    assert re.search(rf"(?m)^vermagic: +{re.escape(kernel)} ", facts)
    assert node.rackwright("deploy", "--yes")["changes"] == 0

    held = node.run("apt-mark showhold").stdout.split()
    assert {"nvidia-open-kernel-dkms", "libnvidia-ml1", "libcuda1", "nvidia-smi"} <= set(held)
    node.run("dpkg -s linux-headers-cloud-amd64")  # brings the headers of later kernels
    node.run("modprobe --showconfig | grep -x 'blacklist nouveau'")
    node.run("test -e /usr/lib/systemd/system/nvidia-persistenced.service")


def test_a_second_kernel_gets_the_driver_even_if_it_is_not_the_newest(node):
    first = node.run("uname -r").stdout.strip()
    offered = node.run("apt-cache search --names-only '^linux-image-6.*-cloud-amd64$'").stdout
    others = sorted(set(re.findall(r"(?m)^linux-image-(\S+)", offered)) - {first})
    if not others:
        pytest.skip("the mirror has only one kernel")
    second = others[-1]
    node.run(f"INITRD=No apt-get -qq install linux-image-{second}; echo {second} >/etc/kernel-name")

    done = summaries(node.rackwright("deploy", "--yes"), "gpu01")
    assert f"install linux-headers-{second}" in done
    assert re.search(rf"(?m)^vermagic: +{re.escape(second)} ", node.module_facts(second))
    assert re.search(r"(?m)^version: +550\.", node.module_facts(first))


def test_a_deploy_fails_if_no_module_was_built(node):
    node.run("rm /lib/modules/$(uname -r)/updates/dkms/*; ln -s /bin/false /usr/local/sbin/dkms")
    error = node.rackwright("deploy", "--yes", status=1)["hosts"]["gpu01"]["error"]
    assert "DKMS built no NVIDIA module for kernel" in error


def test_a_runfile_install_is_a_blocker(node):
    node.run("touch /usr/bin/nvidia-uninstall")
    (blocker,) = node.rackwright("plan", status=1)["hosts"]["gpu01"]["blockers"]
    assert "runfile" in blocker["cause"]
