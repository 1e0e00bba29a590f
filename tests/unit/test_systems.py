"""The operating systems as data, and a site's own Slurm packages."""

import dataclasses
import os
import re
import subprocess

import pytest

from rackwright.blueprints import blueprint, render
from rackwright.engine import packages
from rackwright.engine.session import Session
from rackwright.inventory.load import check
from rackwright.model.systems import SYSTEMS
from rackwright.rolekit import storage
from rackwright.rolekit.resources import File, ProbedTask
from tests.support import ROOT, example, save
from tests.unit.hosts import fresh_host

LDAP = {"servers": "ldap://ldap.example.org", "base": "dc=example,dc=org", "groups": "hpc"}
DEBIAN_NAMES = {"slurm-client", "slurmd", "prometheus-node-exporter", "procps", "nfs-common"}


def names_on(cluster, name):
    return set(packages.names(blueprint.build(cluster, cluster.by_name[name])))


def blockers_on(cluster, name, only, **reading):
    session, system = Session(cluster, only), cluster.by_name[name].system
    host = fresh_host(os_id=system.id, os_version=system.version, **reading)
    session.observe(session.run_for(name), host, look_for_blockers=True)
    return [f"{blocker.cause}: {blocker.fix}" for blocker in session.run_for(name).blockers]


@pytest.fixture
def warnings(tmp_path):
    return lambda inventory: check(save(tmp_path, inventory)).warnings


def with_all_that_it_has(name):
    system = SYSTEMS[name]
    inventory = example() | {
        "os": name,
        "slurm": {"version": "24.11", "torque": True},
        "ldap": LDAP,
        "access": {"job_logins_only": True},
        "monitoring": {"grafana": {}},
        "containers": {"build": True, "docker": True},
        "software": {"mpi": True, "cuda": {system.cuda: "distribution"} if system.cuda else {}},
    }
    if system.package_names("file-browser"):
        inventory["access"]["file_browser_port"] = 9090
    if system.package_names("registry"):
        inventory["registry"] = {"node": "head"}
    return inventory


@pytest.mark.parametrize("name", SYSTEMS)
def test_every_feature_renders_on_every_system_that_has_it(name, cluster_from, tmp_path):
    cluster = cluster_from(with_all_that_it_has(name))
    render.render(cluster, cluster.nodes, tmp_path / "out")
    is_rpm = cluster.head.system.package_format == "rpm"
    assert (tmp_path / "out/head/etc/apt").exists() != is_rpm
    assert (tmp_path / "out/head/etc/yum.repos.d").exists() == is_rpm
    wanted = set().union(*(names_on(cluster, node.name) for node in cluster.nodes))
    assert wanted & DEBIAN_NAMES == (set() if is_rpm else DEBIAN_NAMES)
    assert wanted >= {"tar", "less", "rsync"}
    for node in cluster.nodes:
        for _, file in blueprint.build(cluster, node).of_type(File):
            if file.path.endswith(".sh"):
                subprocess.run(["bash", "-n"], input=file.content, text=True, check=True)


def test_no_role_compares_a_systems_name():
    comparison = re.compile(r"""system\.(name|id|codename|version) *(==|!=|in) *["'(\[{]""")
    sources = [*ROOT.glob("roles/**/*.py"), *ROOT.glob("roles/**/*.j2")]
    assert len(sources) > 100
    assert [path for path in sources if comparison.search(path.read_text())] == []


@pytest.mark.parametrize(
    ("name", "access"),
    [("debian-12", "600 root"), ("debian-13", "640 root"), ("rocky-10", "640 sssd")],
)
def test_sssds_file_is_as_sssd_will_leave_it(name, access, lab_inventory, cluster_from):
    cluster = cluster_from(lab_inventory | {"os": name, "ldap": LDAP})
    _, file = blueprint.build(cluster, cluster.head).entries["path:/etc/sssd/sssd.conf"]
    assert f"{file.mode:o} {file.group}" == access


@pytest.mark.parametrize(
    ("name", "has_it"), [("ubuntu-22.04", True), ("ubuntu-24.04", False), ("ubuntu-26.04", True)]
)
def test_netpipe_is_installed_only_where_ubuntu_has_it(name, has_it, cluster_from):
    names = names_on(cluster_from(with_all_that_it_has(name)), "gpu01")
    assert "openmpi-bin" in names
    assert ("netpipe-openmpi" in names) == has_it


@pytest.mark.parametrize(
    ("name", "stat"), [("debian-13", "stat"), ("rocky-10", "stat"), ("ubuntu-26.04", "gnustat")]
)
def test_storage_is_asked_with_gnus_stat(name, stat, cluster_from):
    cluster = cluster_from(with_all_that_it_has(name))

    def stats_in(text):
        return re.findall(r"(\w+)\W+--cached=never", text)

    files = blueprint.build(cluster, cluster.by_name["gpu01"]).of_type(File)
    assert set(stats_in(str([file.content for _, file in files]))) == {stat}


@pytest.mark.parametrize(("name", "stat"), [("debian-13", "stat"), ("ubuntu-26.04", "gnustat")])
def test_folders_are_kept_only_once_gnus_stat_has_answered(name, stat, cluster_from, tmp_path):
    cluster = cluster_from(with_all_that_it_has(name))
    place = dataclasses.replace(storage.place_of(cluster, "/home"), through="/")
    change = storage.change_folders(cluster.head, place, [])
    save(tmp_path, f'#!/bin/sh\necho "$@" >{tmp_path}/asked; exit 1\n', stat).chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = subprocess.run(change.argv, input=change.stdin, env=env, text=True, capture_output=True)
    assert "/ does not answer" in done.stderr
    assert (tmp_path / "asked").read_text() == "--cached=never /\n"


