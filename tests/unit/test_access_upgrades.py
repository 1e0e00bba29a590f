"""What the guards on logins do to a site that was deployed without them."""

import pytest

from rackwright.engine.session import Session
from rackwright.inventory.load import check
from rackwright.observed import PathState
from tests.support import save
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
