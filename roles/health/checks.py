from testinfra.host import Host

from rackwright.roles.health import PROGRAM
from rackwright.verify.asking import ask
from rackwright.verify.scope import on


@on("compute")
def test_node_passes_its_health_check(host: Host) -> None:
    ask(host, "the node is sick", PROGRAM)
