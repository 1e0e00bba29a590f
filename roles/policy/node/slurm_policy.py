#!/usr/bin/python3 -IS
"""Makes Slurm's QOS, accounts and associations match /etc/rackwright/policy.json.

plan       prints the sacctmgr commands
apply      runs them
introduce  runs them, and gives each waiting job an account. Once Slurm enforces associations, a
           job without one would never start
prepare    only adds the missing QOS. A controller does not start if a partition names one of them

Nothing is deleted, so that the accounting history stays. A user who has left an account is only
barred from submitting to it.
"""

from __future__ import annotations

import fcntl
import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

POLICY = Path("/etc/rackwright/policy.json")
# The organisation of the accounts whose members this program decides.
OURS = "rackwright"
# The description of the accounts whose members' GrpTRES it decides too.
CAPPED = "capped by rackwright"
NAMES_PER_COMMAND = 200
# The value that makes sacctmgr clear each of these settings.
UNSET = {"MaxWall": "-1", "MaxJobsPerUser": "-1", "MaxTRESPerUser": "gres/gpu=-1", "Preempt": ""}


def sacctmgr(*words: str) -> str:
    done = subprocess.run(["sacctmgr", *words], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"sacctmgr {' '.join(words)[:200]}: {(done.stdout + done.stderr).strip()}")
    return done.stdout


def table(what: str, *fields: str) -> list[dict[str, str]]:
    """The rows of `sacctmgr list`, each as a dict of these fields."""
    rows = sacctmgr("-nP", "list", *what.split(), f"format={','.join(fields)}").splitlines()
    return [dict(zip(fields, row.split("|"))) for row in rows]


def qos_commands(wanted: dict[str, dict[str, str]]) -> Iterator[list[str]]:
    """The sacctmgr commands that add the missing QOS and correct their settings."""
    fields = sorted({field for settings in wanted.values() for field in settings})
    found = {row["Name"]: row for row in table("qos", "Name", *fields)}
    yield from (["add", "qos", name] for name in wanted if name not in found)
    for name, settings in wanted.items():
        present = found.get(name, {})
        present["MaxTRESPerUser"] = _gpu_part(present.get("MaxTRESPerUser", ""))
        present["Preempt"] = ",".join(sorted(present.get("Preempt", "").split(",")))
        present["GraceTime"] = _seconds(present.get("GraceTime", ""))
        differing = {
            field: value or UNSET[field]
            for field, value in settings.items()
            if present.get(field, "0" if field == "Priority" else "") != value
        }
        if differing:
            yield ["modify", "qos", name, "set", *(f"{k}={v}" for k, v in differing.items())]


def association_commands(policy: dict[str, Any]) -> Iterator[list[str]]:
    """The sacctmgr commands that correct the accounts, and then their users."""
    cluster = f"cluster={policy['cluster']}"
    fields = ("Account", "User", "Share", "QOS", "DefaultQOS", "MaxSubmit", "GrpTRES")
    rows = table(f"associations {cluster}", *fields)
    found = {(row["Account"], row["User"]): row for row in rows}
    described = table("accounts", "Account", "Org", "Descr")
    owners = {row["Account"]: row["Org"] for row in described}
    for account, share in policy["accounts"].items():
        allowed = _allowed_qos(policy, account, found.get((account, ""), {}).get("QOS", ""))
        wanted = {"Share": str(share), "QOS": allowed, "DefaultQOS": policy["default_qos"]}
        settings = {"Fairshare" if key == "Share" else key: value for key, value in wanted.items()}
        words = [f"{key}={value}" for key, value in settings.items()]
        if (row := found.get((account, ""))) is None:
            yield ["add", "account", account, cluster, f"Organization={OURS}", *words]
        elif any(row[key] != value for key, value in wanted.items()):
            yield ["modify", "account", "where", f"name={account}", cluster, "set", *words]
        if owners.get(account, OURS) != OURS:
            yield ["modify", "account", "where", f"name={account}", "set", f"Organization={OURS}"]

    members = memberships(policy)
    defaults = {
        row["User"]: row["DefaultAccount"]
        for row in table(f"users {cluster}", "User", "DefaultAccount")
    }
    # Users who need the same change share a command. The number that starts each key puts the
    # commands in order: add users, let returning ones submit, set defaults, bar those who left.
    work: dict[tuple[str, ...], list[str]] = {}
    for user, accounts in members.items():
        for account in accounts:
            if (account, user) not in found:
                work.setdefault(("0", "add", f"account={account}"), []).append(user)
            elif found[account, user]["MaxSubmit"] == "0":
                work.setdefault(("1", f"account={account}", "set", "MaxSubmit=-1"), []).append(user)
        # A new user's first association becomes the default, and these are made in name order.
        if (defaults.get(user) or min(accounts)) != accounts[0]:
            work.setdefault(("2", "set", f"DefaultAccount={accounts[0]}"), []).append(user)
    for (account, user), row in found.items():
        has_left = user and account not in members.get(user, ())
        if has_left and owners.get(account) == OURS and row["MaxSubmit"] != "0":
            work.setdefault(("3", f"account={account}", "set", "MaxSubmit=0"), []).append(user)
    for (_, *words), users in sorted(work.items()):
        yield from _for_users(users, cluster, words)
    were_capped = {row["Account"] for row in described if row.get("Descr") == CAPPED}
    for account in sorted(were_capped | policy["caps"].keys()):
        limits = {
            user: found.get((account, user), {}).get("GrpTRES", "")
            for user, accounts in members.items()
            if account in accounts
        }
        yield from _cap_commands(policy, account, account in were_capped, limits)


