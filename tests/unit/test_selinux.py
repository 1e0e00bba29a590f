import os

import pytest

from rackwright.engine.session import Session
from rackwright.files import keep_folders
from rackwright.rolekit.observed import Mounted
from rackwright.rolekit.resources import Phase
from rackwright.roles.selinux import module
from rackwright.roles.selinux.state import KERNEL, RECORDS
from tests.unit.hosts import fresh_host

BOOLEANS = (
    *("use_nfs_home_dirs", "use_fusefs_home_dirs"),
    *("nfs_export_all_rw", "sssd_connect_all_unreserved_ports"),
)
CEPH = {"type": "cephfs", "monitors": ["192.0.2.9"], "client": "hpc"}
LDAP = {"base": "dc=example", "groups": ["hpc"]}
NODES = [
    {"names": "head01", "roles": ["head"], "address": "192.0.2.1"},
    {"names": "gpu01", "roles": ["compute"], "cpus": 2, "address": "192.0.2.2"},
    {"names": "login01", "roles": ["login"], "address": "192.0.2.3"},
    {"names": "gate01", "roles": ["gateway"], "address": "192.0.2.4"},
]


@pytest.fixture
def site(cluster_from):
    inventory = {"name": "a", "os": "rocky-9", "nodes": NODES}
    return lambda **sections: cluster_from(inventory | sections)


def planned(cluster, name, on=(), records=(), probes=None, kernel=("enforce",), **differences):
    values = "".join(f"{name} --> {'on' if name in on else 'off'}\n" for name in BOOLEANS)
    readings = {"selinux: modules": "ssh\n", "selinux: booleans": values, "selinux: labels": ""}
    host = fresh_host(
        os_id="rocky",
        os_version="9.4",
        listings={KERNEL: [*kernel], RECORDS: [*records]},
        probes=readings | (probes or {}),
        **differences,
    )
    session = Session(cluster, ["selinux", "accounts"])
    session.observe(session.run_for(name), host, look_for_blockers=True)
    return session.run_for(name)


def ours(run, word=""):
    return [c.summary for c in run.planned if c.role == "selinux" and word in c.summary]


def test_a_node_without_selinux_is_left_alone(site):
    unread = dict.fromkeys(("selinux: modules", "selinux: booleans", "selinux: labels"))
    run = planned(site(), "gate01", kernel=(), probes=unread)
    assert (ours(run), run.blockers) == ([], [])


@pytest.mark.parametrize("probe", ["selinux: modules", "selinux: booleans"])
def test_a_reading_that_failed_blocks_the_deploy(site, probe):
    (blocker,) = planned(site(), "gpu01", probes={probe: None}).blockers
    assert "the state of SELinux cannot be read" in blocker.cause


def test_the_module_is_loaded_before_the_installers_home_is_moved(site):
    first = [c.summary for c in planned(site(), "gpu01").planned if c.phase is Phase.IDS]
    loading = first.index("load the SELinux module rackwright")
    assert loading < first.index("move the home of installer to /var/home/installer")


@pytest.mark.parametrize(
    ("reading", "due"),
    [
        ({}, []),
        ({"selinux: modules": "ssh\n"}, ["load"]),
        ({"selinux: labels": "Would relabel /var/home\n"}, ["give"]),
        ({"selinux: labels": None}, ["give"]),
    ],
)
def test_only_what_has_drifted_is_done_again(site, reading, due):
    cluster = site()
    version = module.version(module.source(cluster, cluster.by_name["gpu01"]))
    records = (f"module-{version}", f"labels-{version}")
    run = planned(
        cluster, "gpu01", BOOLEANS, records, {"selinux: modules": "rackwright\n"} | reading
    )
    assert [summary.split()[0] for summary in ours(run)] == due


@pytest.mark.parametrize(
    ("name", "sections", "booleans"),
    [
        ("gpu01", {}, ["use_nfs_home_dirs"]),
        ("head01", {}, ["nfs_export_all_rw"]),
        ("gate01", {}, []),
        ("gpu01", {"mounts": {"/home": CEPH}}, []),
        ("gpu01", {"mounts": {"/home": CEPH | {"fuse": True}}}, ["use_fusefs_home_dirs"]),
        ("gate01", {"ldap": LDAP | {"servers": ["ldaps://a:636"]}}, []),
        ("gate01", {"ldap": LDAP | {"servers": ["ldaps://a:6360"]}}, [BOOLEANS[3]]),
    ],
)
def test_booleans_follow_the_inventory(site, name, sections, booleans):
    run = planned(site(packages=_with_ceph(), **sections), name)
    assert ours(run, "boolean") == [f"switch on the SELinux boolean {name}" for name in booleans]


def _with_ceph():
    return {"repositories": {"ceph": {"url": "https://example.org/ceph", "unsigned": True}}}


def test_homes_that_the_site_mounts_get_their_boolean(site):
    cluster = site(mounts={"/home": {"type": "local"}})
    run = planned(cluster, "gpu01", mounts={"/home": Mounted("nas:/home", "nfs4")})
    assert ours(run, "boolean") == ["switch on the SELinux boolean use_nfs_home_dirs"]


def test_only_a_boolean_of_ours_is_switched_off(site):
    run = planned(site(), "gate01", on=BOOLEANS, records=["boolean-use_nfs_home_dirs"])
    assert ours(run, "boolean") == ["switch off the SELinux boolean use_nfs_home_dirs"]


def test_homes_that_are_exported_from_another_path_are_labelled_on_their_server(site):
    cluster = site(mounts={"/home": {"type": "nfs", "server": "head01", "export": "/srv/h.1"}})
    rule = r'"/srv/h\.1/[^/]+/\.ssh(/.*)?" any (system_u object_r ssh_home_t'
    assert rule in module.source(cluster, cluster.head)
    assert "/srv" not in module.source(cluster, cluster.by_name["gpu01"])


@pytest.mark.parametrize(
    ("port", "listed", "due"),
    [
        (9090, "websm_port_t  tcp  9090\n", []),
        (8443, "http_port_t  tcp  80, 8443\nwebsm_port_t  udp  8443\n", ["label"]),
        (9090, None, ["install", "label"]),
    ],
)
def test_the_file_browsers_port(site, port, listed, due):
    probes = {"selinux: ports": listed, "selinux: local ports": listed and ""}
    run = planned(site(access={"file_browser_port": port}), "login01", BOOLEANS, probes=probes)
    early = [change.summary for change in run.planned if change.phase is Phase.RETIRE]
    assert [summary.split()[0] for summary in early] == due


@pytest.mark.parametrize(
    ("kind", "options", "is_labelled"),
    [("xfs", ["seclabel"], True), ("xfs", [], False), ("nfs4", ["seclabel"], False)],
)
def test_a_new_home_is_labelled_where_its_disk_takes_labels(
    tmp_path, monkeypatch, kind, options, is_labelled
):
    commands = []
    monkeypatch.setattr(keep_folders, "_mounts", lambda: {"/": (kind, options)})
    monkeypatch.setattr(keep_folders, "_run", lambda *argv: commands.append(argv[0]))
    keep_folders.private(tmp_path / "ada", os.getuid(), True, os.getgid())
    assert commands == (["restorecon"] if is_labelled else [])
