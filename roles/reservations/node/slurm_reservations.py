#!/usr/bin/python3 -IS
"""Makes Slurm's reservations match /etc/rackwright/reservations.json.

plan   says what differs
apply  makes it match
keep   is the service: it applies every 15 minutes, and helps long jobs into their reservation
clear  deletes all of ours. It fails while a job runs in one, since Slurm would soon end that job

Ours are called rackwright-NAME-NUMBER, and no other is touched. Each time of a weekly one is a
reservation of its own, and the next two exist, so that no long job slips in between them.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import random
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any

SETTINGS = Path("/etc/rackwright/reservations.json")
# Members' jobs need no flag, running jobs run on, and those that named it are not held after it.
FLAGS = "MAGNETIC,IGNORE_JOBS,NO_HOLD_JOBS_AFTER"
# One that ends this soon is as good as past.
MARGIN_SECONDS = 60
APPLY_EVERY_SECONDS = 900
INVITE_EVERY_SECONDS = 5
MOST_INVITED = 20
# With these reasons, a job waits only for nodes.
NO_ROOM = ("ReqNodeNotAvail", "Resources", "Priority", "Nodes", "None")


class SlurmError(Exception):
    """A command failed, or what was asked cannot be done now."""


@dataclass(frozen=True)
class Booking:
    """One reservation in Slurm. Two are equal if one can stand for the other."""

    label: str
    nodes: frozenset[str]
    gpus: int | None
    # This is 0 once it has begun, because Slurm takes no start in the past.
    start: int
    end: int
    # It is for the jobs of these accounts, or else for these users.
    accounts: frozenset[str]
    users: frozenset[str] = field(compare=False)
    partition: str | None = field(default=None, compare=False)


def run(*argv: str) -> str:
    environment = os.environ | {"SLURM_TIME_FORMAT": "%s"}
    done = subprocess.run(argv, capture_output=True, text=True, env=environment, check=False)
    if done.returncode:
        raise SlurmError(f"{' '.join(argv)[:150]}: {(done.stdout + done.stderr).strip()}")
    return done.stdout


def names_in(nodes: str) -> frozenset[str]:
    return frozenset(run("scontrol", "show", "hostnames", nodes).split())


def present(now: int) -> dict[str, Booking]:
    """Our reservations, by their names in Slurm. One that has ended stays while it has jobs."""
    found = {}
    for line in run("scontrol", "-o", "show", "reservation").splitlines():
        said = dict(re.findall(r"(\w+)=(\S*)", line))
        if ours := re.fullmatch(r"rackwright-(.+)-\d+", said.get("ReservationName", "")):
            gpus, start = re.search(r"gres/gpu=(\d+)", said["TRES"]), int(said["StartTime"])
            found[ours[0]] = Booking(
                label=ours[1],
                nodes=names_in(said["Nodes"]),
                gpus=int(gpus[1]) if gpus else None,
                start=start if start > now else 0,
                end=int(said["EndTime"]),
                accounts=frozenset(said["Accounts"].split(",")) - {"(null)"},
                users=frozenset(said["Users"].split(",")) - {"(null)"},
            )
    return found


def wanted(settings: dict[str, Any], now: int) -> Iterator[Booking]:
    members = json.loads(run(*settings["list_members"])) if settings["list_members"] else None
    for one in settings["reservations"]:
        if not (times := list(islice(times_of(one, now), 2))):
            continue
        users = set()
        if not one["accounts"]:
            users = set(users_of(one, members, settings["group_names"]))
            if settings["has_accounts"]:
                # Slurm refuses the whole list for one user who has no account.
                known = run("sacctmgr", "-nP", "list", "associations", "format=User").split()
                users = {user for user in users if user.lower() in known}
            # A reservation needs a user, and root may use any.
            users.add("root")
        for start, end in times:
            yield Booking(
                label=one["name"],
                nodes=names_in(one["nodes"]),
                gpus=one["gpus"],
                start=start if start > now else 0,
                end=end,
                accounts=frozenset(one["accounts"]),
                users=frozenset(users),
                partition=one["partition"],
            )


def users_of(
    one: dict[str, Any], members: list[dict[str, Any]] | None, group_names: dict[str, str]
) -> Iterator[str]:
    """Its users who exist, since Slurm refuses a reservation for one who does not."""
    for member in members or ():
        is_in_group = {group_names.get(g, g) for g in member["groups"]} & {*one["groups"]}
        is_plain = re.fullmatch(r"\w[\w.@\\-]*", member["name"])
        if is_plain and (is_in_group or member["name"] in one["directory_users"]):
            yield member["name"]
    yield from one["users"]


def times_of(one: dict[str, Any], now: int) -> Iterator[tuple[int, int]]:
    """The start and end of each time that is not over. Weeks go by the clock on the wall."""
    start, end, final = (datetime.fromisoformat(one[key]) for key in ("from", "until", "final_end"))
    while end <= final:
        if end.timestamp() > now + MARGIN_SECONDS:
            yield int(start.timestamp()), int(end.timestamp())
        start, end = start + timedelta(weeks=1), end + timedelta(weeks=1)


def spelt(moment: float) -> str:
    return time.strftime("%FT%T", time.localtime(moment))


def create(name: str, booking: Booking) -> None:
    fields = {
        "ReservationName": name,
        "Nodes": ",".join(sorted(booking.nodes)),
        "StartTime": spelt(booking.start) if booking.start > time.time() + 1 else "now",
        "EndTime": spelt(booking.end),
        "Users": ",".join(sorted(booking.users)),
        "Accounts": ",".join(sorted(booking.accounts)),
        "Flags": FLAGS,
        "TRES": booking.gpus and f"gres/gpu={booking.gpus}",
        "PartitionName": booking.partition,
    }
    run("scontrol", "create", "reservation", *(f"{k}={v}" for k, v in fields.items() if v))


def jobs_in(name: str, states: str) -> list[str]:
    return run("squeue", "-ah", "-o", "%i", "-t", states, "-R", name).split()


def withdraw(name: str) -> None:
    """Deletes a reservation. Slurm keeps one that has running jobs, so such a one is ended."""
    for job in jobs_in(name, "PENDING"):
        run("scontrol", "update", f"JobId={job}", "ReservationName=")
    if jobs_in(name, "CONFIGURING,RUNNING,SUSPENDED,COMPLETING"):
        run("scontrol", "update", f"ReservationName={name}", f"EndTime={spelt(time.time() + 5)}")
        time.sleep(7)
    else:
        run("scontrol", "delete", f"ReservationName={name}")


def differences(settings: dict[str, Any]) -> Iterator[tuple[str, Callable[[], object]]]:
    """What has to be done: a sentence for each step, and the step."""
    now = int(time.time())
    missing, found = list(wanted(settings, now)), present(now)
    for name, booking in found.items():
        if booking in missing:
            users = missing.pop(missing.index(booking)).users
            if leaving := booking.users - users:
                # Slurm lets no user go who has a job in it.
                users |= leaving & {*run("squeue", "-ah", "-o", "%u", "-R", name).split()}
            if users != booking.users:
                change = (f"ReservationName={name}", f"Users={','.join(sorted(users))}")
                step = partial(run, "scontrol", "update", *change)
                yield f"change who may use the reservation {booking.label}", step
        elif booking.end > now + MARGIN_SECONDS:
            what = f"the reservation {booking.label} until {spelt(booking.end)}"
            yield f"withdraw {what}", partial(withdraw, name)
    taken = set(found)
    for booking in missing:
        names = (f"rackwright-{booking.label}-{number}" for number in count(1))
        taken.add(name := next(name for name in names if name not in taken))
        what = f"{booking.label} until {spelt(booking.end)}"
        yield f"reserve nodes for {what}", partial(create, name, booking)


def clear() -> None:
    found = present(int(time.time()))
    for name in found:
        if jobs := jobs_in(name, "CONFIGURING,RUNNING,SUSPENDED"):
            raise SlurmError(
                f"the jobs {', '.join(jobs[:10])} run in {name}, and would be ended without it: "
                "keep an entry under reservations:, even a past one, until they have finished"
            )
    for name in found:
        withdraw(name)


def has_idle_gpus(nodes: frozenset[str]) -> bool:
    """Whether any of these nodes has a GPU to spare, or has none at all."""
    rows = run("sinfo", "-ahN", "-n", ",".join(nodes), "-O", "Gres:0|,GresUsed:0").splitlines()
    counts = [
        [
            sum(map(int, re.findall(r"gpu:(?:[^:,]+:)?(\d+)(?![^,(])", part)))
            for part in row.split("|")
        ]
        for row in rows
    ]
    return any(used < max(offered, 1) for offered, used in counts)


def invite() -> None:
    """Names each reservation, for a moment, in its members' jobs that would outlast it.

    From 25.11, Slurm draws only those jobs into a reservation that end within it. Towards its end,
    hardly any would start. A job that names it can start, but nowhere else, so the name goes again.
    """
    if run("scontrol", "--version").split()[-1] < "25.11":
        return
    now = int(time.time())
    for name, booking in present(now).items():
        if booking.start or booking.end < now + MARGIN_SECONDS or not has_idle_gpus(booking.nodes):
            continue
        queue = run("squeue", "-ah", "-t", "PENDING", "-o", "%A|%u|%a|%v|%r")
        invited = [
            job
            for job, user, account, named, reason in (r.split("|", 4) for r in queue.splitlines())
            if user in booking.users - {"root"} or account in booking.accounts
            if named == "(null)" and reason.startswith(NO_ROOM)
        ]
        # Some may suit no node of this reservation, so all get a turn.
        invited = random.sample(invited, min(len(invited), MOST_INVITED))
        set_reservation(invited, name)
        if invited:
            time.sleep(INVITE_EVERY_SECONDS)
            waiting = run("squeue", "-ah", "-t", "PENDING", "-o", "%A").split()
            set_reservation([job for job in invited if job in waiting], "")


def set_reservation(jobs: list[str], name: str) -> None:
    for job in jobs:
        # This fails for a job whose partition lacks the reservation's nodes.
        with contextlib.suppress(SlurmError):
            run("scontrol", "update", f"JobId={job}", f"ReservationName={name}")


@contextlib.contextmanager
def locked() -> Iterator[None]:
    """A deploy and the service may come at once."""
    with SETTINGS.open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def apply(acts: bool = True) -> None:
    """One reservation that Slurm refuses does not hold up the others."""
    errors = []
    with locked():
        for sentence, step in differences(json.loads(SETTINGS.read_text())):
            print(sentence, flush=True)
            try:
                if acts:
                    step()
            except SlurmError as error:
                errors.append(str(error))
    if errors:
        raise SlurmError("\n".join(errors))


def keep() -> None:
    next_apply = time.monotonic() + APPLY_EVERY_SECONDS / 3
    while True:
        try:
            if time.monotonic() >= next_apply:
                next_apply = time.monotonic() + APPLY_EVERY_SECONDS
                apply()
            invite()
        except SlurmError as error:
            print(error, file=sys.stderr, flush=True)
        time.sleep(INVITE_EVERY_SECONDS)


def main() -> None:
    steps: dict[str, Callable[[], None]] = {
        "plan": lambda: apply(acts=False),
        "apply": apply,
        "keep": keep,
        "clear": clear,
    }
    if len(sys.argv) != 2 or sys.argv[1] not in steps:
        sys.exit(f"usage: slurm-reservations {'|'.join(steps)}")
    try:
        steps[sys.argv[1]]()
    except SlurmError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
