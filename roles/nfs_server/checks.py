import re

from testinfra.host import Host

from rackwright.model import Cluster, Node
from rackwright.rolekit.asking import ask
from rackwright.rolekit.check_scopes import on
from rackwright.roles.nfs_server import exports_of


@on(lambda cluster, node: exports_of(cluster, node) and len(cluster.nodes) > 1)
def test_exports_reach_only_the_cluster(host: Host, cluster: Cluster, node: Node) -> None:
    table = ask(host, "the export table cannot be read", "exportfs -s")
    rows = re.findall(r"(?m)^(\S+)\s+(\S*)\((.*)\)", table)
    for folder, clients in exports_of(cluster, node).items():
        wanted = set(clients)
        options = {client: listed.split(",") for path, client, listed in rows if path == folder}
        # exportfs prints the full name of a client that was given by its short one.
        found = {client if client in wanted else client.split(".")[0] for client in options}
        assert found == wanted, f"{folder} goes to {sorted(options)}, not {sorted(wanted)}"
        assert all("root_squash" in o for o in options.values()), f"{folder} trusts clients' root"
