"""Guards that take a real daemon to act: each node is given the files that ask for them."""

import configparser
import re

import pytest

from rackwright.blueprints import blueprint
from rackwright.rolekit.observed import PathState
from rackwright.rolekit.resources import Block, File, Package
from rackwright.rolekit.templates import with_role_in_header
from tests.support import ROOT, role_program
from tests.unit.hosts import fresh_host

UNITS = "/etc/systemd/system"
LDAP = {"ldap": {"servers": ["ldaps://ldap.example.org"], "base": "dc=example", "groups": ["hpc"]}}
JOBS_ONLY = {"access": {"job_logins_only": True}}
STOCK = PathState("file", 0o644, "root", "root", "0", "@include common-account\n")
PAM_FILES = {f"/etc/pam.d/{service}": STOCK for service in ("sshd", "cron", "atd")}


@pytest.fixture
def files_on(lab_inventory, cluster_from):
    """The text of each file and block, for a node that came with the account `installer`."""

    def texts(name, **sections):
        cluster = cluster_from(lab_inventory | sections)
        settled = blueprint.build(cluster, cluster.by_name[name]).settled(
            fresh_host(paths=PAM_FILES)
        )
        found = (item for kind in (File, Block) for _, item in settled.of_type(kind))
        return {item.path: item.content for item in found}

    return texts


@pytest.fixture
def sssd_conf(files_on):
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(
        files_on("login", admins={"ops": {"uid": 1900}}, **LDAP)["/etc/sssd/sssd.conf"]
    )
    return parser


def setting(text, key):
    return " ".join(re.findall(rf"(?m)^{key}=-?(.*)", text)).split()


def test_emptied_scripts_are_set_aside_before_each_start_of_the_controller(files_on):
    files = files_on("head", slurm={"state_folder": "/srv/queue"})
    command = setting(files[f"{UNITS}/slurmctld.service.d/rackwright.conf"], "ExecStartPre")
    assert command[1:] == ["/srv/queue"]
    assert files[command[0]] == with_role_in_header(
        role_program("slurmctld", "drop-empty-scripts.sh"), "slurmctld"
    )


def test_each_start_of_slurmd_releases_its_own_nodes_lost_jobs(files_on):
    files = files_on("gpu02")
    wanted = setting(files[f"{UNITS}/slurmd.service.d/rackwright.conf"], "Wants")
    assert "rackwright-lost-jobs.service" in wanted
    program, node, _ = setting(files[f"{UNITS}/rackwright-lost-jobs.service"], "ExecStart")
    assert node == "gpu02"
    assert files[program] == with_role_in_header(
        role_program("slurmd", "release-lost-jobs.sh"), "slurmd"
    )


@pytest.mark.parametrize(("uid", "holder"), [(1000, "installer"), (1900, "ops"), (64030, "slurm")])
def test_the_directory_cannot_give_a_local_accounts_uid_to_another(sssd_conf, uid, holder):
    search = sssd_conf["domain/site"].get("ldap_user_search_base", "")
    assert f"(|(!(uidNumber={uid}))(uid={holder}))" in search


def test_a_directory_user_may_have_the_primary_group_users(sssd_conf):
    domain = sssd_conf["domain/site"]
    assert domain.getint("min_id") <= 100
    hidden = re.findall(r"gidNumber>=(\d+)\)\(gidNumber<=(\d+)", domain["ldap_user_search_base"])
    is_hidden = [any(int(low) <= gid <= int(high) for low, high in hidden) for gid in (0, 100)]
    assert is_hidden == [True, False]


@pytest.mark.parametrize(("name", "access"), [("login", {}), ("gpu01", JOBS_ONLY)])
def test_sshd_asks_whether_the_directory_has_locked_an_account(files_on, sssd_conf, name, access):
    pam = files_on(name, **LDAP, **access).get("/etc/pam.d/sshd", "")
    assert "account requisite pam_sss.so domains=locks" in pam
    assert "locks" in sssd_conf["sssd"]["domains"]
    locks = sssd_conf["domain/locks"]
    assert (locks["access_provider"], locks["ldap_access_order"]) == ("ldap", "expire")


@pytest.mark.parametrize(
    ("path", "refusal"),
    [
        ("/etc/pam.d/cron", "account requisite pam_deny.so"),
        ("/etc/pam.d/atd", "account requisite pam_deny.so"),
        ("/etc/polkit-1/rules.d/10-rackwright-linger.rules", "polkit.Result.NO"),
        (f"{UNITS}/user@.service.d/rackwright.conf", "DevicePolicy=closed"),
    ],
    ids=["cron", "at", "new lingering", "old lingering"],
)
def test_job_logins_only_closes_the_ways_in_that_need_no_login(files_on, path, refusal):
    assert refusal in files_on("gpu01", **JOBS_ONLY).get(path, "")
    assert path not in files_on("gpu01")


def test_the_login_node_can_make_the_guides_virtual_environment(lab_inventory, cluster_from):
    cluster = cluster_from(lab_inventory)
    login = cluster.by_name["login"]
    packages = blueprint.build(cluster, login).of_type(Package)
    assert "python3-venv" in {n for _, p in packages for n in login.system.package_names(p.name)}


def test_the_manuals_ceph_key_opens_only_the_examples_folder():
    manual = (ROOT / "docs/storage.md").read_text()
    subpath = re.search(r"subpath: ([/\w]+)", manual)[1]
    grants = re.search(r"mds '(.*?)'", manual)[1].split(", ")
    assert [grant for grant in grants if f"path={subpath}" not in grant.split()] == []
    assert "data=*" not in manual
