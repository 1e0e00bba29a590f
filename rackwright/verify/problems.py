"""What `status` finds wrong, each with the command that an admin would run next."""

import json
import shlex
from collections.abc import Iterator
from typing import Any, NamedTuple

from testinfra.host import Host

from rackwright.engine.bmcs import BmcAnswer
from rackwright.model import Cluster
from rackwright.model.monitoring import ASK_PROGRAM, monitoring_of
from rackwright.rolekit import drains

# These follow `rackwright`. The screen fills in the inventory, and the hosts with the problem.
VERIFY = "verify {inventory}"
READ_LOGS = "logs {inventory} {hosts}"
TRY_A_LOGIN = "exec {inventory} {hosts} -- uptime"


class Problem(NamedTuple):
    node: str | None
    # Scripts read this in the JSON output, so its wording stays.
    cause: str
    next: str = VERIFY
    # For people, if the cause is not a sentence.
    in_words: str = ""
    # The node gives no answer at all.
    is_silent: bool = False

    @property
    def sentence(self) -> str:
        return self.in_words or self.cause


def of_nodes(cluster: Cluster, nodes: list[dict[str, Any]]) -> Iterator[Problem]:
    """The nodes that are not in service, and the compute nodes that no scheduler lists."""
    for node in nodes:
        if not node["in_service"]:
            cause = f"{node['state']}: {node['reason'] or 'no reason given'}"
            is_silent = not node.get("responds", True)
            why, step = _why_out_of_service(node, is_silent)
            yield Problem(node["name"], cause, step, f"no job starts, because {why}", is_silent)
    known = {node["name"] for node in nodes}
    for name in (node.name for node in cluster.compute_nodes if node.name not in known):
        words = "no job starts, because no partition has the node"
        yield Problem(name, "in no partition", "plan {inventory}", words)


def _why_out_of_service(node: dict[str, Any], is_silent: bool) -> tuple[str, str]:
    reason = node["reason"]
    known_drains = {
        drains.BY_INVENTORY: (
            "the inventory says so ({}); once it is mended, take it from out_of_service",
            "deploy {inventory}",
        ),
        drains.BY_HAND: ("an admin has drained it ({})", "resume {inventory} {hosts}"),
        drains.FOR_SERVICE: (
            "an upgrade or a maintenance has not ended ({})",
            "history {inventory}",
        ),
        drains.FOR_REBOOT: ("it waits for a reboot", "deploy {inventory} --reboot"),
        drains.FOR_REPAIR: ("the cluster is repairing it: {}", "history {inventory}"),
        drains.HANDED_OVER: (
            "the cluster could not repair it: {}; once it is mended, resume it",
            "history {inventory}",
        ),
        drains.FOR_HEALTH: (
            "its health check fails: {}",
            "exec {inventory} {hosts} -- node-health",
        ),
    }
    for prefix, (words, step) in known_drains.items():
        if reason.startswith(prefix):
            return words.format(reason.removeprefix(prefix).strip()), step
    if is_silent:
        return "it does not answer the scheduler", TRY_A_LOGIN
    return f"it is {node['state']} ({reason or 'no reason given'})", READ_LOGS


def with_power(found: list[Problem], bmcs: dict[str, BmcAnswer]) -> Iterator[Problem]:
    """Adds to each node's first problem what its BMC says: whether it is off, or hangs."""
    silent = {problem.node for problem in found if problem.is_silent}
    untold = dict(bmcs)
    for problem in found:
        answer, step = untold.pop(problem.node or "", None), problem.next
        if answer is None:
            words = ""
        elif answer.error:
            words = f"its BMC {answer.error}"
        elif answer.power == "off":
            words, step = "it is switched off", "power {inventory} {hosts} on"
        elif problem.node in silent:
            words = "its power is on, so it hangs, is booting or is cut off"
            step = "power {inventory} {hosts} status"
        else:
            words = ""
        sentence = f"{problem.sentence.rstrip('.')}; {words}" if words else problem.in_words
        yield problem._replace(in_words=sentence, next=step)


def of_alerts(cluster: Cluster, head: Host) -> Iterator[Problem]:
    """The alerts that are firing in Prometheus."""
    if not monitoring_of(cluster):
        return
    # NodeDrained is left out: the scheduler's own list of drained nodes is newer and more exact.
    query = 'ALERTS{alertstate="firing", alertname!~"Heartbeat|NodeDrained"}'
    done = head.run(f"{ASK_PROGRAM} %s", query)
    if not done.succeeded:
        yield Problem(cluster.head.name, "Prometheus does not answer", f"{READ_LOGS} prometheus")
        return
    for labels in (alert["metric"] for alert in json.loads(done.stdout)):
        keys = ("alertname", "name", "mountpoint", "bus", "user", "job_id")
        cause = " ".join(labels[key] for key in keys if key in labels)
        words, step = _alert_in_words(labels) or (f"the alert {cause} is firing", READ_LOGS)
        is_silent = labels["alertname"] == "NodeDown"
        yield Problem(labels.get("node"), cause, step, words, is_silent)


def _alert_in_words(labels: dict[str, str]) -> tuple[str, str] | None:
    """Prometheus's ALERTS has the labels of an alert, but not the summary that is mailed."""

    def argument(label: str) -> str:
        return shlex.quote(labels.get(label, "")).replace("{", "{{").replace("}", "}}")

    on_them, label = "exec {inventory} {hosts} --", labels.get
    return {
        "NodeDown": ("the machine does not answer", TRY_A_LOGIN),
        "DaemonDown": (f"{label('name')} is not running", f"{READ_LOGS} {argument('name')}"),
        "MetricsStale": ("the metrics have stopped", READ_LOGS),
        "StorageFilling": (
            f"the file system {label('mountpoint')} is nearly full",
            f"{on_them} df -h {argument('mountpoint')}",
        ),
        "GpuLost": ("a GPU has gone missing", f"{READ_LOGS} kernel"),
        "GpuHot": (f"the GPU {label('bus')} is too hot", f"{on_them} nvidia-smi"),
        "GpuHeldIdle": (
            f"job {label('job_id')} of {label('user')} has been holding an idle GPU",
            f"{on_them} nvidia-smi",
        ),
    }.get(labels["alertname"])
