"""The driver and repositories' keys, with real dnf and rpm. See rpms.py for what stands in."""

import platform
import shlex

import pytest

from rackwright.api import load
from rackwright.roles.nvidia.upgrading import upgrade_kept_driver
from tests.lab.rpms import Rpm, rpm_node
from tests.support import save

pytestmark = [pytest.mark.lab, pytest.mark.slow]

MACHINE = platform.machine()
MODINFO = '#!/bin/sh\n[ $2 = version ] && cat "$3" || echo Dual MIT/GPL\n'
STREAM = f"""---
document: modulemd
version: 2
data:
  name: nvidia-driver
  stream: {{branch}}-open
  version: 1
  context: "1"
  arch: {MACHINE}
  summary: stand-in
  description: stand-in
  license: {{{{module: [none]}}}}
  artifacts: {{{{rpms: {{rpms}}}}}}
...
"""


def kernel(release, variant=""):
    """As in Enterprise Linux, -devel-matched needs the core and not the other modules."""
    name, running = f"kernel{variant}", f"5.14.0-{release}.{MACHINE}{variant.replace('-', '+')}"
    several = "Provides: installonlypkg(kernel)"
    matched = [f"Requires: {name}-{part} = 5.14.0-{release}" for part in ("core", "devel")]
    files = {f"/lib/modules/{running}/kernel/x": ""}
    return running, [
        Rpm(f"{name}-core", "5.14.0", release, [several], files),
        Rpm(f"{name}-devel", "5.14.0", release, [several]),
        Rpm(f"{name}-devel-matched", "5.14.0", release, matched),
    ]


def driver(version, running, module="kmod-nvidia-open-dkms", place="extra"):
    library = {f"/usr/lib64/libnvidia-ml.so.{version}": ""}
    link = {"post": f"ln -sf libnvidia-ml.so.{version} /usr/lib64/libnvidia-ml.so.1"}
    smi = {"/usr/bin/nvidia-smi": "#!/bin/sh\n"}
    return [
        Rpm(module, version, files={f"/lib/modules/{running}/{place}/nvidia.ko": version}),
        Rpm("libnvidia-ml", version, files=library, scripts=link),
        Rpm("nvidia-driver-cuda", version, tags=["Requires: libnvidia-ml"], files=smi),
        *(Rpm(name, version) for name in ("nvidia-persistenced", "nvidia-modprobe")),
    ]


def boot(node, running, rpms):
    uname = f'#!/bin/sh\n[ "$1" = -r ] && echo {running} || exec /usr/bin/uname "$@"\n'
    for name, text in (("uname", uname), ("modinfo", MODINFO)):
        node.run(f"cat >/usr/local/bin/{name} && chmod +x /usr/local/bin/{name}", stdin=text)
    node.publish("baseos", *rpms, Rpm("slurm", node.system.slurm + ".1"))
    node.run(f"dnf -qy --refresh install {rpms[0].name}-{rpms[0].version}-{rpms[0].release}")


def deploy(node):
    return node.rackwright("deploy", "--yes", only="repositories,nvidia")


@pytest.mark.parametrize(("system", "variant"), [("rocky-9", ""), ("rocky-10", "-64k")])
def test_the_driver_is_of_its_branch_and_brings_no_kernel(tmp_path, system, variant):
    with rpm_node(tmp_path, system) as node:
        running, rpms = kernel("570", variant)
        boot(node, running, rpms + kernel("611", variant)[1])
        folder = f"cuda/{node.system.nvidia.repository}/{MACHINE}"
        branches = {580: driver("580.95.05", running), 595: driver("595.91.07", running)}
        node.publish(folder, *branches[580], *branches[595])
        if node.system.nvidia.has_module_streams:
            streams = ""
            for branch, rpms in branches.items():
                names = [f"{rpm.name}-0:{rpm.version}-1.{MACHINE}" for rpm in rpms]
                streams += STREAM.format(branch=branch, rpms=names)
            node.run(f"cd /srv/{folder} && cat >modules.yaml && createrepo_c -q .", stdin=streams)
        # The mirror can be reached only through the proxy, so each run of dnf has to use that.
        mirror = {"url": "http://mirror.invalid/cuda", "unsigned": True}
        node.describe(
            {"model": "t4"}, nvidia={"mirror": mirror}, packages={"proxy": node.server.url}
        )
        node.run("echo metadata_expire=0 >>/etc/dnf/dnf.conf")
        deploy(node)

        installed = node.installed()
        assert {installed[rpm.name] for rpm in branches[580]} == {"580.95.05"}
        assert f"kernel{variant}-devel-matched" in installed
        assert node.run("ls /lib/modules").stdout.split() == [running]
        assert "libnvidia-ml-0:580.95.05" in node.run("cat /etc/dnf/plugins/*.list").stdout
        assert deploy(node)["changes"] == 0


