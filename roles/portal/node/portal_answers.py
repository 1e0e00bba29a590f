#!/usr/bin/python3 -IS
"""Answers one question of the portal's, which comes as the payload of a munge credential.

use DAYS     the caller's GPU-hours by day, and those of the caller's groups
kubernetes   Kubernetes's nodes and queue, as `rackwright status` has them
problems     for admins: the head's daemons that do not run, the alerts that fire, and the repairs

What lies behind an answer is kept for all callers, so that visitors do not multiply the cost.
"""

from __future__ import annotations

import base64
import contextlib
import fcntl
import grp
import itertools
import json
import os
import pwd
import re
import runpy
import signal
import subprocess
import sys
import time
import urllib.request
from collections import Counter, defaultdict
from collections.abc import Callable
from datetime import date, timedelta
from pathlib import Path
from typing import Any

SETTINGS = Path("/etc/rackwright/portal-answers.json")
CACHE = Path("/var/cache/rackwright-portal-answers")
SUM_USAGE = Path(__file__).with_name("sum_usage.py")
REPAIRS = Path("/var/lib/rackwright-repair/cases.json")
PROMETHEUS = "http://127.0.0.1:9090"
PROMETHEUS_PASSWORD = Path("/etc/rackwright/monitoring/password")
DAEMONS = ("munge", "slurmctld", "slurmdbd", "mariadb")
KEPT_SECONDS = 10
# A reading is kept this many times as long as it took, which bounds its share of the head's time.
REST_FACTOR = 10
CREDENTIAL_SECONDS = 10
RUNS_AT_ONCE = 50_000

Json = dict[str, Any]


def kept(name: str, read: Callable[[], Json]) -> Json:
    """The last reading while it is new enough, or else a new one. A failure is kept too."""
    with (CACHE / f"{name}.json").open("a+") as file:
        # Those who come during a reading wait for it, and share it.
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        try:
            last: Json = json.load(file)
            if SETTINGS.stat().st_mtime < last["at"] <= time.time() < last["due"]:
                return last
        except ValueError:
            pass  # there is none yet, or its writer was killed
        began = time.time()
        try:
            found = read()
        except (OSError, ValueError, subprocess.SubprocessError, SystemExit) as error:
            print(f"{name}: {error!r}", file=sys.stderr)
            found = {
                "error": f"the head cannot read {name.partition('-')[0]}; its journal says why"
            }
        # A reading that timed out was slow, but must not outlast its cause by minutes.
        rest = 0 if "error" in found else REST_FACTOR * (time.time() - began)
        found |= {"at": began, "due": time.time() + max(KEPT_SECONDS, rest)}
        file.truncate(0)
        json.dump(found, file)
        return found


def everybodys_use(settings: Json, days: int) -> Json:
    """GPU-seconds by day for each user and each group, counted as `rackwright usage` does."""
    usage = runpy.run_path(str(SUM_USAGE))
    first_day = date.today() - timedelta(days=days - 1)
    start, end = int(time.mktime(first_day.timetuple())), int(time.time())
    users: dict[str, Counter[str]] = defaultdict(Counter)
    groups: dict[str, Counter[str]] = defaultdict(Counter)
    parts: dict[str, Counter[str]] = defaultdict(Counter)
    runs = usage["all_runs"](settings, start, end)
    # A large site has too many runs to hold at once.
    while batch := list(itertools.islice(runs, RUNS_AT_ONCE)):
        by_owner = defaultdict(list)
        for run in batch:
            by_owner[run[0].lower(), run[1]].append(run)
        for (user, account), owned in by_owner.items():
            by_day = +Counter(usage["total"](owned, start, end)["days"])
            group = account or settings["first_groups"].get(user, "")
            users[user].update(by_day)
            groups[group].update(by_day)
            parts[user][group] += sum(by_day.values())
    return {
        "days": [(first_day + timedelta(days=n)).isoformat() for n in range(days)],
        "users": users,
        "groups": groups,
        "parts": parts,
        "groups_of": groups_of_users(settings),
    }


def groups_of_users(settings: Json) -> dict[str, list[str]]:
    """The accounts that each user may submit to or, without a policy, each user's first group."""
    if not settings["shares"]:
        return {user: [group] for user, group in settings["first_groups"].items()}
    query = ["associations", f"cluster={settings['cluster']}", "format=User,Account,MaxSubmit"]
    listed = subprocess.check_output(["sacctmgr", "-nP", "list", *query], text=True, timeout=60)
    found = defaultdict(list)
    for user, account, most_jobs in (line.split("|") for line in listed.splitlines()):
        if most_jobs != "0" and account in settings["shares"]:
            found[user].append(account)
    return found


