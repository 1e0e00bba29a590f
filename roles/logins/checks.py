from testinfra.host import Host

from rackwright.model import Cluster
from rackwright.model.access import Access, needs_a_job
from rackwright.rolekit.asking import ask
from rackwright.rolekit.check_scopes import on
from rackwright.roles.logins import slice_settings


@on(needs_a_job)
def test_sshd_lets_pam_place_each_login(host: Host) -> None:
    settings = ask(host, "sshd rejects its configuration", "sshd -T").lower().splitlines()
    for wanted in ("usepam yes", "kbdinteractiveauthentication no"):
        assert wanted in settings, f"an earlier line of sshd's configuration overrides {wanted}"


@on(slice_settings)
def test_logins_land_in_a_limited_slice(host: Host, cluster: Cluster) -> None:
    uses = "grep -Ehs '^-?session.*pam_systemd' /etc/pam.d/common-session /etc/pam.d/password-auth"
    assert host.run(uses).stdout, "pam_systemd is not in the session stack, so no limit holds"
    if memory := cluster.section(Access).login_limits.memory:
        asking = "systemctl show --value -p MemoryMax user-65533.slice"
        found = ask(host, "systemd does not answer", asking)
        assert found == str(memory * 2**20), f"a new login would have MemoryMax={found}"
