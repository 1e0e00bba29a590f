from testinfra.host import Host

from rackwright.model import Cluster, Node
from rackwright.rolekit.asking import ask
from rackwright.rolekit.check_scopes import on
from rackwright.roles.mounts.sources import source_of


@on(lambda cluster, node: cluster.mounts_on(node))
def test_shared_storage_is_mounted_and_answers(host: Host, cluster: Cluster, node: Node) -> None:
    # The table lists a dead or evicted mount too. Asking also makes an automounter mount it.
    asking = f"timeout -s KILL 20 {node.system.gnu_stat} --cached=never %s >/dev/null 2>&1"
    answers = {path: host.run(asking, f"{path}/.").succeeded for path in cluster.mounts_on(node)}
    rows = [line.split() for line in ask(host, "no mount table", "cat /proc/mounts").splitlines()]
    table = {row[1]: row for row in rows if row[2] != "autofs"}
    for path, mount in cluster.mounts_on(node).items():
        assert path in table, f"{path} is not mounted"
        if mount.type != "external":
            wanted = source_of(cluster, node, path)
            what, kind = wanted.as_listed, wanted.type
            source, _, found = table[path][:3]
            assert kind == "none" or found.startswith(kind), f"{path} is {found}, not {kind}"
            assert kind != "nfs" or source == what, f"{path} comes from {source}, not {what}"
        assert answers[path], f"{path} does not answer"
