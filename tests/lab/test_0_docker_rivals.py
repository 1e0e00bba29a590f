"""Packages that stand in Docker's way. apt and dnf are real, and the packages are stand-ins."""

import pytest

from rackwright.model.systems import SYSTEMS
from rackwright.rolekit import installing
from tests.lab.campus import quoted
from tests.lab.debs import publisher
from tests.lab.rpms import Rpm, posing_as, rpm_node

pytestmark = [pytest.mark.lab, pytest.mark.slow]


def follow_the_fix(node, rivals):
    def blockers(status):
        report = node.rackwright("plan", only="containers", status=status)
        return report["hosts"]["gpu01"]["blockers"]

    node.describe([], containers={"docker": True})
    (blocker,) = [b for b in blockers(1) if "containers.docker" in b["cause"]]
    assert set(blocker["cause"].partition("beside ")[2].split()) == rivals
    (command,) = quoted(blocker["fix"])
    node.run(command, stdin="y\n")
    assert blockers(0) == []
    # A deploy would also set this machine's own limit on user namespaces.
    node.execute(installing.install(node.system, *node.system.package_names("docker")))


def needed_on(system):
    return [name for key in ("docker", "procps", "buildah") for name in system.package_names(key)]


@pytest.mark.parametrize(
    ("release", "rivals", "wanted"),
    [
        ("24.04", ("docker.io", "containerd"), "docker-ce"),
        ("26.04", ("docker-ce", "containerd.io"), "docker.io"),
    ],
)
def test_on_ubuntu_the_other_makers_docker_makes_way(tmp_path, release, rivals, wanted):
    system = f"ubuntu-{release}"
    (tmp_path / "apt").mkdir()
    with publisher(tmp_path / "apt") as apt, posing_as(tmp_path, system) as node:
        node.run(f"""printf 'ID=ubuntu\\nVERSION_ID={release}\\n' >/etc/os-release""")
        for name in set(needed_on(SYSTEMS[system])) - {wanted, "procps"}:
            apt.add("all", name, "1")
        apt.add("all", "containerd", "1")
        apt.add("all", "docker.io", "1", Depends="containerd")
        apt.add("all", "containerd.io", "1", Conflicts="containerd")
        apt.add("all", "docker-ce", "1", Depends="containerd.io", Conflicts="docker.io")
        apt.new_key("maker")
        apt.sign("all", "maker")
        node.run("cat >/etc/apt/trusted.gpg.d/maker.asc", stdin=apt.key("maker"))
        node.run(f"echo deb {apt.url}/all ./ >/etc/apt/sources.list && apt-get -qq update")
        node.run(f"apt-get -qq install {rivals[0]}")
        follow_the_fix(node, set(rivals))
        assert "ok installed" in node.run(f"dpkg --status {wanted}").stdout


def test_podmans_docker_command_makes_way(tmp_path):
    with rpm_node(tmp_path, "rocky-9") as node:
        others = [Rpm(name) for name in set(needed_on(node.system)) - {"docker-ce"}]
        rival = Rpm("podman-docker", tags=["Conflicts: docker-ce"])
        node.publish("baseos", rival, Rpm("docker-ce"), *others)
        node.run("rpm --install /srv/baseos/podman-docker-*.rpm")
        follow_the_fix(node, {"podman-docker"})
        assert "docker-ce" in node.installed()
