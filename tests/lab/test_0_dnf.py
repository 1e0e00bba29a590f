"""Real deploys against real dnf and rpm. See rpms.py for what stands in."""

import dataclasses
import platform
import subprocess

import pytest

from rackwright.rolekit import installing
from tests.lab.rpms import Rpm, rpm_node
from tests.support import free_port

pytestmark = pytest.mark.lab

SLURM = Rpm("slurm", "22.05.9")
ADVISORY = f"""<updates><update type="security"><id>STAND-IN-1</id><pkglist><collection>
<package name="openssl" epoch="0" version="3.01" release="1" arch="{platform.machine()}"/>
</collection></pkglist></update></updates>"""


@pytest.fixture
def node(request, tmp_path):
    with rpm_node(tmp_path, getattr(request, "param", "rocky-9")) as node:
        yield node


def site(repository, **settings):
    return {"repositories": {"site": repository}, **settings}


def test_a_signed_repository_needs_its_own_key(node):
    node.publish("site", SLURM, signer="maker")
    error = node.failure(packages=site(node.repository("site", "stranger")))
    assert "GPG check FAILED" in error
    assert "slurm" not in node.installed()

    packages = site(node.repository("site", "maker"))
    node.deploy_slurm(packages=packages)
    assert node.installed().keys() >= {"slurm", "epel-release"}
    node.server.requests.clear()
    assert node.deploy_slurm(packages=packages)["changes"] == 0
    assert node.server.requests == []


def test_unsigned_packages_need_the_sites_consent(node):
    node.publish("site", SLURM)
    assert "is not signed" in node.failure(packages=site(node.repository("site", "maker")))
    node.deploy_slurm(packages=site(node.repository("site")))
    assert "slurm" in node.installed()


def test_every_verb_goes_through_the_proxy_to_the_sites_mirror_alone(node):
    node.publish("baseos", Rpm("slurm", "22.05.99"))
    node.publish("site", SLURM, Rpm("python3-dnf-plugin-versionlock"))
    mirror = {"url": "http://mirror.invalid/site", "unsigned": True}
    node.deploy_slurm(packages=site(mirror, proxy=node.server.url, replace_sources=True))
    assert node.installed()["slurm"] == "22.05.9"
    assert "epel-release" not in node.installed()

    node.run("rm -r /var/cache/dnf")
    node.execute(installing.dnf(node.system, "versionlock", "add", "stand-in-release"))
    assert "stand-in-release-0:9-1" in node.run("cat /etc/dnf/plugins/versionlock.list").stdout
    assert {url.rpartition("/site/")[0] for url in node.server.requests} == {
        "http://mirror.invalid"
    }


def test_a_deploy_converges_after_a_repository_was_down_and_a_transaction_failed(node):
    down = {"url": f"http://127.0.0.1:{free_port()}/site", "unsigned": True}
    assert "rackwright-site" in node.failure(packages=site(down))

    packages = site(node.repository("site"))
    refusal = {"pre": "[ -e /mended ] || { echo the licence is missing; exit 1; }"}
    node.publish("site", dataclasses.replace(SLURM, tags=["Requires: munge"], scripts=refusal))
    assert "nothing provides munge" in node.failure(packages=packages)

    # dnf has just cached a list without it.
    node.publish("site", Rpm("munge"))
    error = node.failure(packages=packages)
    assert "could not install slurm" in error and "the licence is missing" in error

    node.run("touch /mended")
    node.deploy_slurm(packages=packages)
    assert node.installed().keys() >= {"slurm", "munge"}


@pytest.mark.slow
def test_what_dnf_would_stop_at_is_named_before_any_change_and_each_fix_works(node):
    def cause():
        (blocker,) = node.blockers("slurm")
        return blocker["cause"]

    rival = Rpm("the-vendors-own-scheduler-with-a-long-name", tags=["Conflicts: slurm"])
    node.publish("baseos", rival)
    node.run(f"rpm -i /srv/baseos/epel-release-* /srv/baseos/{rival.name}-*")
    node.describe([])
    before = node.every_file()
    assert cause() == "no repository of this node offers slurm"
    assert node.every_file() == before

    node.run("mv /etc/yum.repos.d/*.repo /tmp")
    assert cause() == "dnf has no repository to install from"
    node.run("mv /tmp/*.repo /etc/yum.repos.d")

    node.publish("baseos", dataclasses.replace(SLURM, tags=["Requires: munge"]))
    assert "nothing provides munge" in cause()
    node.publish("baseos", Rpm("munge"))
    node.list_repository("gone")
    node.follow_the_fixes("slurm", "Failed to download metadata for repo 'gone'")
    node.follow_the_fixes("slurm", f"conflict with the installed {rival.name}")
    node.deploy_slurm()
    assert "slurm" in node.installed()


