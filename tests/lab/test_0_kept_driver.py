"""A node that came with prebuilt, signed modules keeps them. apt and dpkg are real.

The packages are empty stand-ins with the names and dependencies of Canonical's, on a Debian root
that poses as Ubuntu. A module is a text file, which a stand-in modinfo prints.
"""

import re
import shlex

import pytest

from rackwright.api import RackwrightError, load
from rackwright.roles.nvidia.upgrading import upgrade_kept_driver
from tests.lab.chroot import chroot
from tests.lab.debs import publisher
from tests.lab.driver import summaries

pytestmark = [pytest.mark.lab, pytest.mark.slow]

OLD, NEW = "570.86.15", "570.172.08"
MODINFO = '#!/bin/sh\n[ $2 = version ] && cat "$3" || echo Dual MIT/GPL\n'
AS_UBUNTU = """set -e
rm -rf /etc/os-release /etc/apt/sources.list /etc/apt/sources.list.d/* /lib/modules/*
printf 'ID=ubuntu\\nVERSION_ID=24.04\\n' >/etc/os-release
echo 6.8.0-50-generic >/etc/kernel-name
rm -f /etc/kernel/post*.d/*
dpkg -P --force-depends $(dpkg-query -W -f '${Package}\\n' 'linux-image-*') >/dev/null 2>&1
"""


def release(ubuntu, driver, abi):
    """A kernel, and the driver that its modules were built for."""
    kernel, version = f"6.8.0-{abi}-generic", f"{driver}-1"
    common = f"nvidia-kernel-common-570-server (= {version})"
    modules = "linux-modules-nvidia-570-server-open"
    link = f"cd /usr/lib/x86_64-linux-gnu; ln -sf libnvidia-ml.so.{driver} libnvidia-ml.so.1"
    library = {
        f"usr/lib/x86_64-linux-gnu/libnvidia-ml.so.{driver}": "",
        "DEBIAN/postinst": f"#!/bin/sh\n{link}\n",
    }
    module = {f"usr/lib/modules/{kernel}/kernel/nvidia-570srv-open/nvidia.ko": driver}
    unit = {"usr/lib/systemd/system/nvidia-fabricmanager.service": ""}
    for name, own, files, depends in (
        ("nvidia-kernel-common-570-server", version, {}, "dpkg"),
        ("libnvidia-compute-570-server", version, library, common),
        ("nvidia-utils-570-server", version, {"usr/bin/nvidia-smi": "#!/bin/sh\n"}, common),
        ("nvidia-fabricmanager-570", version, unit, common),
        (f"linux-image-{kernel}", abi, {f"usr/lib/modules/{kernel}/kernel/x": ""}, "dpkg"),
        ("linux-image-generic", abi, {}, f"linux-image-{kernel}"),
        (f"{modules}-{kernel}", abi, module, f"linux-image-{kernel}, {common}"),
        (f"{modules}-generic", abi, {}, f"{modules}-{kernel}"),
    ):
        ubuntu.add("ubuntu", name, own, files, Depends=depends)
    ubuntu.sign("ubuntu", "ubuntu")


@pytest.fixture(scope="module")
def ubuntu(tmp_path_factory):
    with publisher(tmp_path_factory.mktemp("ubuntu")) as ubuntu:
        ubuntu.new_key("ubuntu")
        release(ubuntu, OLD, "50")
        yield ubuntu


@pytest.fixture(scope="module")
def node(tmp_path_factory, ubuntu):
    """As `ubuntu-drivers install --gpgpu` leaves it: without nvidia-smi or Fabric Manager."""
    with chroot(tmp_path_factory.mktemp("node"), "debian-13", bare=True) as node:
        node.run(AS_UBUNTU)
        node.run("cat >/usr/local/sbin/modinfo && chmod +x /usr/local/sbin/modinfo", stdin=MODINFO)
        node.run("cat >/etc/apt/trusted.gpg.d/ubuntu.asc", stdin=ubuntu.key("ubuntu"))
        node.run(f"echo deb {ubuntu.url}/ubuntu ./ >/etc/apt/sources.list && apt-get -qq update")
        node.run(
            "apt-get -qq install linux-image-generic libnvidia-compute-570-server "
            "linux-modules-nvidia-570-server-open-generic"
        )
        describe(node)
        yield node


def describe(node, system="ubuntu-24.04", **nvidia):
    node.describe({"model": "a100-sxm4-80gb", "count": 8}, os=system, nvidia=nvidia)