@pytest.mark.parametrize(
    ("name", "package"),
    [
        ("ubuntu-22.04", "netavark"),  # It came later.
        ("rocky-9", "curl"),  # It conflicts with curl-minimal, which serves as well.
        ("rocky-10", "kernel-modules-extra"),  # It would bring the newest kernel.
    ],
)
def test_a_package_that_would_do_harm_is_not_asked_for(name, package):
    assert not any(package in names for names in SYSTEMS[name].packages.values())


@pytest.mark.parametrize("name", SYSTEMS)
def test_only_rocky_10_keeps_dockers_modules_apart(name, cluster_from):
    cluster = cluster_from(with_all_that_it_has(name))
    tasks = blueprint.build(cluster, cluster.by_name["gpu01"]).of_type(ProbedTask)
    assert ("kernel modules for Docker" in {task.name for _, task in tasks}) == (name == "rocky-10")


def test_ubuntu_2204_gets_a_slurm_by_following_the_message(lab_inventory, mistakes, cluster_from):
    lab_inventory["os"] = "ubuntu-22.04"
    assert "`slurm.packages: schedmd` and slurm.version" in mistakes(lab_inventory)[0].fix
    lab_inventory["slurm"] = {"packages": "schedmd"}
    assert "set slurm.version" in mistakes(lab_inventory)[0].fix
    lab_inventory["slurm"]["version"] = "25.05"
    cluster = cluster_from(lab_inventory)
    assert {name for name in names_on(cluster, "head") if "slurm" in name} == {
        "slurm-smd-client",
        "slurm-smd-slurmctld",
        "slurm-smd-slurmdbd",
    }
    assert {"slurm-smd-slurmd", "dbus"} <= names_on(cluster, "gpu01")


def test_a_part_overrides_the_preset_and_an_entry_may_be_for_one_system(
    lab_inventory, cluster_from
):
    lab_inventory["nodes"][2]["os"] = "rhel-9"
    entries = [{"preset": "openhpc", "os": "rhel-9"}, {"preset": "schedmd", "slurmdbd": "our-dbd"}]
    cluster = cluster_from(lab_inventory | {"slurm": {"version": "24.11", "packages": entries}})
    assert {"slurm-smd-client", "our-dbd"} <= names_on(cluster, "head")
    assert {"slurm-ohpc", "slurm-slurmd-ohpc"} <= names_on(cluster, "gpu02")
    assert cluster.by_name["gpu02"].system.repository_packages == ["epel-release", "ohpc-release"]
    assert SYSTEMS["rhel-9"].package_names("slurm-client") == ["slurm"]


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("slurm-smd-*", "not a known preset"),
        ("openhpc", "no preset openhpc for debian-13"),
        ({"client": "slurm; reboot"}, "a package's name"),
        ({"client": "chrony-"}, "a package's name"),
        ({"os": "debian-13"}, "names no packages"),
        (["schedmd", "schedmd"], "two entries"),
        (["slurm-smd-client"], "not a known preset"),
        ({"clinet": "slurm"}, "clinet"),
    ],
)
def test_mistakes_in_slurms_packages(written, cause, lab_inventory, mistakes):
    (found,) = mistakes(lab_inventory | {"slurm": {"version": "24.11", "packages": written}})
    assert cause in found.cause
    assert found.line


@pytest.mark.parametrize("name", ["rocky-9", "alma-9", "rhel-9"])
def test_epel_9s_slurm_is_warned_of_until_the_fix_is_followed(name, lab_inventory, warnings):
    (warning,) = warnings(lab_inventory | {"os": name})
    assert "22.05.9" in warning.cause
    assert f"slurm.packages: {{preset: openhpc, os: {name}}}" in warning.fix
    slurm = {"packages": {"preset": "openhpc", "os": name}, "version": "24.11"}
    assert warnings(lab_inventory | {"os": name, "slurm": slurm}) == []


def test_docker_on_ubuntu_2404_needs_dockers_repository_and_no_docker_io(
    lab_inventory, warnings, cluster_from
):
    lab_inventory |= {"os": "ubuntu-24.04", "containers": {"docker": True}}
    (warning,) = warnings(lab_inventory)
    assert "packages.repositories.docker" in warning.fix
    docker = {"url": "https://mirror.example.org/d", "suite": "noble", "components": "stable"}
    lab_inventory["packages"] = {"repositories": {"docker": docker}}
    assert warnings(lab_inventory) == []

    def blockers(reading):
        probes = {"other Docker packages": reading}
        return blockers_on(cluster_from(lab_inventory), "gpu01", ["containers"], probes=probes)

    assert "run `apt remove docker.io` there" in blockers("installed docker.io\n")[0]
    assert blockers("config-files docker.io\n") == []


def test_a_sites_own_slurm_is_asked_for_the_nvml_plugin_once_it_is_installed(
    lab_inventory, cluster_from
):
    lab_inventory["nodes"][2]["gpus"] = {"model": "a100-sxm4-80gb", "count": 2, "mig": "7g.80gb"}
    cluster = cluster_from(lab_inventory | {"slurm": {"packages": "schedmd", "version": "25.05"}})
    assert "slurm-wlm-nvml-plugin" not in names_on(cluster, "gpu01")
    assert blockers_on(cluster, "gpu01", ["gres"]) == []
    installed = {"slurm-smd-slurmd": "25.05.1-1"}
    assert "NVML plugin" in blockers_on(cluster, "gpu01", ["gres"], packages=installed)[0]