@pytest.mark.slow
def test_a_dead_repository_of_the_inventorys_can_be_deleted_from_it(node):
    node.publish("baseos", SLURM)
    down = site({"url": f"http://127.0.0.1:{free_port()}/site", "unsigned": True})
    node.failure(packages=down)
    (blocker,) = node.deploy_slurm(1, packages=down)["hosts"]["gpu01"]["blockers"]
    assert "in the inventory" in blocker["fix"]
    node.deploy_slurm()
    assert "slurm" in node.installed()


def test_a_dnf_that_crashes_has_not_passed_the_trial(node):
    node.publish("baseos", SLURM)
    node.run("echo 'import a_missing_module' >/usr/lib/python3/dist-packages/dnf/__init__.py")
    node.describe([])
    (blocker,) = node.blockers("slurm")
    assert "did not finish a trial of the installation: ModuleNotFoundError" in blocker["cause"]


@pytest.mark.slow
def test_a_node_that_needs_a_proxy_is_tried_through_it(node):
    node.publish("baseos", SLURM)
    node.run("echo debuglevel=10 >>/etc/dnf/dnf.conf")
    node.run("sed -i 's|127.0.0.1:[0-9]*|mirror.invalid|' /etc/yum.repos.d/*.repo")
    node.describe([], packages={"proxy": f"http://127.0.0.1:{free_port()}"})
    (blocker,) = node.blockers("repositories,slurm")
    assert "set packages.proxy" in blocker["fix"]
    node.deploy_slurm(packages={"proxy": node.server.url})
    assert "slurm" in node.installed()


@pytest.mark.slow
@pytest.mark.parametrize("busy", ["rpm --install /srv/baseos/slow-*.rpm", "dnf -qy install slow"])
def test_an_installation_waits_for_another(node, busy):
    node.publish("baseos", SLURM, Rpm("slow", scripts={"post": "touch /begun; sleep 5"}))
    node.run("echo exit_on_lock=True >>/etc/dnf/dnf.conf; rpm -i /srv/baseos/epel-release-*")
    ssh = ("ssh", "-F", node.work / "ssh_config", "gpu01")
    with subprocess.Popen([*ssh, busy]) as other:
        node.run("timeout 60 sh -c 'until [ -e /begun ]; do sleep 0.1; done'")
        node.execute(installing.install(node.system, "slurm"))
    assert other.returncode == 0
    assert node.installed().keys() >= {"slow", "slurm"}


@pytest.mark.parametrize("node", ["rhel-9"], indirect=True)
def test_epel_comes_once_from_its_url_and_crb_goes_by_its_own_name(node):
    node.publish("elsewhere", Rpm("epel-release", "9"))
    url = f"{node.server.url}/elsewhere/epel-release-9-1.{{arch}}.rpm"
    system = dataclasses.replace(node.system, repository_package_urls={"epel-release": url})
    node.publish(system.builder_repositories[0], Rpm("from-crb"))
    node.publish("baseos", SLURM)
    node.execute(installing.install(system, "from-crb"))
    assert node.installed()["epel-release"] == "9"

    # A site with repository files of its own may have no CRB at all.
    node.run("rm /etc/yum.repos.d/codeready-*")
    node.execute(installing.install(system, "slurm"))
    assert sum("/elsewhere/" in path for path in node.server.requests) == 1


@pytest.mark.slow
def test_a_rebuilt_package_file_replaces_the_one_of_the_same_version(node):
    for build in ("first", "second"):
        node.publish("files", Rpm("pyxis", files={"/opt/pyxis": build}))
        path = node.run("ls /srv/files/pyxis-*").stdout.strip()
        node.execute(installing.install(node.system, "--reinstall", path))
        assert node.run("cat /opt/pyxis").stdout == build


def test_each_kind_of_upgrade_takes_only_its_own_packages(node):
    old = {"kernel-core": "5.14.0", "slurm": "22.05.8", "nvidia-driver": "580.1", "vim": "9.0"}
    old["openssl"] = "3.0"
    node.publish("baseos", *(Rpm(name, version) for name, version in old.items()))
    node.execute(installing.install(node.system, *old))
    node.execute(installing.dnf(node.system, "versionlock", "add", "nvidia-driver"))
    node.publish("baseos", *(Rpm(name, f"{version}1") for name, version in old.items()))

    def changed():
        return set(dict(old.items() - node.installed().items()))

    node.run("cat >/tmp/updateinfo.xml", stdin=ADVISORY)
    node.run("modifyrepo_c /tmp/updateinfo.xml /srv/baseos/repodata")
    node.upgrade_packages("security")
    assert changed() == {"openssl"}
    node.upgrade_packages("kernel")
    assert changed() == {"openssl", "kernel-core"}
    node.upgrade_packages("slurm", "slurm")
    assert changed() == {"openssl", "kernel-core", "slurm"}
    node.upgrade_packages("driver", "595", "open")
    assert "nvidia-driver" not in node.installed()
    assert "nvidia" not in node.run("cat /etc/dnf/plugins/versionlock.list").stdout
    assert node.installed()["vim"] == "9.0"
