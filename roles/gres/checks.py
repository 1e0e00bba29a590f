from testinfra.host import Host

from rackwright.model import Cluster, Node
from rackwright.model.slurm import parse_gpus
from rackwright.rolekit.asking import ask
from rackwright.rolekit.check_scopes import on
from rackwright.roles.gres import accounted_resources


@on(lambda cluster, node: node.offered_gpus)
def test_slurm_offers_every_gpu(host: Host, node: Node) -> None:
    gres = ask(host, "sinfo fails", "sinfo -ahN -n %s -o %s", node.name, "%G")
    found, wanted = parse_gpus(gres), dict(node.gpu_counts)
    if "" in wanted:  # slurmd may add a type that gres.conf or NVML gives it
        found = {"": sum(found.values())}
    assert found == wanted, f"Slurm offers the GPUs {found}, not {wanted}"


@on(lambda cluster, node: node is cluster.head and accounted_resources(cluster))
def test_accounting_counts_gpus(host: Host, cluster: Cluster) -> None:
    rows = ask(host, "slurmdbd does not answer", "sacctmgr -nP list tres format=Type,Name")
    # The database does not tell letter case apart.
    tracked = rows.replace("|", "/").lower().splitlines()
    missing = [name for name in accounted_resources(cluster) if name.lower() not in tracked]
    assert not missing, f"accounting does not track {', '.join(sorted(missing))}"
