"""The kernel modules that Docker needs, with real dnf and rpm. See rpms.py for what stands in."""

import pytest

from tests.lab.rpms import Rpm, rpm_node
from tests.lab.test_0_driver_with_dnf import boot, kernel

pytestmark = [pytest.mark.lab, pytest.mark.slow]


def kernel_with_extras(release, variant):
    running, (core, *_) = kernel(release, variant)
    tags = [*core.tags, f"Requires: {core.name} = {core.version}-{release}"]
    return running, [core, Rpm(f"kernel{variant}-modules-extra", core.version, release, tags)]


@pytest.mark.parametrize("variant", ["", "-64k"])
def test_docker_gets_the_modules_of_the_kernels_in_use_and_no_new_kernel(tmp_path, variant):
    with rpm_node(tmp_path, "rocky-10") as node:

        def deploy():
            return node.rackwright("deploy", "--yes", only="repositories,containers")

        def releases(part):
            query = f"rpm -q --qf '%{{RELEASE}} ' kernel{variant}-{part}"
            return sorted(map(int, node.run(query).stdout.split()))

        running, rpms = kernel_with_extras("55", variant)
        for release in ("9", "124", "211"):
            rpms += kernel_with_extras(release, variant)[1]
        boot(node, running, rpms)
        node.run(f"dnf -qy install kernel{variant}-core-*-9")
        node.run("mkdir /lib/modules/9.0.0-left-behind")
        # Left to dnf, this need would be met with the newest kernel.
        docker = Rpm("docker-ce", tags=[f"Requires: kernel{variant}-modules-extra"])
        others = [*node.system.package_names("docker")[1:], "procps-ng"]
        node.publish("baseos", docker, *map(Rpm, others))
        # This setting would be that of the machine that runs the test.
        node.run("rm /usr/sbin/sysctl && echo 65536 >/tmp/limit")
        node.run("mount --bind /tmp/limit /proc/sys/user/max_user_namespaces")
        node.describe([], containers={"docker": True})

        deploy()
        assert "docker-ce" in node.installed()
        assert (releases("core"), releases("modules-extra")) == ([9, 55], [55])
        assert deploy()["changes"] == 0

        node.run(f"dnf -qy install kernel{variant}-core-*-124")
        deploy()
        assert (releases("core"), releases("modules-extra")) == ([9, 55, 124], [55, 124])

        node.upgrade_packages("kernel")
        assert releases("core")[-1] == releases("modules-extra")[-1] == 211
