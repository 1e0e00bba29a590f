from testinfra.host import Host

from rackwright.model import Cluster
from rackwright.model.directory import Ldap
from rackwright.verify.asking import ask
from rackwright.verify.scope import on


@on(lambda cluster, node: cluster.section(Ldap).servers)
def test_the_directorys_groups_resolve(host: Host, cluster: Cluster) -> None:
    for group in cluster.section(Ldap).groups:
        trouble = f"SSSD does not know the group {group}; see /var/log/sssd"
        gid = int(ask(host, trouble, "getent -s sss group %s", group).split(":")[2])
        assert cluster.gids.get(group, gid) == gid, f"LDAP gives {group} the gid {gid}"
