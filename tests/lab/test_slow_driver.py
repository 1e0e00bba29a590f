"""The role installs Debian's real DKMS driver, through pyinfra, into a native chroot of the image.

Stand-ins: `uname -r` names the guest's kernel, systemctl only keeps notes, and sysfs shows a T4.
The module is built, and cannot be loaded.
"""

import re

import pytest
import yaml

from tests.lab.chroot import chroot
from tests.lab.driver import summaries

pytestmark = [pytest.mark.lab, pytest.mark.slow]


@pytest.fixture(params=["debian-13", "debian-12"])
def node(request, tmp_path):
    with chroot(tmp_path, request.param, bare=True) as node:
        node.describe({"model": "t4"}, os=request.param)
        node.rackwright("deploy", "--yes")
        yield node


def module_facts(node, kernel):
    return node.run(f"modinfo /lib/modules/{kernel}/updates/dkms/nvidia-current.ko*").stdout


def test_the_driver_is_built_for_the_guests_kernel_and_held_and_its_loss_is_noticed(node):
    kernel = node.run("uname -r").stdout.strip()
    facts = module_facts(node, kernel)
    assert re.search(r"(?m)^version: +5(35|50)\.", facts)
    assert re.search(rf"(?m)^vermagic: +{re.escape(kernel)} ", facts)
    assert node.rackwright("deploy", "--yes")["changes"] == 0

    held = node.run("apt-mark showhold").stdout.split()
    assert {"nvidia-kernel-dkms", "libnvidia-ml1", "libcuda1", "nvidia-smi"} <= set(held)
    node.run("dpkg -s linux-headers-cloud-amd64")  # brings the headers of later kernels
    node.run("modprobe --showconfig | grep -x 'blacklist nouveau'")
    node.run("test -e /lib/systemd/system/nvidia-persistenced.service")

    node.run("rm /lib/modules/$(uname -r)/updates/dkms/*; ln -s /bin/false /usr/local/sbin/dkms")
    error = node.rackwright("deploy", "--yes", status=1)["hosts"]["gpu01"]["error"]
    assert "DKMS built no NVIDIA module for kernel" in error

    node.run("touch /usr/bin/nvidia-uninstall")
    (blocker,) = node.rackwright("plan", status=1)["hosts"]["gpu01"]["blockers"]
    assert "runfile" in blocker["cause"]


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
    assert re.search(rf"(?m)^vermagic: +{re.escape(second)} ", module_facts(node, second))
    assert re.search(r"(?m)^version: +5(35|50)\.", module_facts(node, first))


def test_another_branch_replaces_the_driver(node):
    system = yaml.safe_load((node.work / "cluster.yaml").read_text())["os"]
    branch = {"debian-13": 535, "debian-12": 470}[system]
    node.describe({"model": "t4"}, os=system, nvidia={"branch": branch})
    (blocker,) = node.rackwright("plan", status=1)["hosts"]["gpu01"]["blockers"]
    assert blocker["cause"].endswith(f"is installed, and the inventory means branch {branch}")
    node.upgrade_packages("driver", str(branch), "closed")
    node.rackwright("deploy", "--yes")
    versions = node.run("modinfo -F version /lib/modules/$(uname -r)/updates/dkms/*").stdout
    assert {version[:3] for version in versions.split()} == {str(branch)}
    assert node.rackwright("deploy", "--yes")["changes"] == 0
