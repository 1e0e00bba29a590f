"""Keeps nodes or GPUs for a class or a deadline, as reservations in Slurm."""

import json
from collections.abc import Iterator
from typing import Any

from rackwright.model import Cluster, Node
from rackwright.model.directory import Ldap
from rackwright.model.policy import Policy
from rackwright.model.reservations import Reservation, Reservations
from rackwright.rolekit.contributions import Contribution, Daemon, GuideRule, SlurmSetting
from rackwright.rolekit.in_words import count
from rackwright.rolekit.members import MEMBERS_PROGRAM, member_step
from rackwright.rolekit.node_choice import SLURM_NODES, Nodes
from rackwright.rolekit.observed import Blocker, NeedsRole, Observed
from rackwright.rolekit.readings import Answer, Refused
from rackwright.rolekit.resources import (
    Action,
    Command,
    File,
    Phase,
    ProbedTask,
    Resource,
    Service,
    Task,
)
from rackwright.rolekit.templates import node_program, template
from rackwright.roles.reservations.placement import placed
from rackwright.roles.reservations.rules import validate

__all__ = ["ALSO_GUARDS", "SECTIONS", "adapt", "blockers", "contribute", "declare", "validate"]

APPLIES_TO = SLURM_NODES
ALSO_GUARDS = ("slurm", "slurmctld")
SECTIONS = {"reservations": Reservations}
PROGRAM = "/usr/local/sbin/slurm-reservations"
UNIT = "rackwright-reservations"


def contribute(cluster: Cluster) -> Iterator[Contribution]:
    if not (listed := cluster.section(Reservations).root) or not cluster.has_slurm:
        return
    yield Daemon(UNIT, on=Nodes(cluster.head))
    # Otherwise Slurm would kill the jobs in a reservation as it ends.
    yield SlurmSetting("ResvOverRun", "UNLIMITED")
    yield from (GuideRule("Reservations", _announcement(*pair)) for pair in listed.items())
    yield GuideRule(
        "Reservations",
        "Your jobs use a reservation of yours by themselves. Anybody's job starts on its nodes "
        "before it only if its time limit ends in time.",
    )


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    if node is not cluster.head or not cluster.section(Reservations).root:
        return
    yield File("/etc/rackwright/reservations.json", json.dumps(_wanted(cluster), indent=1))
    yield File(PROGRAM, node_program(__file__, "slurm_reservations.py"), 0o755, restarts=(UNIT,))
    yield ProbedTask("reservations", Phase.SLURMD, (PROGRAM, "plan"), _reconcile)
    unit = template(__file__, "service.j2", program=PROGRAM)
    yield File(f"/etc/systemd/system/{UNIT}.service", unit, restarts=(UNIT,))
    yield Service(UNIT, Phase.SLURMD)
    if cluster.section(Ldap).is_used:
        yield member_step("60-reservations", PROGRAM, "apply")


def adapt(cluster: Cluster, node: Node, observed: Observed) -> Iterator[Resource]:
    """After the last one has left the inventory, the program clears up before it is removed."""
    if _is_leaving(cluster, observed):
        action = Action(
            "delete the inventory's reservations", (Command((PROGRAM, "clear")),), disrupts=True
        )
        yield Task("no reservations", Phase.TRIAL, (), lambda _: [action])


def blockers(cluster: Cluster, _node: Node, observed: Observed) -> Iterator[Blocker]:
    if _is_leaving(cluster, observed):
        cause = "without ResvOverRun, Slurm would end the jobs that have outlasted a reservation"
        yield NeedsRole(cause, "deploy the role reservations too", "reservations")


def _is_leaving(cluster: Cluster, observed: Observed) -> bool:
    was_used = f"path:{PROGRAM}" in observed.manifest.get("managed", {})
    return was_used and not cluster.section(Reservations).root


def _reconcile(plan: Answer) -> Iterator[Action]:
    apply = (Command((PROGRAM, "apply")),)
    hint = "if the nodes are busy, see whose reservation has them: `scontrol show reservation`"
    if isinstance(plan, Refused):
        yield Action("make Slurm's reservations match the inventory", apply, hint)
    elif lines := plan.splitlines():
        more = f", and {len(lines) - 1} more" if len(lines) > 1 else ""
        withdrawn = [line for line in lines if line.startswith("withdraw ")]
        yield Action((withdrawn or lines)[0] + more, apply, hint, disrupts=bool(withdrawn))


def _wanted(cluster: Cluster) -> dict[str, Any]:
    """The content of reservations.json. It does not depend on the date, so nothing drifts."""
    ldap, policy, parts = cluster.section(Ldap), cluster.section(Policy), placed(cluster)
    listed = []
    for name, one in cluster.section(Reservations).root.items():
        members = (
            user for user, person in cluster.people.items() if {*person.groups} & {*one.groups}
        )
        moments = {"from": one.start, "until": one.until, "final_end": one.final_end}
        times = {key: moment.isoformat(timespec="seconds") for key, moment in moments.items()}
        people = {
            "users": sorted({*one.users, *members} & cluster.people.keys()),
            "directory_users": sorted({*one.users} - cluster.people.keys()),
            "groups": one.groups,
            "accounts": one.groups if _goes_by_account(policy, one) else [],
        }
        listed += [{"name": name} | times | people | vars(part) for part in parts[name]]
    return {
        "reservations": listed,
        "has_accounts": policy.is_used,
        "list_members": [MEMBERS_PROGRAM, "list"] if ldap.is_used else None,
        "group_names": ldap.short_names,
    }


def _goes_by_account(policy: Policy, one: Reservation) -> bool:
    """If so, a member's jobs for another group stay out. Slurm cannot mix accounts and users."""
    return policy.is_used and not one.users and policy.accounts.keys() >= {*one.groups}


def _announcement(name: str, one: Reservation) -> str:
    what = f"`{one.nodes}`" if not one.gpus else count(one.gpus, "GPU")
    who = " and ".join(f"`{who}`" for who in (*one.groups, *one.users))
    times = f"from {one.start:%A %F %H:%M} until {one.until:%A %F %H:%M}"
    if one.every:
        times += ", and every week after that" + (f" up to {one.last}" if one.last else "")
    return f"The reservation `{name}` keeps {what} for {who} {times}."
