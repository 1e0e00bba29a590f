"""Drains, resumes and lists jobs, each node by the scheduler that it belongs to."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rackwright.common import hostlist
from rackwright.engine.channel import Channel
from rackwright.engine.site import Site
from rackwright.model import Cluster
from rackwright.model.kubernetes import TOOL
from rackwright.rolekit import drains


@dataclass(frozen=True)
class Schedulers:
    cluster: Cluster
    controller: Channel

    def states(self, names: Sequence[str]) -> str:
        """NODE|STATE|REASON for at least these nodes."""
        of_slurm, with_pods = self._split(names)
        text = self.controller.run("ask Slurm about its nodes", *drains.QUERY) if of_slurm else ""
        return text + self._kubernetes("ask about its nodes", with_pods, "drains")

    def drain(self, names: Sequence[str], reason: str) -> None:
        of_slurm, with_pods = self._split(names)
        self._update("drain", of_slurm, "State=DRAIN", f"Reason={reason}")
        self._kubernetes("drain", with_pods, "drain", "--", reason)

    def resume(self, names: Sequence[str]) -> None:
        of_slurm, with_pods = self._split(names)
        self._update("resume", of_slurm, "State=RESUME")
        self._kubernetes("resume", with_pods, "resume")

    def jobs_on(self, names: Sequence[str]) -> list[str]:
        of_slurm, with_pods = self._split(names)
        query = ("squeue", "-ah", "-o", "%i", "-w", hostlist.compress(of_slurm))
        jobs = self.controller.run("ask Slurm about its jobs", *query).split() if of_slurm else []
        pods = self._kubernetes("list the jobs", with_pods, "jobs").splitlines()
        return jobs + [line.split()[0] for line in pods]

    def _split(self, names: Sequence[str]) -> tuple[list[str], list[str]]:
        with_pods = {node.name for node in self.cluster.pod_nodes}
        return [n for n in names if n not in with_pods], [n for n in names if n in with_pods]

    def _update(self, verb: str, names: Sequence[str], *fields: str) -> None:
        if listed := hostlist.compress(names):
            argv = ("scontrol", "update", f"NodeName={listed}", *fields)
            self.controller.run(f"{verb} {listed}", *argv)

    def _kubernetes(self, what: str, names: Sequence[str], *words: str) -> str:
        return self.controller.run(f"{what} in Kubernetes", TOOL, *words, *names) if names else ""


@contextlib.contextmanager
def reached(site: Site) -> Iterator[Schedulers]:
    with site.controller() as controller:
        yield Schedulers(site.cluster, controller)
