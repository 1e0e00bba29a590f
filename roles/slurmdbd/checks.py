from testinfra.host import Host

from rackwright.model import Cluster
from rackwright.verify.asking import ask
from rackwright.verify.scope import on


@on("head")
def test_the_controller_reports_to_accounting(host: Host, cluster: Cluster) -> None:
    command = "sacctmgr -nP list cluster format=Cluster,ControlHost"
    rows = ask(host, "slurmdbd does not answer", command).splitlines()
    controllers = dict(row.split("|") for row in rows)
    assert controllers.get(cluster.name), f"no controller of {cluster.name} has registered"