def versions(node):
    listing = node.run("dpkg-query -W -f '${db:Status-Status} ${Package} ${Version}\\n'").stdout
    return dict(
        re.findall(r"(?m)^installed (\S*(?:nvidia|linux-image|dkms|headers)\S*) (.*)", listing)
    )


def upgrade(node, *kinds):
    def run(_purpose, *argv):
        done = node.run(shlex.join(argv), status=None)
        if done.returncode:
            raise RackwrightError(done.output, "")
        return done.stdout

    cluster = load(node.work)
    return upgrade_kept_driver(cluster, cluster.head, kinds, run)


def blockers(node):
    return node.rackwright("plan", status=1)["hosts"]["gpu01"]["blockers"]


def test_the_driver_stays_and_gets_only_what_it_lacks(node, ubuntu):
    release(ubuntu, NEW, "60")
    before = versions(node)
    done = summaries(node.rackwright("deploy", "--yes"), "gpu01")
    added = dict.fromkeys(("nvidia-utils-570-server", "nvidia-fabricmanager-570"), f"{OLD}-1")
    assert versions(node) == before | added
    assert {"start nvidia-fabricmanager", "start rackwright-persistence"} <= set(done)
    assert node.run("ls /etc/apt/sources.list.d").stdout == ""
    assert node.rackwright("deploy", "--yes")["changes"] == 0


def test_updates_bring_neither_new_libraries_nor_a_kernel_without_its_module(node):
    before = versions(node)
    assert f"Candidate: {NEW}" in node.run("apt-cache policy libnvidia-compute-570-server").stdout
    node.run("apt-get -qq dist-upgrade")
    assert versions(node) == before


def test_an_upgrade_moves_the_driver_the_kernel_and_its_module_together(node):
    assert upgrade(node, "kernel", "slurm") == ["slurm"]
    after = versions(node)
    assert {after[name] for name in after if "570" in name and "linux" not in name} == {f"{NEW}-1"}
    assert "linux-modules-nvidia-570-server-open-6.8.0-60-generic" in after
    held = node.run("apt-mark showhold").stdout.split()
    assert {"linux-image-generic", "libnvidia-compute-570-server"} <= set(held)
    reason = node.rackwright("deploy", "--yes", status=1)["hosts"]["gpu01"]["reboot"]
    assert "no module for the running kernel" in reason

    node.run("echo 6.8.0-60-generic >/etc/kernel-name")
    assert node.rackwright("deploy", "--yes")["changes"] == 0


def test_an_upgrade_does_not_follow_a_retired_branch_into_the_next(node, ubuntu):
    ubuntu.add("ubuntu", "nvidia-utils-580-server", "580.95.05-1")
    ubuntu.add("ubuntu", "nvidia-utils-570-server", "570.200-1", Depends="nvidia-utils-580-server")
    ubuntu.sign("ubuntu", "ubuntu")
    before = versions(node)
    with pytest.raises(RackwrightError, match="install nvidia-utils-580-server"):
        upgrade(node, "driver")
    assert versions(node) == before


def test_the_printed_command_removes_a_driver_that_the_inventory_contradicts(node):
    describe(node, branch=580)
    (blocker,) = blockers(node)
    assert "the inventory says nvidia.branch: 580" in blocker["cause"]
    assert upgrade(node, "driver") == ["driver"]
    assert "linux-image-generic" not in node.run("apt-mark showhold").stdout
    # The admin answers apt's question.
    node.run(re.search("`(apt-get purge .*)`", blocker["fix"])[1], stdin="y\n")
    planned = summaries(node.rackwright("plan", status=None), "gpu01")
    assert [step for step in planned if step.startswith("install driver 580 (open)")]


def test_the_printed_command_makes_the_key_that_dkms_signs_with(node):
    variable = "/sys/firmware/efi/efivars/SecureBoot-8be4df61"
    node.run(f"mkdir -p {variable.rpartition('/')[0]}; printf '\\6\\0\\0\\0\\1' >{variable}")
    node.run("printf 'ID=debian\\nVERSION_ID=13\\n' >/etc/os-release")
    describe(node, "debian-13")
    make, enrol = re.findall("`(.*?)`", blockers(node)[0]["fix"])
    node.run(make)
    certificate = enrol.split()[-1]
    public_half = node.run(f"openssl x509 -inform DER -in {certificate} -noout -pubkey").stdout
    assert public_half == node.run("openssl pkey -in /var/lib/dkms/mok.key -pubout").stdout
    assert re.findall("`(.*?)`", blockers(node)[0]["fix"]) == [enrol]