def test_a_precompiled_driver_is_kept_and_holds_the_kernel_back(tmp_path):
    place = "extra/drivers/video/nvidia"
    with rpm_node(tmp_path, "rocky-9") as node:
        running, rpms = kernel("570")
        boot(node, running, rpms + driver("570.86.15", running, "kmod-nvidia", place))
        node.run("dnf -qy install kmod-nvidia nvidia-driver-cuda")
        newer, rpms = kernel("611")
        rpms += driver("570.172.08", newer, "kmod-nvidia", place)
        node.publish("baseos", *rpms, *driver("580.95.05", newer, "kmod-nvidia", place))
        node.describe({"model": "t4"})
        before = node.installed()
        deploy(node)
        node.run("dnf -qy --refresh upgrade && test ! -e /etc/yum.repos.d/rackwright-cuda.repo")
        assert node.installed().items() - before.items() == {
            ("epel-release", "1.0"),
            ("python3-dnf-plugin-versionlock", "1.0"),
        }
        assert node.run("ls /lib/modules").stdout.split() == [running]
        assert deploy(node)["changes"] == 0

        def run(_purpose, *argv):
            return node.run(shlex.join(argv)).stdout

        cluster = load(tmp_path)
        assert upgrade_kept_driver(cluster, cluster.head, ["driver"], run) == []
        assert node.run(f"cat /lib/modules/{newer}/{place}/nvidia.ko").stdout == "570.172.08"
        assert node.installed()["libnvidia-ml"] == "570.172.08"
        assert "libnvidia-ml-0:570.172.08" in node.run("cat /etc/dnf/plugins/*.list").stdout


def test_rpm_takes_a_renewed_key_although_the_node_lists_the_repository_too(tmp_path):
    with rpm_node(tmp_path, "rocky-9") as node:
        node.publish("site", Rpm("slurm", "22.05.9"), signer="maker")
        site = node.repository("site", "maker")
        fingerprint = node.run("gpg --with-colons -k maker | grep -m1 ^fpr | cut -d: -f10").stdout

        def publish_key(lifetime):
            node.run(f"sleep 1; gpg --batch --quick-set-expire {fingerprint.strip()} {lifetime}")
            save(tmp_path, node.run("gpg --armor --export maker").stdout, "maker.asc")

        # The node's own entry has a key that does not sign these packages.
        node.run("cat >/etc/stranger", stdin=(tmp_path / node.key_of("stranger")).read_text())
        theirs = f"[a]\nname=a\nbaseurl={site['url']}\ngpgkey=file:///etc/stranger\n"
        node.run("cat >/etc/yum.repos.d/a.repo", stdin=theirs)
        node.describe([], packages={"repositories": {"site": site}})
        publish_key("seconds=5")
        node.run("gpg --armor --export maker >/tmp/key && rpm --import /tmp/key")
        node.rackwright("deploy", "--yes", only="repositories")
        node.run("sleep 5")
        assert "expired" in node.run("rpm -Kv /srv/site/*.rpm", status=1).output.lower()

        publish_key("1y")
        node.rackwright("deploy", "--yes", only="repositories,slurm")
        assert "slurm" in node.installed()
