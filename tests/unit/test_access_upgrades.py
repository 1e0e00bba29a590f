"""What the guards on logins do to a site that was deployed without them."""

import configparser

import pytest

from rackwright.blueprints import blueprint
from rackwright.engine.session import Session
from rackwright.inventory.load import check
from rackwright.model.directory import LOCKS_PROBE
from rackwright.rolekit.observed import PathState
from rackwright.roles.ldap import checks
from tests.support import new_key, save
from tests.unit.hosts import fresh_host

LDAP = {"ldap": {"servers": ["ldaps://ldap.example.org"], "base": "dc=example", "groups": ["hpc"]}}
JOBS_ONLY = {"access": {"job_logins_only": True}}
STOCK = PathState("file", 0o644, "root", "root", "0", "@include common-account\n")


def planned(cluster, name, only=None, **differences):
    session = Session(cluster, only)
    session.observe(session.run_for(name), fresh_host(**differences), look_for_blockers=True)
    return session.run_for(name)


@pytest.mark.parametrize("hook", ["declare", "adapt"])
@pytest.mark.parametrize(("keys", "service"), [(LDAP, "sshd"), (JOBS_ONLY, "cron")])
def test_a_site_role_keeps_its_pam_file(lab_inventory, tmp_path, keys, service, hook):
    path = f"/etc/pam.d/{service}"
    role = f"from rackwright.api import *\ndef {hook}(*_): yield Block({path!r}, '# mine')\n"
    save(tmp_path / "own", role, "__init__.py")
    loaded = check(save(tmp_path, lab_inventory | keys | {"site_roles": ["own"]}))
    run = planned(loaded.cluster, "gpu01", paths={path: STOCK})
    assert [change.role for change in run.planned if change.summary == f"update {path}"] == ["own"]
    said = [*(finding.cause for finding in loaded.warnings), *run.effects]
    assert sum(f"the role own has {path}" in text for text in said) == 1


def sssd_conf(cluster):
    settled = blueprint.build(cluster, cluster.head).settled(fresh_host())
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(settled.entries["path:/etc/sssd/sssd.conf"][1].content)
    return parser


def test_a_declared_installer_keeps_its_uid_and_shares_its_gid(lab_inventory, cluster_from):
    admin = {"uid": 1500, "ssh_keys": [new_key()]}
    lab_inventory["admins"] = {"ops": admin, "installer": admin | {"uid": 1000}}
    domain = sssd_conf(cluster_from(lab_inventory | LDAP))["domain/site"]
    assert "(uidNumber=1000)" in domain["ldap_user_search_base"]
    for key in ("ldap_user_search_base", "ldap_group_search_base"):
        assert "(gidNumber=1000)" not in domain[key]
        assert f"(gidNumber={admin['uid']})" in domain[key]


def test_a_password_is_never_judged_from_the_caches_alone(lab_inventory, cluster_from):
    assert sssd_conf(cluster_from(lab_inventory | LDAP))["pam"]["pam_initgroups_scheme"] == "always"


@pytest.mark.parametrize(("reading", "notes"), [(None, 1), ("", 0)])
def test_plan_notes_the_filters_until_they_are_there(lab_inventory, cluster_from, reading, notes):
    run = planned(cluster_from(lab_inventory | LDAP), "login", probes={LOCKS_PROBE: reading})
    assert sum("if hpc has such a gid" in effect for effect in run.effects) == notes


@pytest.mark.parametrize(
    ("members", "outcome"),
    [("ada,hidden", AssertionError), ("seen,hidden", pytest.skip.Exception)],
)
def test_verify_fails_if_only_local_members_resolve(
    lab_inventory, cluster_from, monkeypatch, members, outcome
):
    def ask(host, trouble, command, *names):
        if "group" in command:
            return f"hpc:*:5000:{members}"
        return "\n".join(f"{name}:*" for name in names if name != "hidden")

    monkeypatch.setattr(checks, "ask", ask)
    cluster = cluster_from(lab_inventory | LDAP)
    with pytest.raises((AssertionError, pytest.skip.Exception), match="hidden") as caught:
        checks.test_the_groups_members_have_accounts(None, cluster)
    assert caught.type is outcome


def test_plan_notes_that_crontabs_stop_only_when_they_do(lab_inventory, cluster_from):
    cluster, path = cluster_from(lab_inventory | JOBS_ONLY), "/etc/pam.d/cron"

    def notes(name, **differences):
        return sum("crontabs" in text for text in planned(cluster, name, **differences).effects)

    managed = {f"path:{path}": {"role": "logins", "kind": "block"}}
    assert notes("gpu01", paths={path: STOCK}) == 1
    assert notes("gpu01", paths={path: STOCK}, manifest={"managed": managed}) == 0
    assert notes("gpu01") == notes("login", paths={path: STOCK}) == 0


@pytest.mark.parametrize(
    ("only", "name", "reading", "is_blocked"),
    [
        (["logins"], "gpu01", None, True),
        (["logins"], "gpu01", "", False),
        (["logins"], "login", None, False),
        (["logins", "ldap"], "gpu01", None, False),
        (["firewall"], "gpu01", None, False),
        (None, "gpu01", None, False),
    ],
)
def test_pam_asks_no_domain_that_is_yet_to_be_made(
    lab_inventory, cluster_from, only, name, reading, is_blocked
):
    cluster = cluster_from(lab_inventory | LDAP | JOBS_ONLY)
    run = planned(cluster, name, only, probes={LOCKS_PROBE: reading})
    assert any("--only logins,ldap" in blocker.fix for blocker in run.blockers) == is_blocked
