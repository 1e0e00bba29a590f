from testinfra.host import Host

from rackwright.model import Cluster
from rackwright.model.scratch import Scratch
from rackwright.rolekit.asking import ask
from rackwright.rolekit.check_scopes import on, runs_slurm_jobs
from rackwright.rolekit.templates import LIBRARY


@on(runs_slurm_jobs)
def test_scratch_has_room(host: Host, cluster: Cluster) -> None:
    folder = cluster.section(Scratch).jobs
    free_blocks = int(ask(host, f"{folder} cannot be read", "stat -f -c %s %s", "%a", folder))
    assert free_blocks > 0, f"{folder} is full"


@on(lambda cluster, node: node.runs_slurm_jobs and cluster.section(Scratch).is_purged)
def test_the_purge_accepts_its_root(host: Host, cluster: Cluster) -> None:
    opening = "import sys; from purge.guards import open_root; open_root(sys.argv[1])"
    area = str(cluster.section(Scratch).users)
    ask(host, "the purge refuses to run", "cd %s && python3 -BS -c %s %s", LIBRARY, opening, area)
