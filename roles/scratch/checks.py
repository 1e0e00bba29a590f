from testinfra.host import Host

from rackwright.model import Cluster
from rackwright.roles.scratch import jobs_folder
from rackwright.verify.asking import ask
from rackwright.verify.scope import on


@on("compute")
def test_scratch_has_room(host: Host, cluster: Cluster) -> None:
    folder = jobs_folder(cluster)
    free_blocks = int(ask(host, f"{folder} cannot be read", "stat -f -c %s %s", "%a", folder))
    assert free_blocks > 0, f"{folder} is full"
