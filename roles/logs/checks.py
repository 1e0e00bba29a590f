import uuid

from testinfra.host import Host

from rackwright.model.monitoring import monitoring_of
from rackwright.rolekit.asking import ask
from rackwright.rolekit.check_scopes import on
from rackwright.roles.logs import FOLDER


@on(lambda cluster, node: node is not cluster.head and monitoring_of(cluster))
def test_the_log_reaches_the_head(host: Host, head: Host) -> None:
    mark = f"verify {uuid.uuid4()}"
    ask(host, "logger fails", "logger -t rackwright %s", mark)
    look = f"journalctl -qD {FOLDER} MESSAGE=%s | grep -q . && exit"
    wait = f"for _ in $(seq 30); do {look}; sleep 1; done; echo waited 30 s; false"
    ask(head, "a new line of this node's log has not reached the head", wait, mark)
