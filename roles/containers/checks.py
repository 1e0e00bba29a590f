from testinfra.host import Host

from rackwright.model import Cluster, Node
from rackwright.model.containers import Containers, serves_users
from rackwright.rolekit.asking import ask
from rackwright.rolekit.check_scopes import on


def _needs_subordinate_ids(cluster: Cluster, node: Node) -> bool:
    containers = cluster.section(Containers)
    builds = containers.build and node.has_role("login")
    return builds or (containers.docker and node.runs_slurm_jobs)


@on(_needs_subordinate_ids)
def test_users_have_subordinate_ids(host: Host, cluster: Cluster) -> None:
    for file in ("/etc/subuid", "/etc/subgid"):
        listed = {line.split(":")[0] for line in ask(host, f"no {file}", "cat %s", file).split()}
        missing = [name for name in cluster.inventory.users if name not in listed]
        assert not missing, f"{file} lacks {', '.join(missing[:10])}: see usermod --add-subuids"


@on(lambda cluster, node: cluster.section(Containers).is_used and serves_users(node))
def test_user_namespaces_are_allowed(host: Host) -> None:
    limit = ask(host, "no user namespaces", "cat /proc/sys/user/max_user_namespaces")
    assert int(limit) > 0, "user.max_user_namespaces is 0"
