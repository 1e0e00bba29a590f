from testinfra.host import Host

from rackwright.model import Cluster, Node
from rackwright.model.health import Health
from rackwright.rolekit.asking import ask
from rackwright.rolekit.check_scopes import on
from rackwright.rolekit.templates import LIBRARY
from rackwright.roles.repair import is_repaired

_EXAMINE = f"""import sys
sys.path.append("{LIBRARY}")
from repair import wire
wire.ask(sys.argv[1], int(sys.argv[2]), "examine", 80)"""


@on(is_repaired)
def test_the_head_can_ask_for_a_cure(head: Host, cluster: Cluster, node: Node) -> None:
    port = str(cluster.section(Health).repair_port)
    trouble = "the head cannot examine the node"
    ask(head, trouble, "python3 -ISB -c %s %s %s", _EXAMINE, node.name, port)
