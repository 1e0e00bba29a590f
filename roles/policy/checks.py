import json

from testinfra.host import Host

from rackwright.model import Cluster
from rackwright.model.policy import Policy
from rackwright.rolekit.asking import ask
from rackwright.rolekit.check_scopes import on
from rackwright.roles.policy import budgets


@on(lambda cluster, node: node is cluster.head and cluster.section(Policy).is_used)
def test_the_controller_enforces_the_policy(host: Host, cluster: Cluster) -> None:
    rows = ask(host, "the controller does not answer", "scontrol show config").splitlines()
    config = {key.strip(): value for key, _, value in (row.partition(" = ") for row in rows)}
    wanted = {"AccountingStorageEnforce": "limits", "JobSubmitPlugins": "lua"}
    if cluster.section(Policy).preempts:
        wanted["PreemptType"] = "preempt/qos"
    for key, value in wanted.items():
        assert value in config.get(key, ""), f"the controller runs with {key}={config.get(key)}"


@on(lambda cluster, node: node.has_role("login") and bool(cluster.section(Policy).budgets))
def test_users_can_see_their_budgets(host: Host) -> None:
    trouble = json.loads(ask(host, "gpus fails", "/usr/local/bin/gpus --json"))["budgets_error"]
    assert not trouble, f"{trouble}; on the head, see `journalctl -u '{budgets.UNIT}*'`"
