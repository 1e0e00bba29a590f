"""What Slurm says of its nodes, jobs and reservations."""

from __future__ import annotations

import functools
import os
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass

# Without a type, Slurm writes gpu:8 or gpu:(null):8.
_GRES = r"\bgpu:(?:([\w.+-]+):|\(null\):)?(\d+)"
_OUT_OF_SERVICE = {
    "down",
    "drain",
    "fail",
    "maintenance",
    "not_responding",
    "unknown",
    "invalid_reg",
}


@dataclass
class Node:
    partitions: set[str]
    gpus: Counter[str]
    busy: Counter[str]
    is_out: bool

    @property
    def idle(self) -> Counter[str]:
        return self.gpus - self.busy


@dataclass
class Job:
    id: str
    user: str
    account: str
    qos: str
    partitions: set[str]
    is_waiting: bool
    gpus: Counter[str]
    # This is None for a job without a time limit.
    seconds: int | None
    start: int | None
    was_requeued: bool
    is_preempted: bool
    reason: str
    # These are hostlists, and empty unless the job names nodes.
    wanted_nodes: str
    shunned_nodes: str


@dataclass
class Reservation:
    name: str
    nodes: str
    node_names: set[str]
    # This is None if it has whole nodes.
    gpus: int | None
    start: int
    end: int
    users: set[str]
    accounts: set[str]

    def is_for(self, user: str) -> bool:
        """Whether some jobs of this user's may use it."""
        return user.lower() in self.users or bool(self.accounts and self.accounts & _groups(user))


def run(*argv: str) -> str:
    # A user's own SQUEUE_ and SINFO_ variables would change the output.
    env = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SINFO_"))}
    env["SLURM_TIME_FORMAT"] = "%s"
    done = subprocess.run(argv, capture_output=True, text=True, env=env, check=False)
    if done.returncode:
        sys.exit(f"gpus: Slurm does not answer: {done.stderr.strip()}")
    return done.stdout


def rows(command: str, fields: str, *options: str) -> list[dict[str, str]]:
    columns = ",".join(f"{field}:0|" for field in fields.split())
    lines = run(command, "--noheader", *options, "--Format", columns).splitlines()
    return [dict(zip(fields.split(), line.split("|"))) for line in lines]


@functools.cache
def names_in(hostlist: str) -> set[str]:
    return set(run("scontrol", "show", "hostnames", hostlist).split()) if hostlist else set()


@functools.cache
def _groups(user: str) -> set[str]:
    """The accounts that the user may submit to."""
    query = ("list", "associations", f"user={user}", "format=Account,MaxSubmit")
    found = (row.split("|") for row in run("sacctmgr", "-nP", *query).splitlines())
    return {account for account, most_jobs in found if most_jobs != "0"}


def nodes() -> dict[str, Node]:
    found: dict[str, Node] = {}
    for row in rows("sinfo", "NodeList Gres GresUsed StateComplete PartitionName", "-aN"):
        states = set(row["StateComplete"].split("+"))
        # A node that is being switched on does not answer yet, and is in service.
        states -= {"not_responding"} if "powering_up" in states else set()
        gpus, busy = _counted(_GRES, row["Gres"]), _counted(_GRES, row["GresUsed"])
        node = Node(set(), gpus, busy, is_out=bool(states & _OUT_OF_SERVICE))
        found.setdefault(row["NodeList"], node).partitions.add(row["PartitionName"])
    return found


def jobs() -> list[Job]:
    fields = "JobArrayID UserName Account QOS Partition State tres-alloc TimeLimit StartTime "
    return [
        Job(
            id=row["JobArrayID"],
            user=row["UserName"],
            account=row["Account"],
            qos=row["QOS"],
            partitions=set(row["Partition"].split(",")),
            is_waiting=row["State"] == "PENDING",
            gpus=_gpus_of(row["tres-alloc"]),
            seconds=_seconds(row["TimeLimit"]),
            start=int(row["StartTime"]) if row["StartTime"].isdigit() else None,
            was_requeued=row["RestartCnt"] != "0",
            is_preempted=row["State"] != "PENDING" and row["PreemptTime"].isdigit(),
            reason=row["Reason"],
            wanted_nodes=row["ReqNodes"],
            shunned_nodes=row["ExcNodes"],
        )
        for row in rows("squeue", fields + "RestartCnt PreemptTime ReqNodes ExcNodes Reason", "-a")
    ]


def reservations() -> list[Reservation]:
    found = []
    for line in run("scontrol", "-o", "show", "reservation").splitlines():
        field = dict(re.findall(r"(\w+)=(\S*)", line))
        if field.get("Nodes", "(null)") in ("(null)", ""):
            continue
        gpus = re.search(r"gres/gpu=(\d+)", field["TRES"])
        found.append(
            Reservation(
                name=re.sub(r"^rackwright-(.+?)(-\d+)?$", r"\1", field["ReservationName"]),
                nodes=field["Nodes"],
                node_names=names_in(field["Nodes"]),
                gpus=int(gpus[1]) if gpus else None,
                start=int(field["StartTime"]),
                end=int(field["EndTime"]),
                users=set(field["Users"].lower().split(",")),
                accounts=set(field["Accounts"].split(",")) - {"(null)"},
            )
        )
    return sorted(found, key=lambda one: one.start)


def _counted(pattern: str, text: str) -> Counter[str]:
    """Sums GPUs by type. The pattern's two groups match the type and the number."""
    counts: Counter[str] = Counter()
    for kind, number in re.findall(pattern, text):
        counts[kind or "untyped"] += int(number)
    return counts


def _gpus_of(tres: str) -> Counter[str]:
    typed = _counted(r"gres/gpu:([\w.+-]+)=(\d+)", tres)
    # gres/gpu=N counts all the job's GPUs. Those that no type accounts for are untyped.
    return typed + (_counted(r"gres/gpu()=(\d+)", tres) - Counter(untyped=sum(typed.values())))


def _seconds(limit: str) -> int | None:
    if not limit[:1].isdigit():
        return None
    parts = reversed(re.split("[-:]", limit))
    return sum(int(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86_400)))
