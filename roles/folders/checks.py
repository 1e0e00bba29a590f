from testinfra.host import Host

from rackwright.model import Cluster, Node
from rackwright.rolekit.asking import ask
from rackwright.rolekit.check_scopes import on


def _sees_a_shared_folder(cluster: Cluster, node: Node) -> bool:
    return any(cluster.has_path(node, path) for path in cluster.inventory.shared_folders)


@on(_sees_a_shared_folder)
def test_shared_folders_belong_to_their_groups(host: Host, cluster: Cluster, node: Node) -> None:
    for path, folder in cluster.inventory.shared_folders.items():
        if not cluster.has_path(node, path):
            continue
        asking = f"timeout -s KILL 20 {node.system.gnu_stat} --cached=never -c %s %s"
        gid, mode = ask(host, f"{path} cannot be seen", asking, "%g %a", path).split()
        wanted = (str(cluster.gids[folder.group]), "2775" if folder.public else "2770")
        assert (gid, mode) == wanted, f"{path} has gid {gid} and mode {mode}, not {wanted}"