def _cap_commands(
    policy: dict[str, Any], account: str, was_capped: bool, limits: dict[str, str]
) -> Iterator[list[str]]:
    """The commands that give each member the group's cap, given the GrpTRES that they have."""
    describe = ["modify", "account", "where", f"name={account}", "set"]
    cap = f"gres/gpu={policy['caps'][account]}" if account in policy["caps"] else ""
    if not was_capped:
        yield [*describe, f"Description={CAPPED}"]
    users = [user for user, present in limits.items() if _gpu_part(present) != cap]
    words = [f"account={account}", "set", f"GrpTRES={cap or 'gres/gpu=-1'}"]
    yield from _for_users(users, f"cluster={policy['cluster']}", words)
    if not cap:
        yield [*describe, f"Description={account}"]


def _for_users(users: list[str], cluster: str, words: list[str]) -> Iterator[list[str]]:
    for start in range(0, len(users), NAMES_PER_COMMAND):
        names = f"name={','.join(users[start : start + NAMES_PER_COMMAND])}"
        if words[0] == "add":
            yield ["add", "user", names, cluster, *words[1:]]
        else:
            yield ["modify", "user", "where", names, cluster, *words]


def _allowed_qos(policy: dict[str, Any], account: str, present: str) -> str:
    """An account's QOS. It keeps those of a former policy, in which jobs may still wait."""
    former = {f"guaranteed-{account}", "owner"} & set(present.split(","))
    own = policy["own_qos"].get(account)
    return ",".join(sorted({*policy["allowed_qos"], *former, *filter(None, [own])}))


def memberships(policy: dict[str, Any]) -> dict[str, list[str]]:
    """Each user's accounts, of which the first is the default."""
    groups_of = {
        member["name"]: [policy["group_accounts"].get(group, group) for group in member["groups"]]
        for member in directory_members(policy["list_members"])
    }
    # Days are counted in UTC, as /etc/shadow counts them.
    today = time.time() // 86_400
    current = policy["accounts"].keys() - {
        g for g, day in policy["group_expiry"].items() if day <= today
    }
    return {
        user.lower(): [group for group in groups if group in current] or [policy["others"]]
        for user, groups in (groups_of | policy["users"]).items()
        if not set(user) & set(",=\"' ") and policy["user_expiry"].get(user, math.inf) > today
    }


def directory_members(command: list[str] | None) -> list[dict[str, Any]]:
    if not command:
        return []
    if not Path(command[0]).exists():
        sys.exit(f"{command[0]} is missing: deploy the role ldap too, as in --only ldap,policy")
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{done.stderr.strip()}, so nothing is changed")
    return list(json.loads(done.stdout))


def give_jobs_accounts(members: dict[str, list[str]]) -> None:
    """Moves each waiting job that has none of its user's accounts to the default one."""
    waiting = ["squeue", "-ah", "-t", "PENDING", "-o", "%A|%u|%a"]
    for row in subprocess.check_output(waiting, text=True).splitlines():
        job, user, account = row.lower().split("|", 2)
        if user in members and account not in members[user]:
            update = ["scontrol", "update", f"JobId={job}", f"Account={members[user][0]}"]
            # The update fails for a job that has just started, and such a job needs no account.
            subprocess.run(update, check=False)


def _seconds(grace: str) -> str:
    """Turns a GraceTime into seconds. sacctmgr prints it as a time, but takes only seconds."""
    parts = reversed(grace.replace("-", ":").split(":"))
    return str(sum(int(part or 0) * unit for part, unit in zip(parts, (1, 60, 3600, 86_400))))


def _gpu_part(limits: str) -> str:
    """The gres/gpu=N in a list of TRES limits, or ""."""
    return next((limit for limit in limits.split(",") if limit.startswith("gres/gpu=")), "")


def main() -> None:
    if sys.argv[1:] not in (["plan"], ["apply"], ["introduce"], ["prepare"]):
        sys.exit("usage: slurm-policy plan|apply|introduce|prepare")
    # A deploy and the timer for LDAP's users may come at once.
    fcntl.flock(os.open(POLICY.parent, os.O_RDONLY), fcntl.LOCK_EX)
    policy = json.loads(POLICY.read_text())
    commands = list(qos_commands(policy["qos"]))
    if sys.argv[1] == "prepare":
        commands = [command for command in commands if command[0] == "add"]
    else:
        commands += association_commands(policy)
    for command in commands:
        print(" ".join(command))
        if sys.argv[1] != "plan":
            sacctmgr("--immediate", *command)
    has_moved_users = sys.argv[1] == "apply" and commands and policy["has_group_limits"]
    if sys.argv[1] == "introduce" or has_moved_users:
        give_jobs_accounts(memberships(policy))


if __name__ == "__main__":
    main()
