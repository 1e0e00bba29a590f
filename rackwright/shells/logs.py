"""Reads the journals and Slurm's logs of many nodes, and merges them by time."""

import contextlib
import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from gevent.pool import Pool

from rackwright.common.errors import RackwrightError, quoted
from rackwright.engine.channel import Channel
from rackwright.engine.site import Site
from rackwright.model import Node
from rackwright.model.units import seconds_from_now
from rackwright.rolekit.templates import shipped
from rackwright.roles.logs.rotation import slurm_logs
from rackwright.shells.job_records import KERNELS_TROUBLE, Job


class Line(NamedTuple):
    time: float
    host: str
    source: str
    text: str


class Question(NamedTuple):
    # As files/read_logs.py takes it; see `parse_since`.
    since: dict[str, Any]
    # The most lines that one look gives for a host.
    most_lines: int
    unit: str | None = None
    job: Job | None = None
    follows: bool = False


def parse_since(text: str) -> dict[str, Any]:
    """Each node works the moment out on its own clock."""
    if (seconds := seconds_from_now(text)) is not None:
        return {"ago": seconds}
    with contextlib.suppress(ValueError):
        return {"date": datetime.fromisoformat(text).isoformat()}
    fix = "write how long ago, like 2h; or a time in the nodes' zone, like 2027-03-01T08:00"
    raise RackwrightError(f"{quoted(text)} is not a time", fix)


class Reader:
    """Stays logged in to the nodes. Each look gives the lines that have come since the last."""

    def __init__(self, site: Site, nodes: Sequence[Node], question: Question) -> None:
        self._site = site
        self._requests = {node: self._first_request(node, question) for node in nodes}
        self._channels: dict[Node, Channel] = {}
        self._stack = contextlib.ExitStack()
        # The cause by host, for those that failed at the last look.
        self.failed: dict[str, str] = {}

    def look(self) -> list[Line]:
        self.failed = {}
        found = Pool(64).map(self._look_at, self._requests)
        return sorted((line for lines in found for line in lines), key=lambda line: line.time)

    def close(self) -> None:
        self._stack.close()

    def _first_request(self, node: Node, question: Question) -> dict[str, Any]:
        unit, job = question.unit, question.job
        files = slurm_logs(self._site.cluster, node)
        matches, kernel = [], None
        if unit:
            files = {
                name: path for name, path in files.items() if unit in (name, f"{name}.service")
            }
            matches = ["_TRANSPORT=kernel" if unit == "kernel" else f"--unit={unit}"]
        if job and job.started and node.name in job.nodes and unit in (None, "kernel"):
            kernel = {"pattern": KERNELS_TROUBLE, "since": job.started, "until": job.ended}
        return {
            "since": question.since,
            "count": question.most_lines,
            "follows": question.follows,
            "files": files,
            "matches": matches,
            "pattern": job and job.pattern,
            "kernel": kernel,
            "places": {},
        }

    def _look_at(self, node: Node) -> list[Line]:
        request = self._requests[node]
        try:
            # After a failure the next look logs in anew, so following outlasts a reboot.
            channel = self._channels.pop(node, None) or self._stack.enter_context(
                self._site.shell(node)
            )
            argv = ("python3", "-IS", "-c", shipped("read_logs.py"))
            reply = json.loads(channel.run("read the logs", *argv, stdin=json.dumps(request)))
        except RackwrightError as error:
            self.failed[node.name] = error.cause
            return []
        self._channels[node] = channel
        request.update(since={"time": reply["until"]}, places=reply["places"])
        return [Line(moment, node.name, source, text) for moment, source, text in reply["lines"]]
