from testinfra.host import Host

from rackwright.model import Cluster
from rackwright.model.mounts import HOME
from rackwright.model.people import KEYS
from rackwright.rolekit.asking import ask
from rackwright.rolekit.check_scopes import on


def test_sshd_reads_the_managed_keys(host: Host) -> None:
    settings = ask(host, "sshd rejects its configuration", "sshd -T").lower()
    assert f"authorizedkeysfile {KEYS}/%u" in settings, f"sshd does not look in {KEYS}"


@on(lambda cluster, node: cluster.inventory.users and not node.is_only_gateway)
def test_users_own_their_homes(host: Host, cluster: Cluster) -> None:
    listing = ask(
        host,
        f"{HOME} cannot be read",
        "timeout -s KILL 20 find -H %s -mindepth 1 -maxdepth 1 -printf %s",
        HOME,
        "%U %f\\n",
    ).splitlines()
    users = cluster.inventory.users
    wrong = [name for name, user in users.items() if f"{user.uid} {name}" not in listing]
    assert not wrong, f"no home of their own in {HOME}: {', '.join(wrong)}"
