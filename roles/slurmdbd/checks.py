from testinfra.host import Host

from rackwright.model import Cluster
from rackwright.rolekit.asking import ask
from rackwright.rolekit.check_scopes import on
from rackwright.roles.slurmdbd import LOGIN_FILE


@on("head")
def test_the_controller_reports_to_accounting(host: Host, cluster: Cluster) -> None:
    command = "sacctmgr -nP list cluster format=Cluster,ControlHost"
    rows = ask(host, "slurmdbd does not answer", command).splitlines()
    controllers = dict(row.split("|") for row in rows)
    assert controllers.get(cluster.name), f"no controller of {cluster.name} has registered"


@on("head")
def test_the_database_cannot_roll_accounting_back(host: Host) -> None:
    query = "SHOW GLOBAL VARIABLES LIKE 'innodb_snapshot_isolation'"
    command = "mariadb --defaults-extra-file=%s --skip-column-names --execute %s"
    setting = ask(host, "MariaDB does not answer", command, LOGIN_FILE, query)
    # Older servers have no such variable.
    assert not setting.endswith("ON"), "innodb_snapshot_isolation is on, and Slurm needs it off"
