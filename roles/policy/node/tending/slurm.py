"""Reads the queue. A reading that fails raises an error, so nothing is done on a part of it."""

from __future__ import annotations

import re
import subprocess
from dataclasses import dataclass

ANSWER_SECONDS = 60
FIELDS = (
    "JobArrayID UserID Account State QOS Partition tres-alloc Sharing BatchFlag PreemptTime "
    "Reason admin_comment"
)
_CANNOT_START = ("Dependency", "JobHeld", "JobArrayTaskLimit")


@dataclass(frozen=True)
class Job:
    id: str
    uid: str
    account: str
    state: str
    qos: str
    partitions: list[str]
    gpus: int
    # Such a job may get more GPUs than it asks for.
    takes_whole_nodes: bool
    is_batch: bool
    preempted_at: int | None
    reason: str
    admin_comment: str

    @property
    def is_waiting(self) -> bool:
        return self.state == "PENDING"

    @property
    def is_ready(self) -> bool:
        """Whether it waits for nothing but its turn."""
        return self.is_waiting and not self.reason.startswith(_CANNOT_START)

    def update(self, **fields: str) -> list[str]:
        return ["scontrol", "update", f"JobId={self.id}", *map("=".join, fields.items())]


def run(*command: str) -> str:
    return subprocess.check_output(command, text=True, timeout=ANSWER_SECONDS)


def jobs(*options: str) -> list[Job]:
    # The release is read each time, because an upgrade changes it under this program.
    release = run("squeue", "--version").split()[-1]
    # From 26.05, OverSubscribe is NO for every ordinary job.
    sharing, whole_nodes = ("Exclusive", "NODE") if release >= "26.05" else ("OverSubscribe", "NO")
    columns = ",".join(f"{field}:0|" for field in FIELDS.replace("Sharing", sharing).split())
    rows = run("squeue", "--all", "--noheader", "--array", "--sort=i", *options, "-O", columns)
    # A line break in an admin's comment starts a line that is no job.
    whole = (row for row in rows.splitlines() if row.count("|") >= len(FIELDS.split()) - 1)
    return [parse(row, whole_nodes) for row in whole]


def parse(row: str, whole_nodes: str) -> Job:
    """``whole_nodes`` is what the column of sharing says of an exclusive job."""
    field = dict(zip(FIELDS.split(), row.split("|")))
    gpus = re.search(r"gres/gpu=(\d+)", field["tres-alloc"])
    return Job(
        id=field["JobArrayID"],
        uid=field["UserID"],
        account=field["Account"],
        state=field["State"],
        qos=field["QOS"],
        partitions=field["Partition"].split(","),
        gpus=int(gpus[1]) if gpus else 0,
        takes_whole_nodes=field["Sharing"] == whole_nodes,
        is_batch=field["BatchFlag"] != "0",
        preempted_at=int(field["PreemptTime"]) if field["PreemptTime"].isdigit() else None,
        reason=field["Reason"],
        admin_comment=field["admin_comment"],
    )


def nodes_in_service(partition: str) -> set[str]:
    rows = run("sinfo", "-hN", "-p", partition, "-O", "NodeList:0|,StateComplete:0")
    states = (row.split("|") for row in rows.splitlines())
    return {node for node, state in states if not {"down", "drain"} & set(state.split("+"))}
