from testinfra.host import Host

from rackwright.model import Cluster, Node
from rackwright.rolekit.asking import ask
from rackwright.rolekit.check_scopes import on


def test_names_resolve_to_their_addresses(host: Host, cluster: Cluster, node: Node) -> None:
    for other in dict.fromkeys((node, cluster.head)):
        found = ask(host, f"{other.name} does not resolve", "getent ahostsv4 %s", other.name)
        address = found.split()[0]
        assert other.address in (None, address), f"{other.name} is {address}, not {other.address}"


@on(lambda cluster, node: node.runs_slurm_jobs and len(cluster.compute_nodes) > 1)
def test_its_own_name_is_not_loopback(host: Host, node: Node) -> None:
    address = ask(host, f"{node.name} does not resolve", "getent ahostsv4 %s", node.name).split()[0]
    assert not address.startswith("127."), (
        f"{node.name} is {address} here, which breaks MPI; give it an address: in the inventory"
    )


@on(lambda cluster, node: node is not cluster.head)
def test_clock_follows_the_head(host: Host, cluster: Cluster) -> None:
    # chronyc tries up to 45 times, a second apart, until the clock is less than a second off.
    ask(host, f"the clock is not in step with {cluster.head.name}", "chronyc waitsync 45 1 0 1")