def use_of(user: str, everybody: Json, shares: dict[str, int]) -> Json:
    """The part of everybody's use that this user may see."""

    def hours(by_day: dict[str, int]) -> list[float]:
        return [by_day.get(day, 0) / 3600 for day in everybody["days"]]

    total = sum(sum(by_day.values()) for by_day in everybody["groups"].values())
    groups = [
        {
            "name": group,
            "hours": hours(by_day := everybody["groups"].get(group, {})),
            "own_hours": everybody["parts"].get(user, {}).get(group, 0) / 3600,
            "share": sum(by_day.values()) / (total or 1),
            "entitled": shares[group] / sum(shares.values()) if shares else None,
        }
        for group in sorted(set(everybody["groups_of"].get(user, ())))
    ]
    own = hours(everybody["users"].get(user, {}))
    days, at = everybody["days"], everybody["at"]
    return {"at": at, "days": days, "own": own, "all_hours": total / 3600, "groups": groups}


def kubernetes(settings: Json) -> Json:
    return dict(json.loads(subprocess.check_output([settings["kube_tool"], "state"], timeout=60)))


def problems(settings: Json) -> Json:
    argv = ["systemctl", "is-active", *DAEMONS]
    states = subprocess.run(argv, stdout=subprocess.PIPE, text=True, timeout=60, check=False)
    if len(words := states.stdout.split()) != len(DAEMONS):
        found = ["The state of the head's daemons cannot be read"]
    else:
        down = (unit for unit, word in zip(DAEMONS, words) if word not in ("active", "reloading"))
        found = [f"{unit} is not running on the head; see `journalctl -u {unit}`" for unit in down]
    try:
        found += alerts() if settings["has_alerts"] else []
    except (OSError, ValueError) as error:
        found.append(f"Prometheus does not answer, so the alerts are not known: {error}")
    try:
        return {"problems": found, "repairs": repairs()}
    except (OSError, ValueError, KeyError) as error:
        return {"problems": [*found, f"The repairs cannot be read: {error}"]}


def repairs() -> list[Json]:
    """The newest comes first."""
    if not REPAIRS.exists():
        return []
    stored = json.loads(REPAIRS.read_text())
    cases = [case for case in [*stored["closed"], *stored["open"].values()] if case["number"]]
    shown = ("number", "node", "opened", "outcome", "is_handed_over", "steps")
    cases.sort(key=lambda case: -case["number"])
    return [{key: case[key] for key in shown} for case in cases]


def alerts() -> list[str]:
    """The summary of each alert that fires. The scheduler's own list of drained nodes is newer."""
    login = base64.b64encode(b"admin:" + PROMETHEUS_PASSWORD.read_bytes()).decode()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.addheaders = [("Authorization", f"Basic {login}")]
    with opener.open(f"{PROMETHEUS}/api/v1/alerts", timeout=15) as reply:
        listed = json.load(reply)["data"]["alerts"]
    return sorted(
        alert["annotations"].get("summary", name)
        for alert in listed
        if alert["state"] == "firing"
        if (name := alert["labels"]["alertname"]) not in ("Heartbeat", "NodeDrained")
    )


def is_admin(uid: int, settings: Json) -> bool:
    try:
        account = pwd.getpwuid(uid)
    except KeyError:
        return False
    if account.pw_name in settings["admins"]:
        return True
    own = os.getgrouplist(account.pw_name, account.pw_gid)
    for group in settings["admin_groups"]:
        with contextlib.suppress(KeyError):
            if grp.getgrnam(group).gr_gid in own:
                return True
    return False


def answer(settings: Json, user: str, uid: int, question: str) -> Json:
    if window := re.fullmatch(r"use (7|30|90)", question):
        days = int(window[1])
        found = kept(f"accounting-{days}", lambda: everybodys_use(settings, days))
        # Slurm's accounting keeps names in lower case.
        return found if "error" in found else use_of(user.lower(), found, settings["shares"])
    if question == "kubernetes" and settings["kube_tool"]:
        return kept("Kubernetes", lambda: kubernetes(settings))
    if question == "problems" and is_admin(uid, settings):
        return kept("problems", lambda: problems(settings))
    return {"error": f"the head does not answer that question for {user}"}


def main() -> None:
    # A caller who sends nothing must not keep one of the socket's few connections.
    signal.alarm(CREDENTIAL_SECONDS)
    credential = sys.stdin.buffer.readline(4096)
    signal.alarm(0)
    decoded = subprocess.run(
        ["unmunge", "--keys=UID"], input=credential, stdout=subprocess.PIPE, check=False
    )
    pattern = r"UID: +(.+) \((\d+)\)\n+portal-answers (.+)"
    asked = re.fullmatch(pattern, decoded.stdout.decode(errors="replace"))
    if decoded.returncode or not asked:
        print(json.dumps({"error": "the head has refused the munge credential"}))
        return
    print(json.dumps(answer(json.loads(SETTINGS.read_text()), asked[1], int(asked[2]), asked[3])))


if __name__ == "__main__":
    main()
