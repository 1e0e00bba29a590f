from testinfra.host import Host

from rackwright.rolekit.asking import ask
from rackwright.rolekit.check_scopes import on
from rackwright.roles.health import PROGRAM


@on("compute")
def test_node_passes_its_health_check(host: Host) -> None:
    ask(host, "the node is sick", PROGRAM)
