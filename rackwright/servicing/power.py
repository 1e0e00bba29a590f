"""Switches nodes' power, so that no job is lost unasked and none is sent to a node that is off."""

from collections.abc import Sequence

from rackwright.common import hostlist
from rackwright.common.errors import RackwrightError
from rackwright.engine import bmcs
from rackwright.engine.bmcs import BmcAnswer
from rackwright.engine.channel import Channel
from rackwright.model import Cluster, Node
from rackwright.rolekit import drains
from rackwright.rolekit.in_words import first_ten
from rackwright.servicing.schedulers import Schedulers

# As an admin's own drain, it also keeps the cluster's repair from switching the node on again.
SWITCHED_OFF = f"{drains.BY_HAND}switched off"
_INSIST = "add --force if you mean it; nothing was switched"


class Switching:
    def __init__(self, cluster: Cluster, controller: Channel, insists: bool) -> None:
        self.cluster, self.controller, self.insists = cluster, controller, insists
        self.schedulers = Schedulers(cluster, controller)
        self.warnings: list[str] = []

    def run(self, action: str, nodes: Sequence[Node], *flags: str) -> dict[str, BmcAnswer]:
        """``action`` is on, off or cycle. A node whose BMC gives no answer is left as it is."""
        if action != "on" and not self.insists:
            self._refuse_servers(nodes)
        answers = bmcs.ask(self.controller, "status", [node.name for node in nodes], *flags)
        names = [name for name, answer in answers.items() if not answer.error]
        if action != "on":
            self._take_out(self._scheduled(names))
        switches_itself = action != "on" and self.controller.name in names
        if switches_itself:
            names.remove(self.controller.name)
        booting = [name for name in names if action == "cycle" or answers[name].power == "off"]
        answers |= bmcs.ask(self.controller, action, names)
        if action != "off":
            self._put_back(self._scheduled([n for n in names if not answers[n].error]), booting)
        if switches_itself:
            bmcs.switch_itself(self.controller, action)
            answers[self.controller.name] = BmcAnswer(
                "restarting" if action == "cycle" else "poweringoff", ""
            )
        return answers

    def _refuse_servers(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            if node is self.cluster.head or node.name == self.controller.name:
                raise RackwrightError(f"{node.name} runs the cluster's controller", _INSIST)
            if node in self.cluster.file_servers:
                raise RackwrightError(f"{node.name} serves files to other nodes' jobs", _INSIST)

    def _take_out(self, names: list[str]) -> None:
        try:
            self._refuse_jobs(names)
            reasons = self.schedulers.drain_reasons(names)
            not_held = drains.not_held(names, reasons)
            self.schedulers.drain(not_held, SWITCHED_OFF)
        except RackwrightError as error:
            if not self.insists:
                raise RackwrightError(error.cause, _INSIST) from None
            self.warnings.append(error.cause)
            return
        try:
            # A job may have started between the first look and the drain.
            self._refuse_jobs(names)
        except RackwrightError:
            self.schedulers.resume([name for name in not_held if name not in reasons])
            for name in set(not_held) & set(reasons):
                self.schedulers.drain([name], reasons[name])
            raise

    def _refuse_jobs(self, names: list[str]) -> None:
        if not self.insists and (jobs := self.schedulers.jobs_on(names)):
            cause = f"job {first_ten(jobs)} would be killed on {hostlist.compress(names)}"
            raise RackwrightError(cause, _INSIST)

    def _put_back(self, names: list[str], booting: list[str]) -> None:
        try:
            reasons = self.schedulers.drain_reasons(names)
            ours = [name for name, reason in reasons.items() if reason.startswith(SWITCHED_OFF)]
            self.schedulers.resume_once_booted([name for name in ours if name in booting])
            self.schedulers.resume([name for name in ours if name not in booting])
        except RackwrightError as error:
            self.warnings.append(f"{error.cause}; `rackwright resume` lifts the drain")

    def _scheduled(self, names: list[str]) -> list[str]:
        return [n for n in names if self.cluster.by_name[n] in self.cluster.scheduled_nodes]
