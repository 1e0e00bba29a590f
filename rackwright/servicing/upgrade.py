"""Rolls an upgrade through the cluster, and remembers how far it has come."""

from collections.abc import Callable, Sequence

from rackwright.common.errors import RackwrightError
from rackwright.engine.site import Site
from rackwright.model import Node
from rackwright.model.drivers import driver_for
from rackwright.servicing import rolling, slurm_upgrade, steps
from rackwright.servicing.records import Record


class Upgrade:
    """One run of `rackwright upgrade`. ``kinds`` are its flags: kernel, driver or slurm."""

    def __init__(self, site: Site, kinds: Sequence[str], limit: str | None) -> None:
        self.site, self.kinds, self.record = site, list(kinds), Record(site, "upgrade")
        cluster = site.cluster
        chosen = [node for node in cluster.select(limit) if node.name not in cluster.out_of_service]
        # A node that does more than run jobs is rebooted only if it is named.
        self.rebooted = [node for node in chosen if limit or cluster.only_runs_jobs(node)]
        if self.kinds == ["driver"]:
            self.rebooted = [node for node in self.rebooted if driver_for(cluster, node)]
        if "slurm" in kinds:
            cluster.require_slurm("upgrade --slurm")
            if any(node.has_slurm and node.system.has_external_slurm for node in cluster.nodes):
                cause = "slurm.packages is external, so there are no packages to upgrade"
                raise RackwrightError(cause, "upgrade your build by hand, and set slurm.version")
        with_slurm = [node for node in chosen if node.has_slurm]
        self.nodes = with_slurm if "slurm" in kinds else self.rebooted
        self.done: list[str] = []
        if not self.nodes:
            fix = "name nodes with --limit; --driver leaves out those whose driver is external"
            raise RackwrightError("there is no node to upgrade", fix)

    def run(self, size: int, afresh: bool, confirm: Callable[[str], None]) -> None:
        site, cluster = self.site, self.site.cluster
        self.done = [] if afresh else self._done_before()
        left = [node for node in self.nodes if node.name not in self.done]
        is_slurm = "slurm" in self.kinds
        is_head_due = is_slurm and cluster.head.name not in self.done
        everyone = [node for node in cluster.nodes if node.has_slurm]
        session = rolling.survey(site, everyone if is_head_due else left, self.kinds)
        if is_slurm:
            left = [node for node in left if node not in cluster.controllers]
        # A drained node that does not answer is out of service too.
        left = [node for node in left if session.runs[node.name].observed]
        busy = {run.node for run in session.runs.values() if run.observed and run.observed.job_ids}
        confirm(self._question(left, size, is_head_due))

        if self.kinds:
            with site.locked():
                reached = [run.node for run in session.runs.values() if run.observed]
                steps.deploy(site, reached, ["repositories"])
        if is_head_due:
            slurm_upgrade.refuse_other_offer(site)
            slurm_upgrade.download_for_controllers(site)
            self._record_done([])
            slurm_upgrade.upgrade_controllers(site)
        self._record_done(cluster.controllers if is_head_due else [])
        idle_first = sorted(left, key=lambda node: node in busy)
        for batch in self._batches(idle_first, size):
            kinds = self.kinds if batch[0] in self.rebooted else ["slurm"]
            rolling.service(site, batch, kinds, self.rebooted)
            self._record_done(batch)
        self.record.remove()

    def _batches(self, nodes: list[Node], size: int) -> list[list[Node]]:
        """Compute nodes in batches, then each server by itself, and the head last."""
        cluster = self.site.cluster
        plain = [node for node in nodes if cluster.only_runs_jobs(node)]
        others = sorted(set(nodes) - set(plain), key=lambda n: (n is cluster.head, n.name))
        return [plain[n : n + size] for n in range(0, len(plain), size)] + [[n] for n in others]

    def _done_before(self) -> list[str]:
        """The nodes that an interrupted run of the same upgrade has finished."""
        stored = self.record.read() or {"kinds": self.kinds, "done": []}
        if stored["kinds"] != self.kinds:
            flags = "".join(f" --{kind}" for kind in stored["kinds"])
            fix = "finish it with that command, or add --afresh to give it up"
            raise RackwrightError(f"`rackwright upgrade{flags}` is unfinished", fix)
        if stored["done"]:
            self.site.progress(f"going on after {', '.join(stored['done'])}")
        return list(stored["done"])

    def _record_done(self, nodes: Sequence[Node]) -> None:
        self.done += [node.name for node in nodes]
        self.record.write({"kinds": self.kinds, "done": self.done})

    def _question(self, left: list[Node], size: int, is_head_due: bool) -> str:
        parts = []
        if is_head_due:
            parts.append("stop Slurm's controller while it is upgraded")
        if self.kinds and left:
            parts.append(f"upgrade {', '.join(self.kinds)} on {steps.listed(left)}")
        if rebooted := [node for node in left if node in self.rebooted]:
            parts.append(f"drain and reboot {steps.listed(rebooted)}, {size} at a time")
        return f"This will {'; '.join(parts) or 'close the upgrade'}. Go on?"
